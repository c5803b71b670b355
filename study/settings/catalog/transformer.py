"""The transformer's entry."""

from study.settings.catalog.entries import SIZE, Family, Option, at_least, same
from study.settings.catalog.mixers import MIXER, PADDING
from study.settings.dotted import Impossible, Settings
from study.settings.kinds import Choice

_ATTENTION = Choice(("softmax", "sigmoid", "relu", "relu2", "linear"))
_POSITIONS = Choice(("none", "relative", "absolute", "rotary"))


def _check(cell: Settings, model: str) -> None:
    heads, state = f"{model}.heads", f"{model}.state_dim"
    d, rest = divmod(cell[state], cell[heads])
    if rest:
        cause = f"{cell[heads]} heads do not divide a state of {cell[state]}"
        raise Impossible(cause, heads, state, "learner.capacity", "teacher.heads")
    if cell[f"{model}.positions"] == "rotary" and d % 2:
        cause = f"rotary positions turn pairs, but each head has {d} coordinates"
        raise Impossible(cause, f"{model}.positions", "teacher.positions")


def _heads_embed(name: str, teacher: Settings, learner: Settings) -> bool:
    theirs, ours = (model["state_dim"] // model["heads"] for model in (teacher, learner))
    # A larger head divides its scores by a larger √d, which only free weights can make up for. It
    # also has other rotary frequencies.
    must_match = teacher["positions"] == "rotary" or learner["weight_step"]
    return at_least(name, teacher, learner) and bool(
        ours == theirs if must_match else ours >= theirs
    )


def _positions_embed(name: str, teacher: Settings, learner: Settings) -> bool:
    """Absolute positions with zero weights are no positions."""
    return same(name, teacher, learner) or (teacher[name], learner[name]) == ("none", "absolute")


TRANSFORMER = Family(
    "Transformer",
    "models.mixers.transformer:Attention",
    options=(
        *MIXER,
        Option("attention", _ATTENTION, "attention", "softmax"),
        Option("heads", SIZE, "heads", 1),
        Option("positions", _POSITIONS, "positions", "none"),
        Option("window", SIZE, "window", 4, needs=("positions", "relative")),
    ),
    embeds=PADDING
    | {"attention": same, "heads": _heads_embed, "positions": _positions_embed, "window": same},
    check=_check,
    paper_steps=100_000,
    cost=1.8,
    matrices=(3, 0),
)
