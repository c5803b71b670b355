"""Setting up the process that trains, and describing it for the record."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from models.user_model.adapter import preserve_torch_defaults
from study.support.machine import processor_name

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def describe(device: torch.device) -> dict[str, str]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else processor_name()
    return {"device": device.type, "processor": name}


@contextmanager
def tuned_process(threads: int) -> Iterator[None]:
    """Quiet Lightning, and set the number of threads and torch's defaults.

    It also avoids page faults and subnormal numbers, which would take most of a small step's time.
    """
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if libc:  # By default each freed activation goes back to the kernel, and is faulted in again.
        libc.mallopt(_M_TRIM_THRESHOLD, 2**27)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
    logger = logging.getLogger("pytorch_lightning")
    level, before = logger.level, torch.get_num_threads()
    logger.setLevel(logging.ERROR)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # the squares of a converged learner's gradients are subnormal
    try:
        # NumPy has threads of its own.
        with (
            threadpool_limits(threads, "blas"),
            warnings.catch_warnings(),
            preserve_torch_defaults(),
        ):
            torch.set_default_dtype(torch.float32)  # A notebook may have other defaults.
            torch.set_grad_enabled(True)
            warnings.filterwarnings("ignore", module="pytorch_lightning")
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
        logger.setLevel(level)
        if libc:
            libc.malloc_trim(0)
