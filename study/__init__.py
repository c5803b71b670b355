"""Map where sequence models generalize: in length, and to new combinations of tokens.

>>> results = study.run("smoke", {"seeds": 2})
>>> results.table.groupby("learner.family").extrapolation_nmse.median()
"""

import importlib
from typing import TYPE_CHECKING, Any

from study.support.errors import StudyError

if TYPE_CHECKING:
    from study.api import Results, evaluate, figure, load, run

__all__ = ["Results", "StudyError", "evaluate", "figure", "load", "run"]


def __getattr__(name: str) -> Any:
    """Import the API on first use, which keeps the command line quick to start."""
    if name not in __all__:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return getattr(importlib.import_module("study.api"), name)
