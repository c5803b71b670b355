"""The arithmetic that a training step needs."""

import warnings
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.cases import Case, state_of
from models.mixers import attention_kernels
from study.trial.phases.descent import Descent


def flops_per_step(case: Case) -> int:
    """Count the FLOPs in the matrix products of one learner's step, with its teacher and SOAP.

    The step is taken in float64, where every product is one of torch's, which the counter can see.
    Attention's work on later keys does not count, as the kernels skip most of it.
    """
    state = state_of(case.trials()[:1])
    state.cast(torch.float64)
    descent = Descent(state, warnings.warn)
    descent.step(replaying=False)  # SOAP's first step only sets its bases.
    watching = patch.object(attention_kernels, "attention", wraps=attention_kernels.attention)
    with FlopCounterMode(display=False) as counter, watching as attention:
        descent.step(replaying=False)
    queries = [call.args[0] for call in attention.call_args_list]  # (..., time, d)
    # With its gradient, attention has six products. A query hides (time - 1) / 2 keys on average.
    return counter.get_total_flops() - sum(6 * q.numel() * (q.shape[-2] - 1) for q in queries)
