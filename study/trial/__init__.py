"""Training and testing learners, in this process. It needs neither Ray, MLflow nor Optuna.

This is the only part of `study` that imports torch, `models` and `data`.
"""

import os

from study.support.imports import own_packages

# Otherwise MKL rounds by a matrix's address on some processors, and so by its place in a stack. It
# reads the variable at its first call.
os.environ.setdefault("MKL_CBWR", "AUTO")

with own_packages():
    from torch.nn import Module

    from study.trial.devices import CPU, GPU, why_no_gpu
    from study.trial.observer import Observer
    from study.trial.rehearsal.examples import examples
    from study.trial.rehearsal.short_trial import can_finish, parameter_count, rehearse
    from study.trial.retesting import Sequences, StoredTrial, retest
    from study.trial.stack import run_stack
    from study.trial.user_code.file_reads import guarded

__all__ = [
    "CPU",
    "GPU",
    "Module",
    "Observer",
    "Sequences",
    "StoredTrial",
    "can_finish",
    "examples",
    "guarded",
    "parameter_count",
    "rehearse",
    "retest",
    "run_stack",
    "why_no_gpu",
]
