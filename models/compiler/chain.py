"""Running many kernels in one call from Python, which costs more than most small kernels do."""

import ctypes
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

import torch

from models.compiler.arrays import Array
from models.compiler.kernel import BoundLaunch, Kernel
from models.compiler.loops import loop
from models.compiler.values import code, emit


def chained(calls: Iterable[Callable[[], object]]) -> list[Callable[[], object]]:
    """Return the same calls in the same order, with each run of launches joined into one."""
    joined: list[Callable[[], object]] = []
    for are_launches, group in groupby(calls, lambda call: isinstance(call, BoundLaunch)):
        run = list(group)
        joined += [_chain(run)] if are_launches else run
    return joined


def _chain(launches: list[Any]) -> BoundLaunch:
    addresses = [
        [ctypes.cast(x.function, ctypes.c_void_p).value, ctypes.addressof(x.words)]
        for x in launches
    ]
    chain = _call_each.prepare(torch.tensor(addresses, device="cpu")).bind()
    chain.owned += launches
    return chain


@Kernel
def _call_each(addresses: Array) -> None:
    for i in loop(addresses.shape[0]):
        function, words = (emit(f"inttoptr i64 {addresses[i, j]} to ptr") for j in range(2))
        code().lines.append(f"call void {function}(ptr {words})")
