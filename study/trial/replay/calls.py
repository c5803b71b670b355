"""The cheapest way to repeat one of torch's operations on given memory, with the same bits."""

import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves

from models.compiler.arrays import KINDS
from models.compiler.kernel import is_compiled
from models.kernels import pointwise, scalars

Call = Callable[[], object]

aten = torch.ops.aten
FEW = 4096  # values, up to which taking them one at a time beats a call of torch's
_FORMULAS: dict[str, pointwise.Formula] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "copy": lambda x: x,
}


def bind_calls(op: OpOverload, args: Any, kwargs: Any, outputs: list[Any]) -> list[Call]:
    """Return calls that write into `outputs` or, if there are none, into the first argument."""
    if op.overloadpacket in (aten.clone, aten._to_copy):
        return [bind_copy(outputs[0], args[0])]
    steps = [] if kwargs else _as_steps(op, args, (outputs or args)[0])
    if calls := _compiled(steps):
        return calls
    return [_by_torch(op, args, kwargs, outputs)]


def bind_copy(output: Tensor, x: Tensor) -> Call:
    return (_compiled([_copy(output, x)]) or [partial(output.copy_, x)])[0]


class _Step(NamedTuple):
    """An elementwise operation of models/kernels/scalars.py."""

    output: Tensor
    name: str
    inputs: Sequence[Tensor | float]
    dtype: torch.dtype  # in which torch computes it


def _copy(output: Tensor, x: Tensor | float) -> _Step:
    return _Step(output, "copy", [x], output.dtype)


def _as_steps(op: OpOverload, args: Any, out: Tensor) -> list[_Step]:
    """Spell an operation as elementwise steps, or as none if it cannot be."""
    match op.overloadpacket.__name__.rstrip("_"), *args:
        case "copy", _, x, *_:
            return [_copy(out, x)]
        case "zero", _:
            return [_copy(out, 0)]
        case "where", *inputs if op is aten.where.self:
            return [_Step(out, "where", inputs, out.dtype)]
        case name, a, b if name in scalars.BINARY:
            return [
                _Step(out, name, [a, b], out.dtype if name == "div" else torch.result_type(a, b))
            ]
        case "rsub", a, b:
            return [_Step(out, "sub", [b, a], out.dtype)]
        case "neg", x:
            return [_Step(out, "mul", [x, -1], out.dtype)]
        case "clamp", x, int(low) | float(low):
            return [_Step(out, "at_least", [x, low], out.dtype)]
        case "clamp", x, None, int(high) | float(high):
            return [_Step(out, "at_most", [x, high], out.dtype)]
        case "cat", parts, *given if all(x.numel() for x in parts):
            dim = given[0] if given else 0
            return list(map(_copy, out.split([x.shape[dim] for x in parts], dim), parts))
        case "stack", parts, *given:
            return list(map(_copy, out.unbind(*given), parts))
        case "slice_backward", gradient, _, *where:
            return [_copy(out, 0), _copy(aten.slice(out, *where), gradient)]
        case "sum", x if x.numel() == 1:
            return [_Step(out, "add", [x.view(()), 0], out.dtype)]  # A copy would keep a -0.
        # A longer sum is the same in any order only if it is of integers.
        case "sum", x, [_, *_] as dims, *_ if out.dtype == torch.int64 and x.ndim:
            kept = [1 if i in dims or i - x.ndim in dims else n for i, n in enumerate(x.shape)]
            totals = out.view(kept).expand(x.shape)
            return [_copy(out, 0), _Step(totals, "add", [totals, x], out.dtype)]
        case "cumsum", x, dim if out.dtype == torch.int64 and x.ndim and x.numel():
            earlier, later = (out.narrow(dim, start, x.shape[dim] - 1) for start in (0, 1))
            return [_copy(out, x), _Step(later, "add", [earlier, later], out.dtype)]
    return []


def _compiled(steps: list[_Step]) -> list[Call]:
    """Return a compiled call for each step, or none unless every step has one."""
    calls: list[Call] = []
    for output, name, given, dtype in steps:
        inputs = [x if isinstance(x, Tensor) else torch.tensor(x, dtype=dtype) for x in given]
        tensors = output, *inputs
        is_known = is_compiled() and all(x.is_cpu and x.dtype in KINDS for x in tensors)
        if name in _FORMULAS and is_compiled(*tensors):
            calls.append(pointwise.prepare([output], _FORMULAS[name], *inputs).bind())
        elif is_known and output.numel() <= FEW and (name, dtype) != ("add", torch.bool):
            calls.append(scalars.prepare(output, name, inputs, dtype).bind())
        else:
            return []
    return calls


def _by_torch(op: OpOverload, args: Any, kwargs: Any, outputs: list[Any]) -> Call:
    if not outputs:
        return partial(op._op, *args, **kwargs)
    if (into := _out_variant(op)) and all(x is not None for x in outputs):
        names = [argument.name for argument in into._schema.arguments if argument.is_out]
        return partial(into._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    def compute_and_copy() -> None:
        for output, value in zip(outputs, tree_leaves(op(*args, **kwargs)), strict=True):
            if output is not None:
                output.copy_(value)

    return compute_and_copy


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
