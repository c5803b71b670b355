"""The highest rate at which one core multiplies float32 matrices, with the libraries at hand."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.timing import cpu_seconds
from study.support.machine import processor_name
from study.trial.host import tuned_process

SIZES, REPEATS = (512, 1024, 2048), 5


class Rate(NamedTuple):
    flops: float  # in a second
    library: str

    def __str__(self) -> str:
        return f"{self.flops / 1e9:.0f} GFLOP/s with {self.library}"


def _products(size: int) -> Iterator[tuple[str, Callable[[], object]]]:
    a, b, out = torch.rand(3, size, size)
    yield "torch.mm", partial(torch.mm, a, b, out=out)
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    yield f"NumPy's BLAS ({blas})", partial(np.matmul, a.numpy(), b.numpy(), out=out.numpy())
    if torch.backends.mkldnn.is_available():
        yield "oneDNN", partial(torch.ops.aten.mkldnn_linear, a.to_mkldnn(), b.to_mkldnn())


def library_rates() -> list[Rate]:
    """Return each library's rate at its best size."""
    best: dict[str, float] = {}
    with tuned_process(threads=1):
        for size in SIZES:
            for library, product in _products(size):
                flops = 2 * size**3 / min(cpu_seconds(product) for _ in range(REPEATS))
                best[library] = max(flops, best.get(library, 0))
    return [Rate(flops, library) for library, flops in best.items()]


def peak_rate() -> Rate:
    return max(library_rates())


def main() -> None:
    print(f"One core of {processor_name()} multiplies large float32 matrices at\n")
    for rate in sorted(library_rates(), reverse=True):
        print(f"- {rate}")
