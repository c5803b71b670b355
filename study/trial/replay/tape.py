"""Recording a training step once, as a flat list of kernel calls, and playing it again.

At these sizes, modules, autograd, views and allocation cost more than the kernels do. A tape has
none of them: each call writes into a buffer that was laid out during the recording, and what
depends on no input is computed only once. torch.compile would need a C++ compiler, and longer for
each shape than most trials take.

The step must make the same calls every time, and keep its state in tensors that existed before it.
A call whose result could change the later calls is refused.
"""

import weakref
from collections.abc import Iterable
from typing import Any, Self

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from models.compiler.chain import chained
from models.compiler.kernel import LISTENER, Launch
from study.trial.replay.calls import Call, bind_calls, bind_copy

aten = torch.ops.aten
_UNINITIALIZED = (aten.empty, aten.empty_like, aten.new_empty)
# These read only the shape or the type of the tensor that they are given.
_FILLS = (
    *(aten.new_zeros, aten.new_ones, aten.new_full),
    *(aten.zeros_like, aten.ones_like, aten.full_like),
)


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


def _written(op: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """Return the arguments that an operation changes."""
    declared = op._schema.arguments
    given = dict(zip((x.name for x in declared), args, strict=False)) | kwargs
    changed = [given.get(x.name) for x in declared if x.alias_info and x.alias_info.is_write]
    return [x for x in tree_leaves(changed) if x is not None]


class Tape(TorchDispatchMode):
    """A recording of what runs inside `with Tape() as tape`."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        # Where the calls' tensors lie, and what they draw from. A graph must know both.
        self.devices: set[torch.device] = set()
        self.generators: list[torch.Generator] = []
        # Each temporary has a buffer, which is free for another once the temporary is gone.
        self._buffers = weakref.WeakKeyDictionary[UntypedStorage, UntypedStorage]()
        self._free: list[UntypedStorage] = []
        # The temporaries that are the same in every step. Their buffers are filled once.
        self._constants = weakref.WeakSet[UntypedStorage]()

    def __enter__(self) -> Self:
        self._listening = LISTENER.set(self._add_launch)
        super().__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        LISTENER.reset(self._listening)
        super().__exit__(*error)
        self.calls = chained(self.calls)

    def is_on_gpu(self) -> bool:
        """Return whether the calls use a GPU, and no memory of the CPU's."""
        return {device.type for device in self.devices} == {"cuda"}

    def play(self) -> None:
        with torch.inference_mode():
            for call in self.calls:
                call()

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        _refuse_unless_replayable(op, args)
        result = op(*args, **kwargs)
        outputs = tree_leaves(result)
        inputs = [x.untyped_storage() for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        made = (x.untyped_storage() for x in outputs if isinstance(x, Tensor))
        new = [storage for storage in made if storage not in inputs]
        writes = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
        is_empty = op.overloadpacket in _UNINITIALIZED
        if writes:
            self._may_change(_written(op, args, kwargs))
        elif not is_empty and self._is_constant(op, inputs):
            self._buffers |= {storage: storage.clone() for storage in new}
            self._constants |= new
            return result
        for storage in new:
            self._lay_out(storage)
        if (new or writes) and not is_empty:  # A view needs no call.
            twins = tree_map_only(Tensor, self._twin, (args, kwargs, outputs if new else []))
            self.calls += bind_calls(op, *twins)
            self._note(tree_leaves(twins))
        return result

    def _note(self, arguments: Iterable[object]) -> None:
        for x in arguments:
            if isinstance(x, Tensor):
                self.devices.add(x.device)
            elif isinstance(x, torch.Generator):
                self.generators.append(x)

    def _add_launch(self, launch: Launch) -> None:
        self._may_change(launch.tensors.values())
        self.calls.append(launch.bind(self._memory))
        self._note(launch.tensors.values())

    def _is_constant(self, op: Any, inputs: list[UntypedStorage]) -> bool:
        if torch.Tag.nondeterministic_seeded in op.tags:
            return False
        return op.overloadpacket in _FILLS or all(x in self._constants for x in inputs)

    def _may_change(self, tensors: Iterable[Tensor]) -> None:
        """Give each constant among these a working copy, which every replay makes anew."""
        for x in tensors:
            if (storage := x.untyped_storage()) in self._constants:
                self._constants.remove(storage)
                with _disable_current_modes():
                    first = x.new_empty(0).set_(self._buffers[storage])
                    self._lay_out(storage)
                    working = x.new_empty(0).set_(self._buffers[storage], 0, first.shape, [1])
                    self.calls.append(bind_copy(working, first))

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

    def _memory(self, x: Tensor) -> UntypedStorage:
        """Return a tensor's buffer or, if the step did not make it, its own memory."""
        return self._buffers.get(x.untyped_storage(), x.untyped_storage())

    def _twin(self, x: Tensor) -> Tensor:
        """Return the same view of the memory that a replay uses."""
        return x.new_empty(0).set_(self._memory(x), x.storage_offset(), x.shape, x.stride())
