"""Setting up the process and the device that train, and describing them for the record."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

import torch
from threadpoolctl import threadpool_limits
from torch.nn.attention import SDPBackend, sdpa_kernel

from models.compiler.kernel import compiled_kernels
from models.user_model.adapter import preserve_torch_defaults
from study.settings.trials import Trial
from study.support.machine import processor_name
from study.support.privacy.secrets import one_line
from study.trial.user_code.environment import user_environment

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)  # Ray shows a worker only the GPU that its trial was granted.
_GPU_SWITCHES = (
    (torch.backends.cudnn, "deterministic", True),
    (torch.backends.cudnn, "benchmark", False),  # It would choose kernels by their timing.
    (torch.utils.deterministic, "fill_uninitialized_memory", False),  # a pass over each new tensor
)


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
        undo.enter_context(compiled_kernels())
        yield


@contextmanager
def trial_environment(trial: Trial, threads: int = 1, device: torch.device = CPU) -> Iterator[None]:
    """Tune the process and the device, and set what the trial's user code sees."""
    on_device = tuned_gpu() if device.type == "cuda" else nullcontext()
    with tuned_process(threads), on_device, user_environment(trial):
        yield


@contextmanager
def tuned_gpu() -> Iterator[None]:
    """Ask for deterministic kernels, and afterwards return unused memory to the GPU.

    An operation that has no such kernel runs as usual, with a warning.
    """
    with ExitStack() as undo, warnings.catch_warnings():
        # An RNN's weights lie in the optimizer's buffer, which its author can do nothing about.
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous")
        undo.callback(torch.cuda.empty_cache)  # Other workers may share the GPU.
        # `use_deterministic_algorithms` does the same, but takes seconds to import torch.compile.
        undo.callback(torch.set_deterministic_debug_mode, torch.get_deterministic_debug_mode())
        torch.set_deterministic_debug_mode("warn")
        # In that mode, fused attention would keep a gradient that does not repeat.
        undo.enter_context(sdpa_kernel(SDPBackend.MATH))
        for holder, name, value in _GPU_SWITCHES:
            undo.callback(setattr, holder, name, getattr(holder, name))
            setattr(holder, name, value)
        yield


def free_gpu_gigabytes() -> float:
    return torch.cuda.mem_get_info(GPU)[0] / 1e9


def why_no_gpu() -> str | None:
    """Return why the GPU fails to run a kernel, or None. torch lists GPUs that it cannot use."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    try:
        with warnings.catch_warnings(action="ignore"):  # The error says the same.
            torch.ones(2, device=GPU).sum().item()
    except RuntimeError as error:
        return one_line(error)
    return None


def forbid_tf32() -> None:
    """Turn off TF32, which keeps 10 bits of a float32's 23, and which cuDNN uses by default.

    Much code turns it on too. The switches are the whole process's, and stay set: torch refuses to
    read them back once its older and its newer ones disagree.
    """
    torch.backends.fp32_precision = "none"  # type: ignore[attr-defined]
    torch.backends.cudnn.allow_tf32 = False
    torch.set_float32_matmul_precision("highest")
