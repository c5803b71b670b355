"""The model families. docs/extending.md shows how to add one."""

from functools import cache
from typing import Any

from study.settings.catalog import recurrences
from study.settings.catalog.entries import Family, Option, builder_arguments, same
from study.settings.catalog.hybrids import hybrid
from study.settings.catalog.mixers import INIT, MIXER, PADDING, STATE_DIM, check_heads
from study.settings.catalog.recurrences import SIGN, USUAL, usual_eigenvalues
from study.settings.catalog.rules import RULES
from study.settings.catalog.transformer import TRANSFORMER
from study.settings.dotted import Settings, SettingsConflict, comparison_key, mixer_names, section
from study.settings.kinds import Integer

USER_MIXER = "mixer"  # the family whose mixer is the code that `learner.mixer` names


def _default_encoder_layers(cell: Settings, given: Settings, model: str) -> object:
    return given.get("teacher.encoder_layers", cell[f"{model}.hidden_layers"])


def _recurrence_size(model: Settings, inputs: int) -> tuple[int, int]:
    state = model["state_dim"]
    return state * (inputs + state), state


def _random_at_test(cell: Settings) -> str | None:
    return "learner.random_at_test is set" if cell["learner.random_at_test"] else None


def _check_user_mixer(cell: Settings, model: str) -> None:
    if cell["learner.backbone"] != "residual":
        cause = "a mixer of your own needs the residual backbone"
        raise SettingsConflict(cause, "learner.backbone")
    if cell.get("learner.positions") == "randomized":
        cause = "randomized positions would hide whether your mixer looks ahead; choose others"
        raise SettingsConflict(cause, "learner.positions")


def _mixer(label: str, builder: str, *own: Option, padded: bool = True, **more: Any) -> Family:
    """Return the entry of a class in `models.mixers`, whose teachers must share its `own` options.

    Unless it can be `padded` with spare units, it is only known to hold a teacher of its sizes.
    """
    sizes = () if padded else ("state_dim", "width")
    rule = PADDING | dict.fromkeys([*sizes, *(option.name for option in own)], same)
    return Family(label, f"models.mixers.{builder}", (*MIXER, *own), rule, **more)


_ENCODER = Option("encoder_layers", Integer(0, 32), "hidden layers in φ", _default_encoder_layers)
"""The hidden layers of a deep set's encoder φ. Default: hidden_layers."""

FAMILIES = {
    "deepset": _mixer(
        "Deep set", "deepset:DeepSet", _ENCODER, paper_steps=100_000, cost=1.1, matrices=(1, 0)
    ),
    "transformer": TRANSFORMER,
    # The noise of a higher rate tends to switch an SSM's spare units off, and so would hide what
    # the data leave open.
    "ssm": _mixer(
        "SSM", "ssm:StateSpace", gap_family="deepset", exact_lr=0.02, mixer_size=_recurrence_size
    ),
    "rnn": _mixer("RNN", "rnn:Recurrent", permutes=True, cost=1.2, mixer_size=_recurrence_size),
    "lstm": _mixer(
        "LSTM",
        "lstm:LongShortTerm",
        cost=3,
        matrices=(4, 4),
        state_size=lambda model, _: 2 * model["state_dim"],
    ),
    "selective": _mixer("Selective SSM", "selective:Selective", SIGN, matrices=(2, 0)),
    "gru": _mixer("GRU", "gru:GatedRecurrent", cost=2.5, matrices=(3, 3)),
    "mamba": _mixer(
        "Mamba",
        "mamba:Mamba",
        *recurrences.MAMBA,
        padded=False,
        cost=6,
        mixer_size=recurrences.mamba_size,
        state_size=recurrences.mamba_state,
    ),
    "deltanet": _mixer(
        "DeltaNet",
        "deltanet:DeltaNet",
        *recurrences.DELTANET,
        padded=False,
        check=check_heads,
        cost=4,
        mixer_size=recurrences.deltanet_size,
        state_size=recurrences.deltanet_state,
    ),
    USER_MIXER: Family(
        "Your mixer",
        "models.user_model.mixer:UserMixer",
        tuple(option for option in MIXER if option not in (STATE_DIM, INIT)),
        check=_check_user_mixer,
        defaults={"learner.backbone": "residual"},
        teaches=False,
        finite=False,
        cost=3,
        mixer_size=lambda model, inputs: (3 * inputs**2, inputs),  # a guess
        state_size=lambda model, _: None,
        random=_random_at_test,
    ),
    "rules": RULES,
}


def _same_arguments(name: str, teacher: Settings, learner: Settings) -> bool:
    theirs, ours = section(teacher, name), section(learner, name)
    equal = (comparison_key(ours[key]) == comparison_key(x) for key, x in theirs.items())
    return theirs.keys() == ours.keys() and all(equal)


# A model of the user's, named as FILE.py:Class. It is sure to represent only a teacher that has the
# same code and the same arguments.
_SAME_CODE = {"digest": same, "args": _same_arguments}
USER_FAMILY = Family("", "", (), _SAME_CODE, finite=False, cost=3, random=_random_at_test)


def family_named(name: str) -> Family:
    """Return the entry of a family, of a hybrid, or of the user's model."""
    if len(names := mixer_names(name)) > 1:
        return _hybrid_of(*names)
    return FAMILIES.get(name, USER_FAMILY)


@cache
def _hybrid_of(*names: str) -> Family:
    return hybrid([FAMILIES[name] for name in names])


def family(cell: Settings, model: str) -> Family:
    """Return the entry of the "teacher" or of the "learner"."""
    return family_named(cell[f"{model}.family"])


def has_user_mixer(family: str) -> bool:
    return USER_MIXER in mixer_names(family)


def mixers_of(cell: Settings, model: str) -> list[tuple[Family, Settings]]:
    """Return each mixer that a model's family names, in order, with its own options."""
    values, found = section(cell, model), []
    for name in mixer_names(values["family"]):
        options = builder_arguments((kind := family_named(name)).options, values)
        if options.get(SIGN.name) == USUAL:
            options[SIGN.name] = usual_eigenvalues(name, options.get("form"))
        found.append((kind, options))
    return found
