"""The model families. docs/extending.md shows how to add one."""

from typing import Any

from study.settings.catalog.entries import Family, Option, same
from study.settings.catalog.mixers import HEADS, MIXER, PADDING, check_heads, mlp_size
from study.settings.catalog.rules import RULES
from study.settings.catalog.transformer import TRANSFORMER
from study.settings.dotted import Settings, comparison_key, section
from study.settings.kinds import Choice, Flag, Integer


def _default_encoder_layers(cell: Settings, given: Settings, model: str) -> object:
    return given.get("teacher.encoder_layers", cell[f"{model}.hidden_layers"])


def _default_eigenvalues(cell: Settings, given: Settings, model: str) -> object:
    usual = "positive" if cell[f"{model}.family"] == "mamba" else "signed"  # as in Mamba's paper
    return cell.get("teacher.eigenvalues", usual)


def _recurrence_size(model: Settings, inputs: int) -> tuple[int, int]:
    state = model["state_dim"]
    return state * (inputs + state), state


def _mamba_size(model: Settings, inputs: int) -> tuple[int, int]:
    channels, state = 2 * model["state_dim"], model["channel_state"]
    maps = mlp_size(model, inputs, 2 * channels) + mlp_size(model, channels, 2 * state + channels)
    return maps + channels * (state + model["convolution"] + 2), channels


def _deltanet_size(model: Settings, inputs: int) -> tuple[int, int]:
    steps, state = model["householder"], model["state_dim"]
    features, gates = (1 + 2 * steps) * state, (steps + model["gated"]) * model["heads"]
    return mlp_size(model, inputs, features + gates) + features * model["convolution"], state


def _mixer(label: str, builder: str, *own: Option, padded: bool = True, **more: Any) -> Family:
    """Return the entry of a class in `models.mixers`, whose teachers must share its `own` options.

    Unless it can be `padded` with spare units, it is only known to hold a teacher of its sizes.
    """
    sizes = () if padded else ("state_dim", "width")
    rule = PADDING | dict.fromkeys([*sizes, *(option.name for option in own)], same)
    return Family(label, f"models.mixers.{builder}", (*MIXER, *own), rule, **more)


_ENCODER = Option("encoder_layers", Integer(0, 32), "hidden layers in φ", _default_encoder_layers)
"""The hidden layers of a deep set's encoder φ. Default: hidden_layers."""
_SIGN = Option("eigenvalues", Choice(("signed", "positive")), "eigenvalues", _default_eigenvalues)
"""Whether the eigenvalues of the state's transition lie in [-1, 1], or in [0, 1].
Default: signed; for Mamba, positive."""
_CONVOLUTION = Option("convolution", Integer(0, 64), "convolution width", 4)
"""The width of the mixer's short convolution, which starts near the identity. 0 leaves it out."""
_CHANNEL_STATE = Option("channel_state", Integer(1, 256), "state of each channel", 16)
"""The state size N of each Mamba channel."""
_HOUSEHOLDER = Option("householder", Integer(1, 16), "steps for each token", 1)
"""The Householder steps by which DeltaNet updates its state for each token."""
_GATED = Option("gated", Flag(), "gate", True)
"""Whether DeltaNet's state decays."""
_MAMBA = (_CHANNEL_STATE, _CONVOLUTION, _SIGN)
_DELTANET = (HEADS, _HOUSEHOLDER, _GATED, _CONVOLUTION, _SIGN)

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
    "lstm": _mixer("LSTM", "lstm:LongShortTerm", cost=3, matrices=(4, 4)),
    "selective": _mixer("Selective SSM", "selective:Selective", _SIGN, matrices=(2, 0)),
    "gru": _mixer("GRU", "gru:GatedRecurrent", cost=2.5, matrices=(3, 3)),
    "mamba": _mixer("Mamba", "mamba:Mamba", *_MAMBA, padded=False, cost=6, mixer_size=_mamba_size),
    "deltanet": _mixer(
        "DeltaNet",
        "deltanet:DeltaNet",
        *_DELTANET,
        padded=False,
        check=check_heads,
        cost=4,
        mixer_size=_deltanet_size,
    ),
    "rules": RULES,
}


def _same_arguments(name: str, teacher: Settings, learner: Settings) -> bool:
    theirs, ours = section(teacher, name), section(learner, name)
    equal = (comparison_key(ours[key]) == comparison_key(x) for key, x in theirs.items())
    return theirs.keys() == ours.keys() and all(equal)


def _random_at_test(cell: Settings) -> str | None:
    return "learner.random_at_test is set" if cell["learner.random_at_test"] else None


# A model of the user's, named as FILE.py:Class. It is sure to represent only a teacher that has the
# same code and the same arguments.
_SAME_CODE = {"digest": same, "args": _same_arguments}
USER_FAMILY = Family("", "", (), _SAME_CODE, finite=False, cost=3, random=_random_at_test)


def family(cell: Settings, model: str) -> Family:
    """Return the entry of the "teacher" or of the "learner"."""
    return FAMILIES.get(cell[f"{model}.family"], USER_FAMILY)
