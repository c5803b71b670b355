"""Recording a training step once, as a flat list of kernel calls, and playing it again.

At these sizes, modules, autograd, views and allocation cost more than the kernels do. A tape has
none of them: each call writes into a buffer that was laid out during the recording. torch.compile
would need a C++ compiler, and longer for each shape than most trials take.

The step must make the same calls every time, and keep its state in tensors that existed before it.
A call whose result could change the later calls is refused.
"""

import weakref
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

Call = Callable[[], object]

aten = torch.ops.aten
_UNINITIALIZED = (aten.empty, aten.empty_like, aten.new_empty)
_COPIES = (aten.clone, aten._to_copy)
_FILLS = {aten.new_zeros: 0, aten.zeros_like: 0, aten.new_ones: 1, aten.ones_like: 1}
_CONSTANTS = (aten.arange, aten.scalar_tensor, aten.full, aten.full_like, aten.new_full)
_ARITHMETIC = (aten.add, aten.add_, aten.sub, aten.sub_, aten.mul, aten.mul_, aten.div)
SMALL_MATRIX, MANY = 2048, 32  # entries, and matrices for each member of the stack


class Unrecordable(RuntimeError):
    """A step whose calls would not be the same another time."""


def _refuse_unless_replayable(op: Any, args: Any) -> None:
    if torch.Tag.data_dependent_output in op.tags:
        raise Unrecordable(f"{op} hands a value to Python, so the step cannot be recorded")
    # torch gives this tag to all indexing by tensors, but only a mask makes the shape vary.
    by_integers = op is aten.index.Tensor and not any(
        index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1]
    )
    if torch.Tag.dynamic_output_shape in op.tags and not by_integers:
        raise Unrecordable(
            f"{op} gives a shape that depends on the values, as x[mask] does, so the step cannot "
            "be recorded"
        )


class Tape(TorchDispatchMode):
    """A recording of what runs inside `with Tape() as tape`."""

    def __init__(self, members: int = 1) -> None:
        super().__init__()
        self.members = members  # of the stack whose step it records
        self.calls: list[Call] = []
        # Each temporary has a buffer, which is free for another once the temporary is gone.
        self._buffers = weakref.WeakKeyDictionary[UntypedStorage, UntypedStorage]()
        self._free: list[UntypedStorage] = []

    def play(self) -> None:
        with torch.inference_mode(), np.errstate(all="ignore"):  # A learner may diverge.
            for call in self.calls:
                call()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        _refuse_unless_replayable(op, args)
        result = op(*args, **kwargs)
        outputs = tree_leaves(result)
        inputs = [x.untyped_storage() for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        new = [x for x in outputs if isinstance(x, Tensor) and x.untyped_storage() not in inputs]
        writes = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
        for x in new:
            self._lay_out(x.untyped_storage())
        if (new or writes) and op.overloadpacket not in _UNINITIALIZED:  # A view needs no call.
            twins = tree_map_only(Tensor, self._twin, (args, kwargs, outputs if new else []))
            self.calls.append(bind_call(op, self.members, *twins))
        return result

    def _lay_out(self, storage: UntypedStorage) -> None:
        """Give a temporary the smallest free buffer that holds it, preferring the last freed."""
        size, device = storage.nbytes(), storage.device
        fitting = [b for b in reversed(self._free) if b.nbytes() >= size and b.device == device]
        if fitting:
            self._free.remove(buffer := min(fitting, key=UntypedStorage.nbytes))
        else:
            buffer = UntypedStorage(size, device=device)
        self._buffers[storage] = buffer
        weakref.finalize(storage, self._free.append, buffer)

    def _twin(self, x: Tensor) -> Tensor:
        """Return the same view of its buffer or, if the step did not make it, of its memory."""
        storage = self._buffers.get(x.untyped_storage(), x.untyped_storage())
        return x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())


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
