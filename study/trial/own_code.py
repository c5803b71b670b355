"""Running the user's own code."""

import importlib
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from data.streams import CPU, key
from study.settings.attachments import Attachment

_loaded: dict[tuple[str, str], tuple[ModuleType, object]] = {}  # each with its folder


def load(code: Attachment) -> Any:
    with seeded(0, "import"):  # so that every process draws the same module-level constants
        if not code.files:
            return getattr(importlib.import_module(code.module), code.name)
        if (code.digest, code.module) not in _loaded:
            _loaded[code.digest, code.module] = _import(code)
    return getattr(_loaded[code.digest, code.module][0], code.name)


def forget(code: Attachment) -> None:
    """The next `load` imports its files afresh, as another process would."""
    _loaded.pop((code.digest, code.module), None)


def _import(code: Attachment) -> tuple[ModuleType, object]:
    """From a private copy. Its names, such as `models`, are in `sys.modules` only meanwhile."""
    folder = tempfile.TemporaryDirectory(prefix="own-code-")
    for name, text in code.files.items():
        if not (path := Path(folder.name, name).resolve()).is_relative_to(
            Path(folder.name).resolve()
        ):
            raise ValueError(f"{name} lies outside the code's folder")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    tops = {name.partition("/")[0].removesuffix(".py") for name in code.files}

    def take() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in tops}

    displaced = take()
    sys.path.insert(0, folder.name)
    try:
        return importlib.import_module(code.module), folder
    finally:
        sys.path.remove(folder.name)
        take()
        sys.modules.update(displaced)


@contextmanager
def seeded(seed: int, purpose: str, device: torch.device = CPU) -> Iterator[None]:
    """Plain code draws its weights and its dropout from the global generators."""
    on_gpu, states = device.type == "cuda", (random.getstate(), np.random.get_state())
    number = key(seed, purpose)
    with torch.random.fork_rng([device] if on_gpu else []):
        torch.default_generator.manual_seed(number)
        if on_gpu:
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
