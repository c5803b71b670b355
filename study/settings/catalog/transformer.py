"""The transformer's entry."""

from typing import Any

from study.settings.catalog.entries import SIZE, Family, Option, at_least, same
from study.settings.catalog.mixers import HEADS, MIXER, PADDING, check_heads, mlp_size
from study.settings.catalog.tasks import default_test_length, task
from study.settings.dotted import Settings, SettingsConflict
from study.settings.kinds import Choice, Flag, Integer

FEWEST_POSITIONS = 10  # The probe on which a teacher is rescaled is this long.
TEACHERS_POSITIONS = 1000  # by default. They cannot follow the test, as they shape the labels.
RELATIVE_WINDOW = 4  # by default
RANGE_FACTOR = 4  # the default range of randomized positions, over the longest test sequence

_RANGE = Integer(FEWEST_POSITIONS, 10**8)
_WEIGHTINGS = Choice(("softmax", "sigmoid", "relu", "relu2", "linear"))
_DRAWN = ("learned", "randomized")  # the schemes that draw positions at random
_FIXED = ("none", "relative", "absolute", "rotary", "alibi", "hard_alibi", "forgetting")
_SCHEMES = Choice((*_FIXED, *_DRAWN), aliases={"rope": "rotary", "nope": "none"})


def _default_masked(cell: Settings, given: Settings, model: str) -> Any:
    return cell.get("teacher.masked_heads", max(1, cell[f"{model}.heads"] // 2))


def _default_window(cell: Settings, given: Settings, model: str) -> Any:
    if cell[f"{model}.positions"] == "relative":
        return cell.get("teacher.window") or RELATIVE_WINDOW
    # The window of relative positions belongs to that scheme, so no other inherits it.
    return None if cell.get("teacher.positions") == "relative" else cell.get("teacher.window")


def _default_slopes(cell: Settings, given: Settings, model: str) -> Any:
    differ = cell[f"{model}.heads"].bit_count() > 1  # For a power of two, both kinds are the same.
    published = differ and cell[f"{model}.backbone"] == "residual"
    return given.get("teacher.slopes", "interleaved" if published else "geometric")


def _default_range(cell: Settings, given: Settings, model: str) -> int:
    if model == "teacher":
        return TEACHERS_POSITIONS
    length = given.get("eval.length") or default_test_length(cell, given)
    longest = max(task(cell).positions(cell, length), FEWEST_POSITIONS)
    return longest * (RANGE_FACTOR if cell[f"{model}.positions"] == "randomized" else 1)


def _check_transformer(cell: Settings, model: str) -> None:
    check_heads(cell, model)
    heads, positions = cell[f"{model}.heads"], cell[f"{model}.positions"]
    keys = (f"{model}.positions", "teacher.positions")
    if positions == "rotary" and (d := cell[f"{model}.state_dim"] // heads) % 2:
        cause = f"rotary positions turn pairs, but each head has {d} coordinates"
        raise SettingsConflict(cause, *keys)
    if positions == "relative" and not cell[f"{model}.window"]:
        raise SettingsConflict("relative positions need a window", f"{model}.window", *keys)
    if positions == "hard_alibi" and heads == 1:
        cause = "hard_alibi needs two heads or more, as the first sees only its own token"
        raise SettingsConflict(cause, f"{model}.heads", *keys)
    if (masked := cell.get(f"{model}.masked_heads", 0)) > heads:
        cause = f"{masked} heads cannot be masked where there are {heads}"
        raise SettingsConflict(cause, f"{model}.masked_heads", f"{model}.heads")
    if positions == "randomized" and model == "teacher":
        cause = "a teacher's labels must follow from its tokens; only a learner can be randomized"
        raise SettingsConflict(cause, *keys)


def _drawn_positions(cell: Settings) -> str | None:
    positions = cell["learner.positions"]
    return f"{positions} positions are drawn anew in each step" if positions in _DRAWN else None


def _transformer_size(model: Settings, inputs: int) -> tuple[int, int]:
    state, heads, scheme = model["state_dim"], model["heads"], model["positions"]
    gates, biases = heads if scheme == "forgetting" else 0, scheme == "relative" and model["window"]
    return mlp_size(model, inputs, 3 * state + gates) + heads * biases, state


def _cache_size(model: Settings, tokens: int | None) -> int | None:
    """Count the keys and values that the next token can see, and any running sums of gates."""
    limits = [x for x in (tokens, model["window"] and model["window"] - 1) if x is not None]
    if not limits:
        return None
    seen, heads, masked = min(limits), model["heads"], model["masked_heads"] or 0
    kept = sum(min(earlier, seen) for earlier in range(masked)) + (heads - masked) * seen
    return int(kept * (2 * model["state_dim"] // heads + (model["positions"] == "forgetting")))


def _heads_embed(name: str, teacher: Settings, learner: Settings) -> bool:
    if teacher["positions"] == "alibi" and not same(name, teacher, learner):
        return False  # The slopes depend on the number of heads.
    theirs, ours = (model["state_dim"] // model["heads"] for model in (teacher, learner))
    # A larger head divides its scores by a larger √d, which only free weights can make up for. It
    # also has other rotary frequencies.
    must_match = teacher["positions"] == "rotary" or learner["weight_step"]
    fits = ours == theirs if must_match else ours >= theirs
    return at_least(name, teacher, learner) and bool(fits)


def _positions_embed(name: str, teacher: Settings, learner: Settings) -> bool:
    if teacher[name] == "none":  # Positions that are added with zero weights are no positions.
        return learner[name] in ("none", "absolute", *_DRAWN)
    # A teacher's table is of no use to a learner, which trains at other offsets.
    return same(name, teacher, learner) and teacher[name] not in _DRAWN


_ATTENTION = Option("attention", _WEIGHTINGS, "attention", "softmax")
"""How a transformer turns its scores into weights."""
_POSITIONS = Option("positions", _SCHEMES, "positions", "none")
"""A transformer's positional encoding."""
_WINDOW = Option("window", SIZE, "window", _default_window, optional=True)
"""How many of the latest tokens a query sees, its own included.
Default: null, for all; with relative positions, 4."""
_SLOPES = Option(
    "slopes",
    Choice(("interleaved", "geometric")),
    "slopes",
    _default_slopes,
    neutral="geometric",
    needs=("positions", "alibi"),
)
"""ALiBi's slopes, where the number of heads is no power of two. The published ones are interleaved.
Default: the published ones on the residual backbone, or else geometric."""
_LOG_SCALING = Option("log_scaling", Flag(), "log scaling", False, neutral=False)
"""Whether attention multiplies the query at position t by log t."""
_MASKED_HEADS = Option(
    "masked_heads", SIZE, "masked heads", _default_masked, needs=("positions", "hard_alibi")
)
"""How many heads see only the last few tokens, with hard_alibi. Default: half the heads."""
_MAX_POSITIONS = Option(
    "max_positions", _RANGE, "range of positions", _default_range, needs=("positions", *_DRAWN)
)
"""The size of a learned table, or the range of randomized positions. Default: 1000 for a teacher;
for a learner, the tokens of the longest test sequence; if randomized, four times that."""

TRANSFORMER = Family(
    "Transformer",
    "models.mixers.transformer:Attention",
    options=(
        *(*MIXER, _ATTENTION, HEADS, _POSITIONS, _WINDOW),
        *(_MASKED_HEADS, _MAX_POSITIONS, _SLOPES, _LOG_SCALING),
    ),
    embeds=PADDING
    | dict.fromkeys(("attention", "window", "masked_heads", "slopes", "log_scaling"), same)
    | {"heads": _heads_embed, "positions": _positions_embed}
    | {"max_positions": lambda name, teacher, learner: teacher[name] is None},
    check=_check_transformer,
    random=_drawn_positions,
    paper_steps=100_000,
    cost=1.8,
    mixer_size=_transformer_size,
    state_size=_cache_size,
)
