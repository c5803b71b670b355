"""The error that users are meant to see."""

import difflib
from collections.abc import Iterable


class StudyError(Exception):
    """Bad input, or a request that cannot be met. The message is one line and says what to do."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a clause that offers the nearest known word, if one is near."""
    known = list(known)
    endings = [candidate for candidate in known if candidate.endswith(f".{word}")]
    nearest = endings[:2] or difflib.get_close_matches(word[:100].lower(), known, n=1)
    return f"; did you mean {' or '.join(nearest)}?" if nearest else ""
