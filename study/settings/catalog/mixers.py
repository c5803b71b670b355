"""The options that all families of the form y_t = ρ(h_t) share, and when their teachers embed."""

from itertools import pairwise

from study.settings.catalog.entries import SIZE, Option, Relation, at_least, same
from study.settings.dotted import Settings, SettingsConflict, mixer_names
from study.settings.kinds import Choice, Flag, Integer, positive


def _default_init(cell: Settings, given: Settings, model: str) -> str:
    return "gpt2" if given.get("train.recipe") == "published" else "scaled"


def fewest_blocks(cell: Settings, model: str) -> int:
    return len(mixer_names(cell[f"{model}.family"]))


def _default_blocks(cell: Settings, given: Settings, model: str) -> int:
    return int(max(cell.get("teacher.blocks", 1), fewest_blocks(cell, model)))


def _map(name: str, label: str) -> Option:
    kind = Choice(("identity", "log", "exp"))
    return Option(name, kind, label, "identity", neutral="identity", learner_only=True)


_STYLE = Option("style", Choice(("balanced", "paper")), "style", "balanced")
"""The model's activations and the scale of its weights: balanced, or those of the paper."""
STATE_DIM = Option("state_dim", SIZE, "state size", 20)
"""The size of the hidden state."""
WIDTH = Option("width", SIZE, "width", 20)
"""The width of the readout, or of the residual stream."""
_LAYERS = Option("hidden_layers", Integer(0, 32), "hidden layers", 1)
"""The depth of the readout, or of each residual MLP. 0 is a linear map."""
_BLOCKS = Option("blocks", Integer(1, 32), "blocks", _default_blocks, neutral=1)
"""The number of blocks in series: mixers with their readouts, or residual blocks.
Default: 1, or one for each mixer of a hybrid."""
_BIASES = Option("biases", Flag(), "biases", True, neutral=True)
"""Whether the affine layers have biases."""
_IN_MAP = _map("input_map", "input map")
"""A fixed function that the learner applies to its input tokens."""
_OUT_MAP = _map("output_map", "output map")
"""A fixed function that the learner applies to its output."""
_BACKBONE = Option("backbone", Choice(("bare", "residual")), "backbone", "bare", neutral="bare")
"""What surrounds the mixer: only a readout, or residual blocks with norms."""
INIT = Option(
    "init",
    Choice(("scaled", "gpt2")),
    "initial weights",
    _default_init,
    neutral="gpt2",
    needs=("backbone", "residual"),
    learner_only=True,
)
"""How the weights of a residual learner start.
Default: scaled; under the recipe published, gpt2."""
MIXER = (_STYLE, STATE_DIM, WIDTH, _LAYERS, _BLOCKS, _BIASES, _IN_MAP, _OUT_MAP, _BACKBONE, INIT)

HEADS = Option("heads", SIZE, "heads", 1)
"""The number of the mixer's heads, which split the state evenly."""
# Each family that is `finite` has these two, though its builder does not get them.
WEIGHT_STEP = Option("weight_step", positive(10), "weight step")
"""The step of which every weight is a multiple. It makes the class finite."""
WEIGHT_LIMIT = Option("weight_limit", positive(100), "weight limit", 2.0)
"""The largest size of a weight in a finite class."""


def mlp_size(model: Settings, *sizes: int) -> int:
    """Count the weights of the linear layers between these sizes."""
    return sum((m + model.get("biases", True)) * n for m, n in pairwise(sizes))


def check_heads(cell: Settings, model: str) -> None:
    heads, state = f"{model}.heads", f"{model}.state_dim"
    if cell[state] % cell[heads]:
        cause = f"{cell[heads]} heads do not divide a state of {cell[state]}"
        keys = (heads, state, "learner.capacity", "teacher.heads", "learner.width")
        raise SettingsConflict(cause, *keys)


def _same_backbone(name: str, teacher: Settings, learner: Settings) -> bool:
    """Require one backbone, and in a residual one equal sizes, as a norm counts spare units."""
    sizes = ("width", "state_dim") if teacher[name] == "residual" else ()
    return all(same(key, teacher, learner) for key in (name, *sizes))


def _wide_enough(name: str, teacher: Settings, learner: Settings) -> bool:
    used = teacher["hidden_layers"] or teacher.get("encoder_layers") or teacher["blocks"] > 1
    return not used or at_least(name, teacher, learner)


def _on_the_learners_grid(name: str, teacher: Settings, learner: Settings) -> bool:
    if not learner["weight_step"]:
        return True
    if not teacher.get("weight_step"):
        return False
    ratio = teacher["weight_step"] / learner["weight_step"]
    nested = ratio >= 1 and abs(ratio - round(ratio)) < 1e-9
    return nested and at_least("weight_limit", teacher, learner)


# When the teacher's weights, padded with zeros, are weights of the learner. A family may start its
# rule from this one only if spare units with zero weights leave its other units as they are.
PADDING: dict[str, Relation] = {
    **dict.fromkeys(("style", "hidden_layers", "blocks", "input_map", "output_map"), same),
    **dict.fromkeys(("state_dim", "biases"), at_least),
    "width": _wide_enough,
    "backbone": _same_backbone,
    "init": lambda name, teacher, learner: True,  # It only says where training starts.
    **dict.fromkeys(("weight_step", "weight_limit"), _on_the_learners_grid),
}
