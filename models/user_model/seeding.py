"""Keeping a model that seeds a global generator from making all of a study's seeds alike."""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, TypeVar

import numpy as np
import torch

Result = TypeVar("Result")

_FUNCTIONS = (
    (torch, "manual_seed"),
    (torch.random, "manual_seed"),
    (torch.cuda, "manual_seed"),
    (torch.cuda, "manual_seed_all"),
    (np.random, "seed"),
    (random, "seed"),
)
# For each call of `call_with_salt` that is under way: its salt, and what it must undo when it ends.
_calls: list[tuple[int | None, list[ExitStack]]] = []
# For each block of `patch_seeding` that is open: the functions that it has replaced.
_replacements: list[list[tuple[dict[str, Any], str, Any]]] = []


@contextmanager
def preserve_generators(gpus: list[torch.device]) -> Iterator[None]:
    """Put the global generators of torch, NumPy and `random` back as they were."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(gpus):
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def _with_salted_seed(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def seed(*args: Any, **kwargs: Any) -> Any:
        if not _calls:
            return function(*args, **kwargs)
        if (given := next(iter((*args, *kwargs.values())), None)) is None:
            return None  # A seed from the system could not be repeated.
        salt, undo = _calls[-1]
        if not undo:
            gpus = [torch.device("cuda")] if torch.cuda.is_initialized() else []
            undo.append(ExitStack())
            undo[0].enter_context(preserve_generators(gpus))
        if salt is None:
            return function(*args, **kwargs)
        digest = hashlib.sha256(f"{salt}/{given}".encode()).digest()
        return function(int.from_bytes(digest[:4], "big"))

    return seed


_SALTED_FUNCTIONS = [
    (vars(owner), name, _with_salted_seed(getattr(owner, name))) for owner, name in _FUNCTIONS
]


@contextmanager
def patch_seeding() -> Iterator[None]:
    """Replace the functions that seed by ones that heed `call_with_salt`.

    Code that is imported meanwhile gets these, even by `from torch import manual_seed`.
    """
    _replacements.append([(owner, name, owner[name]) for owner, name, _ in _SALTED_FUNCTIONS])
    for owner, name, function in _SALTED_FUNCTIONS:
        owner[name] = function
    try:
        yield
    finally:
        for owner, name, function in _replacements.pop():
            owner[name] = function


def call_with_salt(salt: int | None, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function, and combine `salt` with any seed that it gives a global generator.

    The same seed still gives the same draws, and it holds only until the function returns.
    Without a salt, a seed is taken as it is for that long.
    """
    if not _replacements:
        with patch_seeding():
            return call_with_salt(salt, function, *arguments)
    _calls.append((salt, []))
    try:
        return function(*arguments)
    finally:
        for undo in _calls.pop()[1]:
            undo.close()
