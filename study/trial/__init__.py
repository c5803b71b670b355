"""Training and testing learners, in this process. It needs neither Ray, MLflow nor Optuna.

This is the only part of `study` that imports torch, `models` and `data`.
"""
# ruff: noqa: F401 (the imports below are what the package offers)

import os

from study.support.imports import our_packages

# Otherwise MKL rounds by a matrix's address on some processors, and so by its place in a stack. It
# reads the variable at its first call.
os.environ.setdefault("MKL_CBWR", "AUTO")
# cuBLAS repeats its sums only in a workspace of fixed size, and also reads this at its first call.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")

with our_packages():
    from torch.nn import Module

    from study.trial.host import CPU, GPU, free_gpu_gigabytes, why_no_gpu
    from study.trial.rehearsal.short_trial import example_texts, parameter_count, rehearse
    from study.trial.stack import run_stack
    from study.trial.stored_learner import Sequences, StoredTrial, retest, retest_worst_fit
    from study.trial.training import Observer
    from study.trial.user_code.file_reads import refusing_unknown_reads
