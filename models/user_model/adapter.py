"""A wrapper that makes any plain torch module a learner, as a stack of one."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from models.learner import Learner, Output
from models.user_model.prefixes import outputs_by_prefix, reads_width
from models.user_model.seeding import call_with_salt

EXTRA_STATE = "_extra_state"  # torch's name in a `state_dict` for what `get_extra_state` returns

# A hook that gets a module and a batch before a call, and may return what undoes the call.
Rollback = Callable[[nn.Module, Tensor], Callable[[], None] | None]


class BrokenRule(Exception):
    """An error for user code that runs but breaks a rule. Its text starts with "it" or "its"."""


@contextmanager
def preserve_torch_defaults() -> Iterator[None]:
    """Restore torch's default dtype and gradient mode, which a library may set as it loads."""
    dtype, gradients = torch.get_default_dtype(), torch.is_grad_enabled()
    try:
        yield
    finally:
        torch.set_default_dtype(dtype)
        torch.set_grad_enabled(gradients)


def _without_fast_paths(function: Callable[[Tensor], Any], x: Tensor) -> Any:
    """Call a function in which torch's attention layers compute what they do in training.

    Their fast path, for eval mode without gradients, reads a mask of biases as one of booleans.
    """
    enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with _lean_attention(x):
            return function(x)
    finally:
        torch.backends.mha.set_fastpath_enabled(enabled)


def _lean_attention(x: Tensor) -> AbstractContextManager[object]:
    """Allow a GPU's fused attention where it has no gradient, as a long test needs its memory.

    A trial otherwise forbids it, since its gradient's sums come in any order.
    """
    if not x.is_cuda or torch.is_grad_enabled():
        return nullcontext()
    return sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def _tensor_in(output: Any) -> Tensor:
    """Return the output itself, its logits, or the first of a tuple, as from a recurrent layer."""
    if isinstance(output, Mapping) and "logits" in output:
        return _tensor_in(output["logits"])
    if hasattr(output, "logits"):
        return _tensor_in(output.logits)
    if isinstance(output, tuple | list) and output:
        return _tensor_in(output[0])
    if not isinstance(output, Tensor):
        raise BrokenRule(
            "it must return a tensor, a tuple that starts with one, or something with logits, and "
            f"not a {type(output).__name__}"
        )
    return output


def real_tensor_in(output: Any) -> Tensor:
    """Return the tensor in what a model or a mixer returned, which must not be complex."""
    if (y := _tensor_in(output)).is_complex():
        raise BrokenRule("its output is complex; return its real part")
    return y


def batch_first(function: Callable[[Tensor], Any], x: Tensor) -> Tensor:
    """Apply a map of (batch, time, features) to (stack, features, time, batch).

    Integer tokens are given to it as (batch, time).
    """
    stack, _, length, count = x.shape
    given = x.permute(0, 3, 2, 1).flatten(0, 1)
    given = given if x.is_floating_point() else given[..., 0]
    try:
        with (
            preserve_torch_defaults()
        ):  # It gets a copy, which it may overwrite or view in another shape.
            given = given.clone(memory_format=torch.contiguous_format)
            y = _tensor_in(_without_fast_paths(function, given))
    except Exception as error:
        error.add_note(f"[on sequences of {length} tokens]")
        raise
    if y.ndim not in (2, 3) or y.shape[:2] != (stack * count, length):
        raise BrokenRule(
            f"given {stack * count} sequences of length {length}, it returned the shape "
            f"{tuple(y.shape)}, not ({stack * count}, {length}, features)"
        )
    y = y.reshape(stack, count, length, -1).permute(0, 3, 2, 1)
    return y.to(x.dtype if x.is_floating_point() else torch.float32)


def penalty_method(module: nn.Module) -> Callable[[], Any] | None:
    """Return the module's method `penalty`. A layer or a coefficient may have that name too."""
    method = getattr(module, "penalty", None)
    return method if callable(method) and not isinstance(method, nn.Module) else None


def modules_with_extra_state(root: nn.Module) -> list[tuple[str, nn.Module]]:
    """Return the modules, with their paths, whose `get_extra_state` gives other than a tensor."""
    return [
        (path, module)
        for path, module in root.named_modules(remove_duplicate=False)
        if type(module).get_extra_state is not nn.Module.get_extra_state
        and type(module).set_extra_state is not nn.Module.set_extra_state
        and not isinstance(module.get_extra_state(), Tensor)
    ]


def _keep_only_tensors(adapter: nn.Module, state: dict[str, Any], *_: Any) -> None:
    for name in [name for name, x in state.items() if not isinstance(x, Tensor)]:
        del state[name]


def _keep_extra_state(adapter: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for path, module in modules_with_extra_state(adapter):
        state[f"{prefix}{path}.{EXTRA_STATE}"] = copy.deepcopy(module.get_extra_state())


class Adapter(Learner):
    """A user's module, wrapped as a learner.

    Its `state_dict` holds only tensors, and loading one leaves other extra state as it is.
    """

    stackable = False
    replayable = False  # Plain code may branch on its inputs.

    def __init__(self, module: nn.Module, salt: int = 0, rollback: Rollback | None = None) -> None:
        """Wrap a module. `salt` is combined with any seed that it gives a global generator.

        With `rollback`, a call in eval mode leaves nothing that could affect a later one.
        """
        super().__init__()
        self.module, self.salt, self.rollback = module, salt, rollback
        # A hook that gets what each call in training returns, with its outputs and its penalty.
        self.inspect: Callable[[Any, Tensor, Tensor | None], None] | None = None
        self._reads_width: dict[int, bool] = {}  # by width, since the mode was last set
        self.register_state_dict_post_hook(_keep_only_tensors)
        self.register_load_state_dict_pre_hook(_keep_extra_state)

    def forward(self, x: Tensor) -> Output:
        if not self.training:
            return Output(self.outputs(x), self.hidden(x))
        # The state takes a second pass, which a step of training can do without.
        returned: list[Any] = []
        y = self._call(partial(self._real_output, returned=returned), x)
        penalty = self._penalty(y)
        if self.inspect:
            self.inspect(returned[0], y, penalty)
        return Output(y, penalty=penalty)

    def train(self, mode: bool = True) -> Self:
        self._reads_width.clear()
        return super().train(mode)

    def as_decoded(self, x: Tensor, scored: Tensor) -> Output:
        output: Output = self(x)
        if (width := x.shape[2]) not in self._reads_width:
            self._reads_width[width] = reads_width(self.outputs, x, output.y, scored)
        if not self._reads_width[width]:
            return output
        return output._replace(y=outputs_by_prefix(self.outputs, x, output.y, scored))

    def outputs(self, x: Tensor) -> Tensor:
        return self._call(partial(self._real_output, returned=[]), x)

    def _call(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        undo = self.rollback(self.module, x) if self.rollback and not self.training else None
        if undo is None:
            return call_with_salt(self.salt, batch_first, function, x)
        try:  # The outputs are copied, as they may lie in a buffer that is about to be restored.
            return call_with_salt(self.salt, batch_first, function, x).clone()
        finally:
            undo()

    def _real_output(self, x: Tensor, returned: list[Any]) -> Tensor:
        returned.append(self.module(x))
        return real_tensor_in(returned[0])

    def _penalty(self, y: Tensor) -> Tensor | None:
        """Return the module's own term of the loss, for the call that gave the outputs `y`."""
        if (method := penalty_method(self.module)) is None:
            return None
        with preserve_torch_defaults():
            value = call_with_salt(self.salt, method)
        if type(value) in (int, float):
            value = y.new_tensor(value)
        if not isinstance(value, Tensor):
            raise BrokenRule(f"its penalty() must return a scalar, not a {type(value).__name__}")
        if value.numel() != 1 or value.is_complex():
            raise BrokenRule(
                f"its penalty() must return a real scalar, not {value.dtype} of the shape "
                f"{tuple(value.shape)}"
            )
        # A learner whose outputs have overflowed has diverged, and its penalty is not to blame.
        if not value.isfinite() and y.detach().square().sum().isfinite():
            raise BrokenRule(f"its penalty() is {value.item()}, and must be finite")
        return value.reshape(1).to(y)

    @property
    def has_hidden(self) -> bool:
        """Return whether the module has a method `hidden`, and not a layer or a size so named."""
        return inspect.ismethod(getattr(self.module, "hidden", None))

    def hidden(self, x: Tensor) -> Tensor | None:
        if not self.has_hidden:
            return None
        method: Any = self.module.hidden

        def real(x: Tensor) -> Tensor:
            h = _tensor_in(method(x))
            return torch.cat([h.real, h.imag], -1) if h.is_complex() else h

        return self._call(real, x)

    def draw_as_teacher(self, generator: Generator, probe: Tensor) -> None:
        """Keep the weights that the constructor drew."""

    def draw_as_learner(self, generator: Generator, probe: Tensor) -> None:
        """Keep the weights that the constructor drew."""

    def stacked_parameters(self) -> list[tuple[nn.Parameter, tuple[int, ...]]]:
        """List complex parameters first, as each needs an even offset in a flat buffer."""
        trained = (p for p in self.parameters() if p.requires_grad)
        return [(p, tuple(p.shape)) for p in sorted(trained, key=lambda p: not p.is_complex())]
