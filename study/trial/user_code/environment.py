"""What the user's code runs in: a private copy of its files, and the seeded global generators."""

import importlib
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from data.streams import CPU, key
from models.user_model.adapter import preserve_torch_defaults
from models.user_model.seeding import patch_seeding, preserve_generators
from study.settings.trials import Trial
from study.settings.user_files.attachments import Attachment, unpacked
from study.support.imports import INTERNAL, remember_our_packages
from study.support.paths import COPY_PREFIX
from study.support.processes.environment import environment
from study.trial.tensors import Tensors, as_rows, from_rows


@contextmanager
def seeded(seed: int, purpose: str, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators for a block, and then put them back as they were."""
    on_gpu, number = device.type == "cuda", key(seed, purpose)
    with preserve_generators([device] if on_gpu else []), patch_seeding():
        torch.default_generator.manual_seed(number)
        if on_gpu:
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        yield


class GlobalGenerators:
    """The generators as part of a checkpoint, with one row, as a user's model trains alone."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def state_dict(self) -> Tensors:
        state = {
            "torch": torch.get_rng_state()[None],
            "python": as_rows(random.getstate()),
            "numpy": as_rows(np.random.get_state(legacy=False)),
        }
        if self.device.type == "cuda":
            state["cuda"] = torch.cuda.get_rng_state(self.device)[None]
        return state

    def load_state_dict(self, state: Tensors) -> None:
        torch.set_rng_state(state["torch"][0].clone())
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"][0].clone(), self.device)
        version, words, spare_normal = from_rows(state["python"])
        random.setstate((version, tuple(words), spare_normal))
        np.random.set_state(from_rows(state["numpy"]))


class Exited(Exception):
    """The user's code called `sys.exit`, which must end its trial and not the process."""


class _PrivateCopy:
    """The user's code and declared files as they were when the study was read, and their modules.

    Each file has its original path under a temporary folder. So paths from the working folder and
    from `__file__` find it on any machine, and editing a file disturbs no trial. Where the code is
    `local`, links stand for whatever else lies in those folders.
    """

    def __init__(self, code: Attachment) -> None:
        self.code, self._scratch = code, tempfile.TemporaryDirectory(prefix=COPY_PREFIX)
        self.top = Path(self._scratch.name).resolve()
        self.names = {name.partition("/")[0].removesuffix(".py") for name in code.files}
        self.modules: dict[str, ModuleType] = {}  # They are in `sys.modules` only while in use.
        self._main: ModuleType | None = None
        contents = {self.path(file.path): unpacked(file.content) for file in code.declared}
        for name, text in code.files.items():
            contents[self.path(f"{code.root}/{name}")] = text.encode()
        folders = {self.path(code.root), self.path(code.folder), *(x.parent for x in contents)}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            path.write_bytes(content)
        if code.local:
            above = {parent for folder in folders for parent in folder.parents}
            for folder in folders | {x for x in above if x.is_relative_to(self.top)}:
                self._link_the_rest(folder)

    def path(self, original: str) -> Path:
        """Return the copy's place for an absolute path, which cannot lead out of it."""
        return self.top.joinpath(*Path(os.path.normpath(f"/{original}")).parts[1:])

    def _link_the_rest(self, folder: Path) -> None:
        with suppress(PermissionError, FileNotFoundError):  # It may be another machine's folder.
            for entry in os.scandir("/" / folder.relative_to(self.top)):
                # Other Python files stay out, as they would run without being in the digest.
                python = entry.name.endswith((".py", "__pycache__"))
                if not python and not os.path.lexists(link := folder / entry.name):
                    link.symlink_to(entry.path)

    def import_once(self) -> ModuleType:
        """Import the named module, seeded so that every process draws the same constants in it."""
        if self._main is None:
            in_front = self.visible(self.names, first=True)
            with seeded(0, "import"), preserve_torch_defaults(), in_front:
                self._main = importlib.import_module(self.code.module)
        return self._main

    @contextmanager
    def visible(self, names: set[str], first: bool = False) -> Iterator[None]:
        """Let the copy's modules hide any others that have these top names, such as `models`."""

        def take(modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
            return {n: modules.pop(n) for n in list(modules) if n.partition(".")[0] in names}

        remember_our_packages()
        displaced, root = take(sys.modules), str(self.path(self.code.root))
        sys.modules.update(take(self.modules))
        sys.path.insert(0 if first and names else len(sys.path), root)
        try:
            yield
        finally:
            with suppress(ValueError):  # The code may have set a path of its own.
                sys.path.remove(root)
            self.modules |= take(sys.modules)
            sys.modules.update(displaced)


_loaded: dict[tuple[object, ...], _PrivateCopy] = {}


def _copy_of(code: Attachment) -> _PrivateCopy:
    if (place := (code.digest, code.module, code.root, code.folder, code.local)) not in _loaded:
        _loaded[place] = _PrivateCopy(code)
    return _loaded[place]


def load(code: Attachment) -> Any:
    """Return the class or the function of the user's that an attachment names."""
    return getattr(_copy_of(code).import_once(), code.name)


@contextmanager
def user_environment(trial: Trial, importing: bool = True) -> Iterator[None]:
    """Set the folder, the home and the modules that the user's code sees, on any machine."""
    with ExitStack() as stack:
        if trial.user_code:
            copy = _copy_of(code := trial.user_code[0])
            stack.enter_context(chdir(copy.path(code.folder)))
            if any(file.name.startswith("~") for file in code.declared):
                stack.enter_context(environment({"HOME": str(copy.path(code.home))}))
        try:
            for copy in map(_copy_of, trial.user_code if importing else ()):
                copy.import_once()
                # Libraries look a class's module up, and functions may import more of the code.
                taken = sys.modules.keys() - set(INTERNAL)
                stack.enter_context(copy.visible(copy.names - taken))
            yield
        except SystemExit as exit:
            raise Exited(f"its code called sys.exit({exit.code!r})") from exit
