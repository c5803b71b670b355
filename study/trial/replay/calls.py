"""Binding one of torch's operations to its arguments, as a call that writes into given tensors."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

Call = Callable[[], object]

aten = torch.ops.aten
_COPIES = (aten.clone, aten._to_copy)
_FILLS = {aten.new_zeros: 0, aten.zeros_like: 0, aten.new_ones: 1, aten.ones_like: 1}
_CONSTANTS = (aten.arange, aten.scalar_tensor, aten.full, aten.full_like, aten.new_full)
_ARITHMETIC = (aten.add, aten.add_, aten.sub, aten.sub_, aten.mul, aten.mul_, aten.div)
SMALL_MATRIX, MANY = 2048, 32  # entries, and matrices for each member of the stack


def bind_call(op: OpOverload, members: int, args: Any, kwargs: Any, outputs: list[Any]) -> Call:
    """Return a call that writes into `outputs` or, if there are none, into its arguments.

    The choice of a kernel must not depend on `members`, the size of the stack.
    """
    kind = op.overloadpacket
    if kind in _ARITHMETIC and op._overloadname == "Tensor" and not isinstance(args[1], Tensor):
        # Given a plain number, torch would make a tensor of it at every call.
        args = (args[0], torch.tensor(args[1], dtype=torch.result_type(*args[:2])), *args[2:])
    if not outputs:
        return partial(op._op, *args, **kwargs)
    if kind in _COPIES:
        return partial(outputs[0].copy_, args[0])
    if kind in _FILLS:
        return partial(outputs[0].fill_, _FILLS[kind])
    if kind in _CONSTANTS:
        return partial(outputs[0].copy_, op(*args, **kwargs))
    if kind is aten.bmm and (_is_small_gradient(*args) or _are_many_and_small(members, *args)):
        return partial(np.matmul, *(x.numpy() for x in (*args, *outputs)))
    if (into := _out_variant(op)) and all(x is not None for x in outputs):
        names = [argument.name for argument in into._schema.arguments if argument.is_out]
        return partial(into._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    def compute_and_copy() -> None:
        for output, value in zip(outputs, tree_leaves(op(*args, **kwargs)), strict=True):
            if output is not None:
                output.copy_(value)

    return compute_and_copy


def _is_small_gradient(a: Tensor, b: Tensor) -> bool:
    """Return whether long rows are multiplied, as in a gradient. NumPy's BLAS is faster there."""
    (_, rows, length), columns = a.shape, b.shape[2]
    along_rows = a.stride(2) == b.stride(1) == 1 and min(a.stride(1), b.stride(2)) >= length
    small = rows * columns <= SMALL_MATRIX and max(rows, columns) < length
    # The stride of a side of 1 is arbitrary, and can differ from stack to stack.
    return a.is_cpu and along_rows and small and min(rows, columns) > 1


def _are_many_and_small(members: int, a: Tensor, b: Tensor) -> bool:
    """Return whether each head of each sequence has a product. NumPy takes half the time there."""
    small = all(x[0].numel() <= SMALL_MATRIX and min(x.stride()[1:]) == 1 for x in (a, b))
    return a.is_cpu and len(a) >= MANY * members and small


@cache
def _out_variant(op: OpOverload) -> OpOverload | None:
    """Return the overload that takes the same arguments, and writes into given tensors."""

    def takes(overload: OpOverload) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in overload._schema.arguments if not a.is_out]

    for name in op.overloadpacket.overloads():
        other: OpOverload = getattr(op.overloadpacket, name)
        if takes(other) == takes(op) and any(a.is_out for a in other._schema.arguments):
            return other
    return None
