"""Map where sequence models generalize: in length, and to new combinations of tokens.

>>> results = study.run("smoke", {"seeds": 2})
>>> results.table.groupby("learner.family").extrapolation_nmse.median()
"""

import importlib
from typing import TYPE_CHECKING, Any

from study.errors import StudyError

if TYPE_CHECKING:
    from study.api import load, run
    from study.evaluation import evaluate
    from study.results.results import Results

__all__ = ["Results", "StudyError", "evaluate", "load", "run"]

_HOMES = {"run": "api", "load": "api", "evaluate": "evaluation", "Results": "results.results"}


def __getattr__(name: str) -> Any:
    """Imports on first use, which keeps the command line quick to start."""
    if name not in _HOMES:
        raise AttributeError(f"module 'study' has no attribute {name!r}")
    return getattr(importlib.import_module(f"study.{_HOMES[name]}"), name)
