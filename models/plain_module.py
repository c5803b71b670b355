"""A trained model as an ordinary torch module, for use outside a trial."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor, nn

from models.architecture import Shape
from models.learner import Learner, Output
from models.user_model.adapter import Adapter

Environment = Callable[[], AbstractContextManager[object]]


class PlainModule(nn.Module):
    """A module that maps raw tokens to outputs of the shape (batch, time, outputs).

    Tokens are floats of the shape (batch, time, inputs), or on a token task integers of the shape
    (batch, time). Floats are cast to the precision of the weights.
    """

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, tokens: Tensor) -> Tensor:
        return _batch_first(self._outputs(self._as_stack(tokens)))

    def hidden(self, tokens: Tensor) -> Tensor:
        """Return the hidden state, as (batch, time, features)."""
        if (state := self._state(self._as_stack(tokens))) is None:
            raise TypeError("this model has no method `hidden` that gives its state")
        return _batch_first(state)

    def _outputs(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _state(self, x: Tensor) -> Tensor | None:
        raise NotImplementedError

    def _as_stack(self, tokens: Tensor) -> Tensor:
        x, size = torch.as_tensor(tokens), self.shape.input_dim
        given = f"not {x.dtype} of the shape {tuple(x.shape)}"
        if self.shape.padding is not None:
            if x.ndim != 2 or x.is_floating_point():
                raise ValueError(f"expected integer tokens of the shape (batch, time), {given}")
            return x.long().T[None, None]
        if x.ndim != 3 or x.shape[2] != size:
            raise ValueError(f"expected tokens of the shape (batch, time, {size}), {given}")
        held = (*self.parameters(), *self.buffers())
        weights = (w for w in held if w.is_floating_point() or w.is_complex())
        dtype = next((w.dtype.to_real() for w in weights), torch.float32)
        return x.to(dtype).permute(2, 1, 0)[None].contiguous()


def _batch_first(y: Tensor) -> Tensor:
    return y[0].permute(2, 1, 0).contiguous()


class BuiltInModule(PlainModule):
    """A built-in model, whose weights have their usual names but no stack dimension."""

    def __init__(self, model: Learner, shape: Shape) -> None:
        super().__init__(shape)
        self._model = (model,)  # In a tuple, torch does not list its weights a second time.
        for name, weight in model.state_dict(keep_vars=True).items():
            path, _, last = name.rpartition(".")
            container, value = self._container(path, model), weight.detach()[0].clone()
            if isinstance(weight, nn.Parameter):
                container.register_parameter(last, nn.Parameter(value))
            else:
                container.register_buffer(last, value)

    def _container(self, path: str, model: nn.Module) -> nn.Module:
        container: nn.Module = self
        for part in filter(None, path.split(".")):
            model = model.get_submodule(part)
            if not hasattr(container, part):
                is_list = isinstance(model, nn.ModuleList)
                container.add_module(part, nn.ModuleList() if is_list else nn.Module())
            container = container.get_submodule(part)
        return container

    def _outputs(self, x: Tensor) -> Tensor:
        return self._call(x).y

    def _state(self, x: Tensor) -> Tensor | None:
        return self._call(x).hidden

    def _call(self, x: Tensor) -> Output:
        (model,) = self._model
        weights = {name: w[None] for name, w in self.state_dict(keep_vars=True).items()}
        model.train(self.training).uniform = partial(torch.rand, 1, device=x.device)
        output: Output = torch.func.functional_call(model, weights, x)
        return output


class UserModule(PlainModule):
    """A user's model, which is `module`. Each call runs among the user's files."""

    def __init__(self, model: Adapter, shape: Shape, environment: Environment) -> None:
        super().__init__(shape)
        self.module, self._environment = model.module, environment
        self._salt, self._rollback = model.salt, model.rollback

    def _adapter(self) -> Adapter:
        adapter = Adapter(self.module, self._salt, self._rollback)
        adapter.training = self.training
        return adapter

    def _outputs(self, x: Tensor) -> Tensor:
        with self._environment():
            return self._adapter().outputs(x)

    def _state(self, x: Tensor) -> Tensor | None:
        with self._environment():
            return self._adapter().hidden(x)


class Mixture(nn.Module):
    """The labels under a realizability gap: `f_weight` · f(x) + `g_weight` · g(x)."""

    f_weight: Tensor
    g_weight: Tensor

    def __init__(self, f: PlainModule, g: PlainModule, f_weight: Tensor, g_weight: Tensor) -> None:
        super().__init__()
        self.f, self.g = f, g
        self.register_buffer("f_weight", f_weight.reshape(()))
        self.register_buffer("g_weight", g_weight.reshape(()))

    def forward(self, tokens: Tensor) -> Tensor:
        labels: Tensor = self.f_weight * self.f(tokens) + self.g_weight * self.g(tokens)
        return labels

    def hidden(self, tokens: Tensor) -> Tensor:
        return self.f.hidden(tokens)


def as_plain_module(model: Learner, shape: Shape, environment: Environment) -> PlainModule:
    """Wrap a stack of one as a plain module in eval mode."""
    if isinstance(model, Adapter):
        return UserModule(model, shape, environment).eval()
    return BuiltInModule(model, shape).eval()
