"""Rounds of the JAX rivals. A round is one compiled call: a scan over its steps, then a refresh.

Each case has the fastest of the forms that were tried on a Zen 5 core. No faster were a chunked
delta rule, a scan over time in the teachers' families, JAX's own random generators, groups by
length in place of packed rows, and scans that keep every intermediate for the backward pass.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from benchmarks.cases import ROUND, Case, Round
from benchmarks.rivals import jax_bare, jax_residual, jax_soap
from benchmarks.rivals.jax_soap import Soap, Weights
from benchmarks.rivals.reference import Reference, Rows
from data.tokens.vocabulary import PAD

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # On one core it could only cost.

Gradient = Callable[[Weights, Any], tuple[Array, Weights]]  # with the loss, given a batch


class Form(NamedTuple):
    """How a case is written and compiled. None of it changes the model."""

    layout: str = "ftb"
    parts: int = 1  # of a batch, whose gradients are summed, so that each part fits in the cache
    library_sums: bool = True  # whether XLA hands reductions to YNNPACK, as it does by default

    def jit(self, function: Callable[..., Any]) -> Callable[..., Any]:
        options: dict[str, object] = {"xla_cpu_prefer_vector_width": 512}
        if not self.library_sums:
            options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
        return jax.jit(function, compiler_options=options)


FORMS = {
    "transformer-teacher-T2": Form(library_sums=False),
    "transformer-teacher-T10": Form(library_sums=False),
    "transformer-16-T10": Form("btf"),
    "transformer-16-T50": Form("btf", 4),
    "transformer-64-T10": Form("btf", 2),
    "transformer-64-T50": Form("btf", 8),
    "mamba-16-T10": Form(library_sums=False),
    "mamba-16-T50": Form("btf", 4),
    "mamba-64-T10": Form("btf", 2),
    "mamba-64-T50": Form("btf", 8),
    "deltanet-16-T10": Form(library_sums=False),
    "deltanet-16-T50": Form("btf", 4),
    "deltanet-64-T10": Form(library_sums=False),
    "deltanet-64-T50": Form("btf", 32, library_sums=False),
}


def fastest(case: Case) -> Round:
    return _on_tokens(case, packed=True) if case.width else _on_teachers(case)


def padded(case: Case) -> Round:
    return _on_tokens(case, packed=False)


def _round(
    gradient: Gradient, settings: dict[str, Any], soap: Soap, batches: Any
) -> tuple[Soap, Array]:
    def step(soap: Soap, batch: Any) -> tuple[Soap, Array]:
        loss, gradients = gradient(soap.weights, batch)
        return jax_soap.update(soap, gradients, settings), loss

    soap, losses = lax.scan(step, soap, batches)
    return jax_soap.refresh(soap), losses


def _on_teachers(case: Case) -> Round:
    """Map over the seeds. NumPy draws each round's tokens, and the teacher runs in each step."""
    reference, seeds = Reference(case), range(case.seeds)
    settings, random = reference.settings, np.random.Generator(np.random.SFC64(0))
    shape = case.seeds, ROUND, settings["data.dim"], case.T, settings["train.batch_size"]
    tokens = _aligned(shape)
    teachers = _stacked([reference.teacher_weights(seed) for seed in seeds])
    soap = _stacked([jax_soap.start(reference.weights(seed)) for seed in seeds])

    @FORMS.get(case.name, Form()).jit
    @jax.vmap
    def train(teacher: Weights, soap: Soap, tokens: Array) -> tuple[Soap, Array]:
        gradient = jax.value_and_grad(partial(jax_bare.loss, case.family, teacher))
        return _round(gradient, settings, soap, tokens)

    def run() -> np.ndarray:
        nonlocal soap
        random.random(dtype=np.float32, out=tokens)
        soap, losses = jax.block_until_ready(train(teachers, soap, tokens))
        return _finite(losses)

    reference.check_on_tokens(run()[:, 0], tokens[:, 0])
    return run


def _on_tokens(case: Case, packed: bool) -> Round:
    reference, form = Reference(case), FORMS[case.name]
    settings, parts = reference.settings, form.parts * (1 if packed else 2)
    of_part = jax.value_and_grad(partial(jax_residual.summed_loss, settings, form.layout))

    def gradient(weights: Weights, rows: Rows) -> tuple[Array, Weights]:
        def add(sums: tuple[Array, Weights], part: Rows) -> tuple[tuple[Array, Weights], None]:
            return jax.tree.map(jnp.add, sums, of_part(weights, part)), None

        split = Rows._make(x.reshape(parts, -1, x.shape[1]) for x in rows)
        sums, _ = lax.scan(add, jax.tree.map(jnp.zeros_like, (0.0, weights)), split)
        scored = (rows.labels != PAD).sum()
        return jax.tree.map(lambda x: x / scored, sums)

    rows, check = reference.rows(packed)
    soap, batches = jax.device_put((jax_soap.start(reference.weights(0)), rows))
    train = form.jit(partial(_round, gradient, settings))

    def run() -> np.ndarray:
        nonlocal soap
        soap, losses = jax.block_until_ready(train(soap, batches))
        return _finite(losses)

    check(run()[0])
    return run


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Return a float32 array that starts at a multiple of 64 bytes, which JAX need not copy."""
    memory = np.empty(math.prod(shape) + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)


def _stacked(trees: list[Any]) -> Any:
    return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *trees))


def _finite(losses: Array) -> np.ndarray:
    found = np.asarray(losses)
    assert np.isfinite(found).all(), "the rival has diverged"
    return found
