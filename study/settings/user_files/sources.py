"""The Python files that a reference to the user's code needs. Nothing here runs them."""

import ast
import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

MAX_CODE = 2_000_000  # characters, for one reference


@dataclass
class Sources:
    """A module, and whatever it imports from under one folder. Line ends are made alike."""

    module: str
    root: Path
    files: dict[str, str] = field(default_factory=dict)  # by path from the root
    outside: set[str] = field(default_factory=set)  # the top names of its other imports
    reaches_root: bool = False  # whether a relative import does, and so needs a package

    def add_module(self, module: str) -> None:
        """Add a module and the packages above it, where they lie under the root."""
        parts = module.split(".")
        for depth in range(1, len(parts) + 1) if all(parts) and "/" not in module else []:
            stem = "/".join(parts[:depth])
            for name in (f"{stem}/__init__.py", f"{stem}.py"):
                if name not in self.files and (self.root / name).is_file():
                    self.add_file(self.root / name, name)
        if not any(name.split("/")[0].removesuffix(".py") == parts[0] for name in self.files):
            self.outside.add(parts[0])

    def add_file(self, path: Path, name: str) -> None:
        self.files[name] = importlib.util.decode_source(path.read_bytes())
        if sum(map(len, self.files.values())) > MAX_CODE:
            cause = f"with its imports it is over {MAX_CODE:,} characters"
            raise ValueError(f"{cause}; install it instead")
        for level, module in _imports(ast.parse(self.files[name], str(path))):
            above = name.split("/")[:-level] if level else []
            self.reaches_root |= bool(level) and not above
            self.add_module(".".join([*above, module]))


def _imports(tree: ast.AST) -> Iterator[tuple[int, str]]:
    """Yield each import's number of leading dots, and a name that may be a module's."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = f"{node.module}." if node.module else ""
            yield from ((node.level, start + alias.name) for alias in node.names)


def of_module(module: str, root: Path) -> Sources:
    sources = Sources(module, root)
    sources.add_module(module)
    return sources


def of_file(path: Path) -> Sources:
    """Return a file's sources. Its imports start beside it, unless they show it is in a package."""
    alone = Sources(path.stem.replace(".", "_"), path.parent)
    alone.add_file(path, f"{alone.module}.py")
    if not _needs_its_package(alone):
        return alone
    parts = Path(os.path.abspath(path)).with_suffix("").parts
    for depth in range(2, len(parts)):
        packaged = of_module(".".join(parts[-depth:]), Path(*parts[:-depth]))
        if packaged.files and not _needs_its_package(packaged):
            return packaged
    return alone


def _needs_its_package(sources: Sources) -> bool:
    """Return whether the code needs a package above its root, by a relative import or by name.

    `pkg/net.py` names it with `from pkg.parts import x`, where `pkg` is not installed.
    """
    folder = Path(os.path.abspath(sources.root))
    packages = {p.name for p in (folder, *folder.parents) if (p / "__init__.py").is_file()}
    return sources.reaches_root or any(
        # Our own packages are always installed, and are never what is meant.
        name in ("models", "data") or not installed_file(name)
        for name in sources.outside & {folder.name, *packages}
    )


def installed_file(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None


def defines_class(name: str, texts: Iterable[str | bytes]) -> bool:
    """Return whether the first of the files that defines the name does so as a class."""
    for text in texts:
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == name:
                return isinstance(node, ast.ClassDef)
    return False
