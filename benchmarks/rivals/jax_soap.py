"""SOAP in JAX, with our clipping, schedule and weight decay.

Its first bases are the identity, which spares compiling a first step that is never timed.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from study.trial.phases.optimizers import MAX_SIDE

EPSILON = 1e-12

Weights = dict[str, Array]
Sides = dict[int, Array]  # a square matrix for each rotated axis


class Moments(NamedTuple):
    m: Array
    v: Array
    GG: Sides
    Q: Sides


class Soap(NamedTuple):
    weights: Weights
    moments: dict[str, Moments]
    steps: Array


def start(weights: dict[str, Any]) -> Soap:
    def moments(w: Array) -> Moments:
        sides = {axis: n for axis, n in enumerate(w.shape) if w.ndim == 2 and n <= MAX_SIDE}
        GG = {axis: np.zeros((n, n), w.dtype) for axis, n in sides.items()}
        Q = {axis: np.eye(n, dtype=w.dtype) for axis, n in sides.items()}
        return Moments(np.zeros_like(w), np.zeros_like(w), GG, Q)

    return Soap(weights, {k: moments(w) for k, w in weights.items()}, np.int32(0))


def update(soap: Soap, gradients: Weights, settings: dict[str, Any]) -> Soap:
    beta1, beta2, t = settings["train.beta1"], settings["train.beta2"], soap.steps + 1
    share = jnp.minimum(1, t / settings["train.warmup"])
    share *= jnp.minimum(1, 2 * (1 - soap.steps / settings["train.steps"]))
    rate, debias = settings["train.lr"] * share, jnp.sqrt(1 - beta2**t) / (1 - beta1**t)
    if limit := settings["train.clip_norm"]:
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in gradients.values()))
        gradients = {name: g * (limit / jnp.maximum(norm, limit)) for name, g in gradients.items()}
    weights, moments = {}, {}
    for name, g in gradients.items():
        m, v, GG, Q = soap.moments[name]
        rotated = _rotate(g, Q)
        m, v = beta1 * m + (1 - beta1) * rotated, beta2 * v + (1 - beta2) * rotated**2
        moved = soap.weights[name] - rate * debias * _rotate_back(m / (jnp.sqrt(v) + EPSILON), Q)
        weights[name] = moved * (1 - rate * settings["train.weight_decay"])
        GG = {i: beta2 * x + (1 - beta2) * (g.T @ g if i else g @ g.T) for i, x in GG.items()}
        moments[name] = Moments(m, v, GG, Q)
    return Soap(weights, moments, t)


def refresh(soap: Soap) -> Soap:
    """Take one round of power iteration, and move both moments to the new bases."""
    moments = {}
    for name, (m, v, GG, old) in soap.moments.items():
        Q = {}
        for axis in old:
            power = GG[axis] @ old[axis]
            order = jnp.argsort(-(old[axis] * power).sum(0))
            v, Q[axis] = v.take(order, axis), jnp.linalg.qr(power[:, order]).Q
        moments[name] = Moments(_rotate(_rotate_back(m, old), Q), v, GG, Q)
    return soap._replace(moments=moments)


def _rotate(x: Array, Q: Sides) -> Array:
    x = Q[0].T @ x if 0 in Q else x
    return x @ Q[1] if 1 in Q else x


def _rotate_back(x: Array, Q: Sides) -> Array:
    return _rotate(x, {axis: basis.T for axis, basis in Q.items()})
