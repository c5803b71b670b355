import torch
from torch import Tensor


def label(x: Tensor) -> Tensor:
    """The mean of the last three tokens: (batch, time, dim) to (batch, time, dim)."""
    padded = torch.nn.functional.pad(x - 0.5, (0, 0, 2, 0))
    return (padded[:, 2:] + padded[:, 1:-1] + padded[:, :-2]) / 3
