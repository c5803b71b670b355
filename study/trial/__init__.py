"""Training and testing learners, in this process. It needs neither Ray, MLflow nor Optuna.

This is the only part of `study` that imports torch, `models` and `data`.
"""

from study.support.imports import own_packages

with own_packages():
    from study.trial.checks import check
    from study.trial.stack import Finished, retest, run_stack

__all__ = ["Finished", "check", "retest", "run_stack"]
