"""Noticing an argument of the user's code that changes nothing, as a misspelt one may not."""

from collections.abc import Iterable

from study.settings.dotted import typed
from study.store.formats import Record


def idle_arguments(records: Iterable[Record]) -> list[str]:
    """Those in which two trials differ that have the very same training curve and test."""
    first: dict[object, Record] = {}
    idle = set[str]()
    for record in records:
        arguments = [key for key in record.settings if ".args." in key]
        if not record.measurements:
            continue
        numbers = record.seed, record.loss.tobytes(), record.measurements.test["error"].tobytes()
        ours, theirs = record.settings, first.setdefault(numbers, record).settings
        idle.update(key for key in arguments if typed(ours[key]) != typed(theirs.get(key)))
    return sorted(idle)
