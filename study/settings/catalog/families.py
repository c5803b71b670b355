"""The model families. docs/extending.md shows how to add one."""

from study.settings.catalog.entries import Family, Option, Relation, same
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


def _equal_sizes(*options: Option) -> dict[str, Relation]:
    """Return the rule of a family that is only known to hold a teacher of its own sizes."""
    return PADDING | {"state_dim": same, "width": same} | {x.name: same for x in options}


_ENCODER = Option("encoder_layers", Integer(0, 32), "hidden layers in φ", _default_encoder_layers)
"""The hidden layers of a deep set's encoder φ. Default: hidden_layers."""
_SIGN = Option("eigenvalues", Choice(("signed", "positive")), "eigenvalues", _default_eigenvalues)
"""Whether those of the transition lie in [-1, 1], or in [0, 1].
Default: signed; for Mamba, positive."""
_CONVOLUTION = Option("convolution", Integer(0, 64), "convolution width", 4)
"""The width of the short convolution, which starts near the identity. 0 leaves it out."""
_CHANNEL_STATE = Option("channel_state", Integer(1, 256), "state of each channel", 16)
"""The state size N of each Mamba channel."""
_HOUSEHOLDER = Option("householder", Integer(1, 16), "steps for each token", 1)
"""DeltaNet's steps for each token."""
_GATED = Option("gated", Flag(), "gate", True)
"""Whether DeltaNet's state decays."""
_MAMBA = (_CHANNEL_STATE, _CONVOLUTION, _SIGN)
_DELTANET = (HEADS, _HOUSEHOLDER, _GATED, _CONVOLUTION, _SIGN)

FAMILIES = {
    "deepset": Family(
        "Deep set",
        "models.mixers.deepset:DeepSet",
        options=(*MIXER, _ENCODER),
        embeds=PADDING | {"encoder_layers": same},
        paper_steps=100_000,
        cost=1.1,
        matrices=(1, 0),
    ),
    "transformer": TRANSFORMER,
    # The noise of a higher rate tends to switch an SSM's spare units off, and so would hide what
    # the data leave open.
    "ssm": Family(
        "SSM",
        "models.mixers.ssm:StateSpace",
        MIXER,
        PADDING,
        gap_family="deepset",
        exact_lr=0.02,
        mixer_size=_recurrence_size,
    ),
    "rnn": Family(
        "RNN",
        "models.mixers.rnn:Recurrent",
        MIXER,
        PADDING,
        permutes=True,
        cost=1.2,
        mixer_size=_recurrence_size,
    ),
    "lstm": Family(
        "LSTM", "models.mixers.lstm:LongShortTerm", MIXER, PADDING, cost=3, matrices=(4, 4)
    ),
    "selective": Family(
        "Selective SSM",
        "models.mixers.selective:Selective",
        options=(*MIXER, _SIGN),
        embeds=PADDING | {"eigenvalues": same},
        matrices=(2, 0),
    ),
    "gru": Family(
        "GRU", "models.mixers.gru:GatedRecurrent", MIXER, PADDING, cost=2.5, matrices=(3, 3)
    ),
    "mamba": Family(
        "Mamba",
        "models.mixers.mamba:Mamba",
        options=(*MIXER, *_MAMBA),
        embeds=_equal_sizes(*_MAMBA),
        cost=6,
        mixer_size=_mamba_size,
    ),
    "deltanet": Family(
        "DeltaNet",
        "models.mixers.deltanet:DeltaNet",
        options=(*MIXER, *_DELTANET),
        embeds=_equal_sizes(*_DELTANET),
        check=check_heads,
        cost=4,
        mixer_size=_deltanet_size,
    ),
    "rules": RULES,
}


def _same_arguments(name: str, teacher: Settings, learner: Settings) -> bool:
    theirs, ours = (
        {k: comparison_key(x) for k, x in section(m, name).items()} for m in (teacher, learner)
    )
    return theirs == ours


# A model of the user's, named as FILE.py:Class. It is sure to represent only a teacher that has the
# same code and the same arguments.
USER_FAMILY = Family(
    "",
    "",
    (),
    {"digest": same, "args": _same_arguments},
    finite=False,
    cost=3,
    random=lambda cell: "learner.random_at_test is set" if cell["learner.random_at_test"] else None,
)


def family(cell: Settings, model: str) -> Family:
    """Return the entry of the "teacher" or of the "learner"."""
    return FAMILIES.get(cell[f"{model}.family"], USER_FAMILY)
