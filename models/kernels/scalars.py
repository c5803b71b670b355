"""Exact elementwise operations on any type, one value at a time, for small tensors.

They give the bits that torch gives. On a tape, a call of theirs takes a tenth of the time. Values
are taken in the order of the output's memory, so an input may be what was written just before.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from models.compiler.arrays import KINDS, Array
from models.compiler.kernel import Kernel, Launch
from models.compiler.loops import nested
from models.compiler.values import code, emit
from models.kernels.pointwise import aligned

# LLVM's instruction for integers, and for floats.
_ARITHMETIC = {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "div": ("", "fdiv"),  # torch divides integers as floats.
}
_COMPARISONS = {
    "eq": ("icmp eq", "fcmp oeq"),
    "ne": ("icmp ne", "fcmp une"),
    "lt": ("icmp slt", "fcmp olt"),
    "gt": ("icmp sgt", "fcmp ogt"),
    "ge": ("icmp sge", "fcmp oge"),
}
_LIMITS = {"at_least": "lt", "at_most": "gt"}  # the comparison by which the limit is chosen
BINARY = (*_ARITHMETIC, *_COMPARISONS)
_FLOATS = ("float", "double")


def prepare(output: Tensor, operation: str, inputs: Sequence[Tensor], dtype: torch.dtype) -> Launch:
    """Return the launch of "copy", "where", a limit or one of `BINARY`, computed in `dtype`."""
    output, *operands = aligned([output, *inputs])
    return _each.prepare(output, operands, operation=operation, kind=KINDS[dtype])


def _converted(value: str, kind: str, wanted: str) -> str:
    """Convert a value as torch does. A bool is an i8 in memory, and an i1 as a condition."""
    if kind == wanted:
        return value
    if wanted in ("i1", "i8"):
        test = f"fcmp une {kind} {value}, 0.0" if kind in _FLOATS else f"icmp ne {kind} {value}, 0"
        return emit(test) if wanted == "i1" else emit(f"zext i1 {emit(test)} to i8")
    if kind in _FLOATS and wanted == "i64":
        return emit(f"call i64 @llvm.fptosi.sat({kind} {value})")
    if kind in _FLOATS:
        instruction = "fpext" if kind == "float" else "fptrunc"
    elif wanted in _FLOATS:
        instruction = "sitofp" if kind == "i64" else "uitofp"
    else:
        instruction = "zext"
    return emit(f"{instruction} {kind} {value} to {wanted}")


@Kernel
def _each(output: Array, inputs: list[Array], *, operation: str, kind: str) -> None:
    def read(x: Array, wanted: str) -> str:
        return _converted(emit(f"load {x.kind}, ptr {x.address}"), x.kind, wanted)

    def compared(comparison: str, a: str, b: str) -> str:
        return emit(f"{_COMPARISONS[comparison][kind in _FLOATS]} {kind} {a}, {b}")

    for index in nested(output.shape):
        places = [x.part(index) for x in inputs]
        condition = read(places.pop(0), "i1") if operation == "where" else None
        a, b = read(places[0], kind), read(places[-1], kind)
        value, found = a, kind
        if operation in _LIMITS:
            condition, a, b = compared(_LIMITS[operation], a, b), b, a
        if condition:
            value = emit(f"select i1 {condition}, {kind} {a}, {kind} {b}")
        elif operation in _ARITHMETIC:
            value = emit(f"{_ARITHMETIC[operation][kind in _FLOATS]} {kind} {a}, {b}")
        elif operation in _COMPARISONS:
            value, found = compared(operation, a, b), "i1"
        value = _converted(value, found, output.kind)
        code().lines.append(f"store {output.kind} {value}, ptr {output.part(index).address}")
