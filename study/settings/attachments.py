"""What a study file refers to: the user's Python code, and files of data.

Each has a digest, which is a setting of its trials, so editing it makes them run again. Code is
kept as text, and so travels wherever its trials do. Nothing here runs it.
"""

import ast
import hashlib
import importlib.util
import json
from dataclasses import dataclass, field
from pathlib import Path

MAX_CODE = 2_000_000  # characters, for one reference
# Each setting that may refer to something, and the setting that holds the digest.
DIGEST_KEYS = {
    "teacher.family": "teacher.digest",
    "learner.family": "learner.digest",
    "data.task": "data.digest",
    "data.digits": "data.digest",
}


@dataclass(frozen=True)
class Attachment:
    digest: str
    module: str = ""
    name: str = ""  # of the class or function in the module
    files: dict[str, str] = field(default_factory=dict)  # none, for an installed module
    path: str = ""  # of a file of data, which each node must have


def refers(key: str, value: object) -> bool:
    return key in DIGEST_KEYS and isinstance(value, str) and (":" in value or key == "data.digits")


def attach(key: str, reference: str, base: Path) -> Attachment:
    """Paths start at `base`. Raises ValueError with the cause."""
    try:
        if key == "data.digits":
            path = (base / Path(reference).expanduser()).resolve()
            return Attachment(file_digest(path), path=str(path))
        module, _, name = reference.rpartition(":")
        return _code(module, name, base)
    except OSError as error:
        raise ValueError(f"{error.filename} cannot be read: {error.strerror}") from None
    except SyntaxError as error:
        raise ValueError(f"{error.filename}:{error.lineno}: {error.msg}") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _code(module: str, name: str, base: Path) -> Attachment:
    files: dict[str, str] = {}
    if module.endswith(".py"):
        path = base / Path(module).expanduser()
        module = path.stem.replace(".", "_")
        _read(path, f"{module}.py", path.parent, files)
    else:
        _follow(module, base, files)
    if files:
        text = json.dumps(files, sort_keys=True)
        return Attachment(hashlib.sha256(text.encode()).hexdigest()[:16], module, name, files)
    try:
        spec = importlib.util.find_spec(module)
    except ImportError:
        spec = None
    if not (spec and spec.has_location and spec.origin):
        raise ValueError(
            f"no module {module} is installed or beside the study file; name a .py file"
        )
    return Attachment(file_digest(Path(spec.origin)), module, name)


def _follow(module: str, root: Path, files: dict[str, str]) -> None:
    """Reads the module and the packages above it, where they lie under `root`."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1) if all(parts) and "/" not in module else []:
        stem = "/".join(parts[:depth])
        for name in (f"{stem}/__init__.py", f"{stem}.py"):
            if name not in files and (root / name).is_file():
                _read(root / name, name, root, files)


def _read(path: Path, name: str, root: Path, files: dict[str, str]) -> None:
    """And whatever it imports from under `root`. Line ends are made alike."""
    files[name] = importlib.util.decode_source(path.read_bytes())
    if sum(map(len, files.values())) > MAX_CODE:
        raise ValueError(f"with its imports it is over {MAX_CODE:,} characters; install it instead")
    for node in ast.walk(ast.parse(files[name], str(path))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            above = []
            if isinstance(node, ast.ImportFrom):
                above = name.split("/")[: -node.level] + ([node.module] if node.module else [])
            for alias in node.names:
                _follow(".".join([*above, alias.name]), root, files)
