"""Residual models in JAX, on rows that may each hold several examples.

A layout gives the order of the axes: b for the batch, t for time and f for the features.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.rivals.jax_soap import Weights
from benchmarks.rivals.reference import Rows
from data.tokens.vocabulary import PAD

FORGETTING_STEP = 1e4  # a Δ with which Mamba's state decays to 0

recomputed = partial(jax.checkpoint, prevent_cse=False)  # in the backward pass


class Layers(NamedTuple):
    """The layers under one prefix of the weights' names, in the layout "btf" or "ftb"."""

    weights: Weights
    layout: str
    ages: Array  # (batch, time): see `Rows`
    prefix: str = ""

    def under(self, name: str) -> "Layers":
        return self._replace(prefix=f"{self.prefix}{name}.")

    def weight(self, name: str) -> Array:
        return self.weights[self.prefix + name]

    def as_layout(self, layout: str, x: Array) -> Array:
        return jnp.einsum(f"{self.layout}->{layout}", x)

    def from_layout(self, layout: str, x: Array) -> Array:
        return jnp.einsum(f"{layout}->{self.layout}", x)

    def per_feature(self, vector: Array) -> Array:
        return self.from_layout("btf", vector[None, None])

    def reaches_back(self, lag: int) -> Array:
        """Return whether the token that many places earlier is of the same example."""
        return self.from_layout("btf", self.ages[..., None] >= lag)

    def product(self, weight: Array, x: Array) -> Array:
        if self.layout == "ftb":
            return (weight @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])
        return (x.reshape(-1, x.shape[2]) @ weight.T).reshape(*x.shape[:2], -1)

    def linear(self, name: str, x: Array) -> Array:
        return self.biased(name, self.product(self.weight(f"{name}.weight"), x))

    def has(self, name: str) -> bool:
        return self.prefix + name in self.weights

    def biased(self, name: str, x: Array) -> Array:
        return x + self.per_feature(self.weight(f"{name}.bias")) if self.has(f"{name}.bias") else x

    def norm(self, name: str, x: Array) -> Array:
        """Apply a layer norm or, where it has no bias, an RMS norm."""
        mean = partial(jnp.mean, axis=self.layout.index("f"), keepdims=True)
        gain = self.per_feature(self.weight(f"{name}.gain"))
        x = x - mean(x) if self.has(f"{name}.bias") else x
        return self.biased(name, x * lax.rsqrt(mean(x * x) + 1e-5) * gain)

    def convolve(self, name: str, x: Array) -> Array:
        weight, length = self.weight(f"{name}.weight"), x.shape[1]
        padded = jnp.pad(x, [(0, 0), (len(weight) - 1, 0), (0, 0)])
        terms = (
            jnp.where(self.reaches_back(lag), padded[:, -length - lag :][:, :length], 0)
            * self.per_feature(weight[lag])
            for lag in range(len(weight))
        )
        return self.biased(name, sum(terms))


def attention(at: Layers, x: Array) -> Array:
    """Attend with one head."""
    q, k, v = (at.as_layout("btf", at.linear(name, x)) for name in "qkv")
    t = jnp.arange(q.shape[1])
    seen = (t[:, None] >= t) & (t[:, None] - t <= at.ages[..., None])
    scores = jnp.where(seen, q @ k.mT * q.shape[2] ** -0.5, -jnp.inf)
    return at.from_layout("btf", jax.nn.softmax(scores) @ v)


def mamba(at: Layers, x: Array) -> Array:
    u = jax.nn.silu(at.convolve("convolve", at.linear("u", x)))
    step = at.linear("step", at.linear("bottleneck", u))
    delta = jax.nn.softplus(step + at.per_feature(at.weight("step_bias")))
    forgetting = jnp.where(at.reaches_back(1), delta, FORGETTING_STEP)
    series = forgetting, delta * u, at.linear("B", u), at.linear("C", u)
    A = -jnp.exp(at.weight("log_rate"))
    if at.layout == "btf":  # One row at a time, so that its states stay in the cache.
        y = lax.map(recomputed(partial(selective_scan, A)), series)
    else:
        y = selective_scan(A[..., None], [at.as_layout("tfb", z) for z in series])
        y = at.from_layout("tfb", y)
    return (y + at.per_feature(at.weight("D")) * u) * jax.nn.silu(at.linear("z", x))


def selective_scan(A: Array, series: list[Array]) -> Array:
    """Scan Δ, Δu, B and C, which are (time, features) or (time, features, batch)."""

    def step(h: Array, now: list[Array]) -> tuple[Array, Array]:
        delta, drive, B, C = now
        h = jnp.exp(delta * A) * h + B[:, None] * drive
        return h, C @ h if h.ndim == 2 else (C[:, None] * h).sum(0)

    return lax.scan(recomputed(step), jnp.zeros((len(A), *series[0].shape[1:])), series)[1]


def deltanet(at: Layers, x: Array) -> Array:
    """Run the recurrent form of the delta rule, on (time, features of a head, heads × batch)."""
    (count, length), heads = at.ages.shape, len(at.weight("beta.weight"))

    def split(z: Array) -> Array:
        by_head = at.as_layout("ftb", z).reshape(heads, -1, length, count)
        return by_head.transpose(2, 1, 0, 3).reshape(length, -1, heads * count)

    def step(S: Array, now: list[Array]) -> tuple[Array, Array]:
        q, k, v, beta, alpha = now
        S = alpha * S
        S = S + k[:, None] * (beta * (v - (k[:, None] * S).sum(0)))
        return S, (q[:, None] * S).sum(0)

    q, k, v = (split(jax.nn.silu(at.convolve(f"{n}.1", at.linear(f"{n}.0", x)))) for n in "qkv")
    beta = jax.nn.sigmoid(at.linear("beta", x))
    A, bias = (at.per_feature(at.weight(f"log_decay.{x}")) for x in ("log_rate", "step_bias"))
    alpha = jnp.exp(-jnp.exp(A) * jax.nn.softplus(at.linear("gate", x) + bias)) * at.reaches_back(1)
    d, values = q.shape[1], v.shape[1]
    series = [unit(q) * d**-0.5, unit(k), v, split(beta), split(alpha)]
    o = lax.scan(recomputed(step), jnp.zeros((d, values, heads * count)), series)[1]
    o *= lax.rsqrt((o * o).mean(1, keepdims=True) + 1e-5) * at.weight("norm.gain")[:, None]
    joined = o.reshape(length, -1, heads, count).transpose(2, 1, 0, 3).reshape(-1, length, count)
    return at.from_layout("ftb", joined) * jax.nn.silu(at.linear("z", x))


def unit(x: Array) -> Array:
    return x * lax.rsqrt((x * x).sum(1, keepdims=True) + 1e-6)


MIXERS = {"transformer": attention, "mamba": mamba, "deltanet": deltanet}


def summed_loss(settings: dict[str, Any], layout: str, weights: Weights, rows: Rows) -> Array:
    at, mixer = Layers(weights, layout, rows.ages), MIXERS[settings["learner.family"]]
    embedding, blocks = weights["embedding.weight"], settings["learner.blocks"]
    x = embedding[rows.tokens]
    if mixer is attention:
        x += weights["blocks.0.mixer.positions.table.weight"][rows.positions]
    x = at.from_layout("btf", x)
    for i in range(blocks):
        block = at.under(f"blocks.{i}")
        x += block.linear("project", mixer(block.under("mixer"), block.norm("norm", x)))
        if i == blocks - 1:  # The rest is needed only where there is a label.
            scored = rows.scored[..., None]
            x = jnp.take_along_axis(at.as_layout("btf", x), scored, 1, mode="promise_in_bounds")
            x = at.from_layout("btf", x)
        if block.has("mlp.norm.gain"):
            h = block.linear("mlp.layers.0", block.norm("mlp.norm", x))
            x += block.linear("mlp.layers.1", 0.5 * h * (1 + lax.erf(h * 0.5**0.5)))
    logits, axis = at.product(embedding, at.norm("norm", x)), layout.index("f")
    labels = rows.labels.T if layout == "ftb" else rows.labels
    right = (logits * jax.nn.one_hot(labels, len(embedding), axis=axis)).sum(axis)
    return jnp.where(labels != PAD, jax.nn.logsumexp(logits, axis) - right, 0).sum()
