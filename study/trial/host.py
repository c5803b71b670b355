"""Setting up the process that trains, and describing it for the record."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import threadpool_limits

from models.user_model.adapter import preserve_torch_defaults
from study.settings.trials import Trial
from study.support.machine import processor_name
from study.trial.user_code.loading import user_environment

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def describe(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else processor_name()
    return {"device": device.type, "processor": name}


@contextmanager
def tuned_process(threads: int) -> Iterator[None]:
    """Quiet Lightning, and set the number of threads and torch's defaults.

    It also avoids page faults and subnormal numbers, which would take most of a small step's time.
    """
    logger = logging.getLogger("pytorch_lightning")
    with ExitStack() as undo, warnings.catch_warnings(), preserve_torch_defaults():
        if platform.libc_ver()[0] == "glibc":
            # By default each freed activation goes back to the kernel, and is faulted in again.
            libc = ctypes.CDLL(None)
            libc.mallopt(_M_TRIM_THRESHOLD, 2**27)
            libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
            undo.callback(libc.malloc_trim, 0)
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        undo.enter_context(threadpool_limits(threads, "blas"))  # NumPy has threads of its own.
        undo.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)  # A converged learner's squared gradients are subnormal.
        torch.set_default_dtype(torch.float32)  # A notebook may have other defaults.
        torch.set_grad_enabled(True)
        yield


@contextmanager
def trial_environment(trial: Trial, threads: int = 1) -> Iterator[None]:
    """Tune the process, and set what the trial's user code sees."""
    with tuned_process(threads), user_environment(trial):
        yield
