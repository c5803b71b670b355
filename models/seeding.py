"""Keeping a model that seeds a global generator from making all of a study's seeds alike."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import numpy as np
import torch

_FUNCTIONS = (
    (torch, "manual_seed"),
    (torch.random, "manual_seed"),
    (torch.cuda, "manual_seed"),
    (torch.cuda, "manual_seed_all"),
    (np.random, "seed"),
    (random, "seed"),
)
# For each block of `salted` that is open: its salt, and what it must undo when it ends.
_blocks: list[tuple[int, list[ExitStack]]] = []


@contextmanager
def generators_kept(gpus: list[torch.device]) -> Iterator[None]:
    """Put the global generators of torch, NumPy and `random` back as they were."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(gpus):
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def _salting(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def seed(*args: Any, **kwargs: Any) -> Any:
        if not _blocks:
            return function(*args, **kwargs)
        if (given := next(iter((*args, *kwargs.values())), None)) is None:
            return None  # A seed from the system could not be repeated.
        salt, undo = _blocks[-1]
        if not undo:
            gpus = [torch.device("cuda")] if torch.cuda.is_initialized() else []
            undo.append(ExitStack())
            undo[0].enter_context(generators_kept(gpus))
        digest = hashlib.sha256(f"{salt}/{given}".encode()).digest()
        return function(int.from_bytes(digest[:4], "big"))

    return seed


_SALTING = [(vars(owner), name, _salting(getattr(owner, name))) for owner, name in _FUNCTIONS]


@contextmanager
def seeding_replaced() -> Iterator[None]:
    """Replace the functions that seed by ones that heed `salted`, and otherwise act as before.

    Code that is imported meanwhile gets these, even by `from torch import manual_seed`.
    """
    before = [(owner, name, owner[name]) for owner, name, _ in _SALTING]
    for owner, name, function in _SALTING:
        owner[name] = function
    try:
        yield
    finally:
        for owner, name, function in before:
            owner[name] = function


@contextmanager
def salted(salt: int) -> Iterator[None]:
    """Combine `salt` with any seed that the block gives a global generator.

    The same seed still gives the same draws, and it holds only until the block ends.
    """
    _blocks.append((salt, []))
    try:
        with seeding_replaced():
            yield
    finally:
        for undo in _blocks.pop()[1]:
            undo.close()
