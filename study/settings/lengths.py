"""Refusing a length that the task does not have, or that a model has no positions for."""

from study.settings.catalog import task
from study.settings.dotted import Settings, SettingsConflict

_LENGTHS = {"data.train_length": "training", "eval.length": "test"}


def check_lengths(cell: Settings) -> None:
    for key, which in _LENGTHS.items():
        _check_task_has_length(cell, key, which)
    kind, length = task(cell), cell["eval.length"]
    if kind.token_lengths and not kind.token_lengths.known:
        return
    for key in ("teacher.max_positions", "learner.max_positions"):
        if key in cell and (needed := kind.positions(cell, length)) > cell[key]:
            raise SettingsConflict(
                f"a test of length {length} has {needed} tokens, and {key} is {cell[key]}; "
                f"test a shorter length, or run the study with {key}={needed}",
                key,
                "eval.length",
            )


def _check_task_has_length(cell: Settings, key: str, which: str) -> None:
    if not (lengths := task(cell).token_lengths):
        return
    length, low, high = cell[key], lengths.shortest(cell), lengths.longest(cell)
    if low and length < low.length:
        bound, limit, move = low, "at least", "lower"
    elif high and length > high.length:
        bound, limit, move = high, "at most", "raise"
    else:
        return
    advice = "".join(f", or {move} {other}" for other in bound.keys)
    raise SettingsConflict(
        f"the {which} length is {length}, and that of {cell['data.task']} is {limit} "
        f"{bound.length}, as {bound.cause}; change {key}{advice}",
        key,
        *bound.keys,
        "data.train_length",
    )
