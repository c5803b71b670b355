"""The teachers' families in JAX, on (features, time, batch), with loops over time unrolled."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate

import jax
import jax.numpy as jnp
from jax import Array

from benchmarks.rivals.jax_soap import Weights


def linear(w: Weights, name: str, x: Array) -> Array:
    y = w[f"{name}.weight"] @ x.reshape(len(x), -1)
    if f"{name}.bias" in w:
        y += w[f"{name}.bias"][:, None]
    return y.reshape(-1, *x.shape[1:])


def mlp(w: Weights, name: str, x: Array) -> Array:
    return linear(w, f"{name}.layers.1", jnp.tanh(linear(w, f"{name}.layers.0", x)))


def deep_set(w: Weights, x: Array) -> list[Array]:
    return list(accumulate(jnp.unstack(mlp(w, "mixers.0.phi", x), axis=1)))


def attention(w: Weights, x: Array) -> list[Array]:
    q, k, v = (linear(w, f"mixers.0.{name}", x) for name in "qkv")

    def attend(t: int) -> Array:
        scores = (q[:, t, None] * k[:, : t + 1]).sum(0) * len(q) ** -0.5
        return (jax.nn.softmax(scores, 0) * v[:, : t + 1]).sum(1)

    return [attend(t) for t in range(x.shape[1])]


def recurrence(sigma: Callable[[Array], Array], w: Weights, x: Array) -> list[Array]:
    h: list[Array] = []
    for Bx in jnp.unstack(linear(w, "mixers.0.B", x), axis=1):
        h.append(sigma(Bx + linear(w, "mixers.0.Lambda", h[-1]) if h else Bx))
    return h


MIXERS = {
    "deepset": deep_set,
    "transformer": attention,
    "ssm": partial(recurrence, lambda h: h),
    "rnn": partial(recurrence, jnp.tanh),
}


def model(family: str, w: Weights, x: Array) -> Array:
    return mlp(w, "rho.0", jnp.stack(MIXERS[family](w, x - 0.5), 1))


def loss(family: str, teacher: Weights, learner: Weights, x: Array) -> Array:
    return jnp.mean((model(family, learner, x) - model(family, teacher, x)) ** 2)
