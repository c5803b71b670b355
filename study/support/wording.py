"""Counts and lists as they stand in a sentence."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 trial" and "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(parts: Iterable[str]) -> str:
    """Join the parts as in "a, b and c"."""
    *most, last = parts
    return f"{', '.join(most)} and {last}" if most else last


def some(parts: Sequence[str], most: int) -> str:
    """List the first `most` parts and count the rest, as in "a, b and 3 more"."""
    rest = [f"{len(parts) - most:,} more"] if len(parts) > most else []
    return listing([*parts[:most], *rest])
