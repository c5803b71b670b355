"""The errors that users are meant to see, and the one that a smaller stack may avoid."""

import difflib
import re
from collections.abc import Iterable

# Only torch's allocator has a class for it. CUDA, cuBLAS and cuDNN allocate by themselves too.
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|CUDA.* out of memory|CU\w+_ALLOC(ATION)?_FAILED")


class StudyError(Exception):
    """Bad input, or a request that cannot be met. The message is one line and says what to do."""


class AlreadyRunning(StudyError):
    """Another command is writing to the study."""


class Outage(StudyError):
    """Something that the command relies on has failed, though the user's input was good."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a clause that offers the nearest known word, if one is near."""
    known = list(known)
    endings = [candidate for candidate in known if candidate.endswith(f".{word}")]
    nearest = endings[:2] or difflib.get_close_matches(word[:100].lower(), known, n=1)
    return f"; did you mean {' or '.join(nearest)}?" if nearest else ""


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    """Return whether an error, or one that it was raised from, says that a GPU's memory is full."""
    if error is None:
        return False
    said = isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(repr(error))
    return bool(said) or is_out_of_gpu_memory(error.__cause__)
