"""Finding out whether torch can use a GPU, and keeping float32 at full precision on it."""

import warnings

import torch

from study.support.privacy.secrets import one_line

CPU = torch.device("cpu")
GPU = torch.device("cuda", 0)  # Ray shows a worker only the GPU that its trial was granted.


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
