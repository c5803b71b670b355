"""Loading the user's own code, and the surroundings in which it runs."""

import importlib
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np
import torch

from data.streams import CPU, key
from models.adapter import defaults_kept
from models.seeding import generators_kept, seeding_replaced
from study.settings.trials import Trial
from study.settings.user_files.attachments import Attachment
from study.support.environment import environment
from study.support.imports import INTERNAL, remember_own_packages
from study.trial.user_code.private_copy import Copy


class Exited(Exception):
    """The user's code called `sys.exit`, which must end its trial and not the process."""


@dataclass
class _Loaded:
    """One reference's copy and modules. They are in `sys.modules` only while they are in use."""

    code: Attachment
    copy: Copy
    modules: dict[str, ModuleType] = field(default_factory=dict)
    main: ModuleType | None = None

    @property
    def names(self) -> set[str]:
        return {name.partition("/")[0].removesuffix(".py") for name in self.code.files}

    def imported(self) -> ModuleType:
        """Meanwhile its names, such as `models`, hide any other modules that have them."""
        if self.main is None:
            with seeded(0, "import"), defaults_kept(), self.visible(self.names, first=True):
                self.main = importlib.import_module(self.code.module)
        return self.main

    @contextmanager
    def visible(self, names: set[str], first: bool = False) -> Iterator[None]:
        def take(modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
            return {n: modules.pop(n) for n in list(modules) if n.partition(".")[0] in names}

        remember_own_packages()
        displaced, root = take(sys.modules), str(self.copy.of(self.code.root))
        sys.modules.update(take(self.modules))
        sys.path.insert(0 if first and names else len(sys.path), root)
        try:
            yield
        finally:
            with suppress(ValueError):  # The code may have set a path of its own.
                sys.path.remove(root)
            self.modules |= take(sys.modules)
            sys.modules.update(displaced)


_loaded: dict[tuple[object, ...], _Loaded] = {}


def _key(code: Attachment) -> tuple[object, ...]:
    return code.digest, code.module, code.root, code.folder, code.local


def _of(code: Attachment) -> _Loaded:
    if _key(code) not in _loaded:
        _loaded[_key(code)] = _Loaded(code, Copy(code))
    return _loaded[_key(code)]


def load(code: Attachment) -> Any:
    """Its import is seeded, so that every process draws the same module-level constants."""
    return getattr(_of(code).imported(), code.name)


@contextmanager
def user_environment(trial: Trial, importing: bool = True) -> Iterator[None]:
    """The folder, the home and the modules that the trial's own code sees, on any machine."""
    with ExitStack() as stack:
        if trial.own_code:
            copy = _of(code := trial.own_code[0]).copy
            stack.enter_context(chdir(copy.of(code.folder)))
            if any(file.name.startswith("~") for file in code.declared):
                stack.enter_context(environment({"HOME": str(copy.of(code.home))}))
        try:
            for loaded in map(_of, trial.own_code if importing else ()):
                loaded.imported()
                # Libraries look a class's module up, and functions may import more of the code.
                taken = sys.modules.keys() - set(INTERNAL)
                stack.enter_context(loaded.visible(loaded.names - taken))
            yield
        except SystemExit as exit:
            raise Exited(f"its code called sys.exit({exit.code!r})") from exit


@contextmanager
def seeded(seed: int, purpose: str, device: torch.device = CPU) -> Iterator[None]:
    """Plain code draws its weights and its dropout from the global generators."""
    on_gpu, number = device.type == "cuda", key(seed, purpose)
    with generators_kept([device] if on_gpu else []), seeding_replaced():
        torch.default_generator.manual_seed(number)
        if on_gpu:
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        yield
