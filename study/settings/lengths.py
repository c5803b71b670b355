"""Refusing a length that the task does not have, or that a model has no positions for."""

from study.settings.catalog import task
from study.settings.catalog.entries import Limit
from study.settings.dotted import Settings, SettingsConflict


def check_lengths(cell: Settings) -> None:
    """Refuse a length that the task does not have, or that a model has no positions for."""
    kind, length = task(cell), cell["eval.length"]
    if lengths := kind.token_lengths:
        low, high = lengths.shortest(cell), lengths.longest(cell)
        for key in ("data.train_length", "eval.length"):
            if low and cell[key] < low.length:
                raise _beyond_limit(cell, key, low)
            if high and cell[key] > high.length:
                raise _beyond_limit(cell, key, high)
        if not lengths.known:
            return
    for key in ("teacher.max_positions", "learner.max_positions"):
        if key in cell and (needed := kind.positions(cell, length)) > cell[key]:
            cause = f"a test of length {length} has {needed} tokens, and {key} is {cell[key]}"
            advice = f"test a shorter length, or run the study with {key}={needed}"
            raise SettingsConflict(f"{cause}; {advice}", key, "eval.length")


def _beyond_limit(cell: Settings, key: str, limit: Limit) -> SettingsConflict:
    which = "test" if key == "eval.length" else "training"
    side, move = ("at least", "lower") if cell[key] < limit.length else ("at most", "raise")
    cause = f"the {which} length is {cell[key]}, and that of {cell['data.task']} is {side} "
    cause += f"{limit.length}, as {limit.cause}; change {key}"
    cause += "".join(f", or {move} {other}" for other in limit.keys)
    return SettingsConflict(cause, key, *limit.keys, "data.train_length")
