"""Recording a training step once, as a flat list of kernel calls, and playing it again.

At these sizes, modules, autograd, views and allocation cost more than the kernels do. A tape has
none of them: each call writes into a buffer that was laid out during the recording. torch.compile
would need a C++ compiler, and longer for each shape than most trials take.

The step must make the same calls every time, and keep its state in tensors that existed before it.
A call whose result could change the later calls is refused.
"""

import weakref
from typing import Any

import numpy as np
import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from study.trial.replay.calls import Call, bind_call

_UNINITIALIZED = (torch.ops.aten.empty, torch.ops.aten.empty_like, torch.ops.aten.new_empty)


class Unrecordable(RuntimeError):
    """A step whose calls would not be the same another time."""


def _refuse_unless_replayable(op: Any, args: Any) -> None:
    if torch.Tag.data_dependent_output in op.tags:
        raise Unrecordable(f"{op} hands a value to Python, so the step cannot be recorded")
    # torch gives this tag to all indexing by tensors, but only a mask makes the shape vary.
    by_integers = op is torch.ops.aten.index.Tensor and not any(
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
