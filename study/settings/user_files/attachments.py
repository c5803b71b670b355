"""The attachments of a study: the user's Python code, the files that it needs, and data.

Each has a digest, which is a setting of its trials, so editing it makes them run again. Their
content is kept too, and so goes wherever the trials do. Nothing here runs any code.
"""

import base64
import hashlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from study.settings.document import Node
from study.settings.user_files import sources
from study.support.privacy.placeholders import Values, locate_file, shorten_paths

MAX_PACKED = 32_000_000  # characters, for all the data sets and declared files of a study
# Each setting that may refer to something, and the setting that holds the digest.
DIGEST_KEYS = {
    "teacher.family": "teacher.digest",
    "learner.family": "learner.digest",
    "learner.mixer": "learner.digest",
    "data.digits": "data.digest",
    "data.task": "data.digest",
}
HIDDEN = (".", "__pycache__")  # how the names start that do not count among a folder's files
DECLARED = ""  # the key of the declared files among a study's attachments
MAX_BYTES = 50_000_000  # of one file


@dataclass(frozen=True)
class DeclaredFile:
    """A file that the study lists under `files`."""

    name: str  # as it was given
    path: str
    digest: str
    content: str  # packed


@dataclass(frozen=True)
class Attachment:
    """A piece of code, a data set, a file of data, or all the declared files."""

    digest: str
    module: str = ""
    name: str = ""  # of the class or function in the module
    files: dict[str, str] = field(default_factory=dict)  # none, for an installed module
    is_class: bool = False
    # Where the code lay, the folder in which it runs, and the home folder, all as they were on the
    # machine that read the study.
    root: str = "/code"
    folder: str = "/code"
    home: str = ""
    local: bool = False  # whether the code also sees the files there that were not declared
    declared: list[DeclaredFile] = field(default_factory=list)  # see `code_with_declared_files`
    # The digests of the other files that code reads, by path. None before its rehearsal.
    reads: dict[str, str] | None = None
    values: Values = field(default_factory=dict)  # of the placeholders in the arguments of code
    content: str = ""  # of a data set: its examples, as packed JSON
    path: str = ""  # of a file of data that is not sent along, and that each node must have


Attachments = dict[str, Attachment]  # by what refers to them


def is_reference(key: str, value: object) -> bool:
    """Return whether a setting's value refers to the user's code or file."""
    return key in DIGEST_KEYS and isinstance(value, str) and (":" in value or key == "data.digits")


def attach(key: str, reference: str, base: Path) -> Attachment:
    """Read what a setting refers to, with paths from `base`. Call it inside `refusing`."""
    if key == "data.digits":
        path = locate_file(reference, base).resolve()
        return Attachment(file_digest(path), path=str(path))
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        found = sources.of_file(locate_file(module, base))
    else:
        found = sources.of_module(module, base)
    texts: list[str | bytes] = list(found.files.values())
    if texts:
        digest = text_digest(json.dumps(found.files, sort_keys=True))
    elif origin := sources.installed_file(module):
        digest = file_digest(origin)
        texts = [origin.read_bytes()] if origin.suffix == ".py" else []
    else:
        cause = f"no module {module} is installed or beside the study file"
        raise ValueError(f"{cause}; name a .py file")
    root, folder, home = (os.path.abspath(path) for path in (found.root, base, Path.home()))
    is_class = sources.defines_class(name, texts)
    return Attachment(digest, found.module, name, found.files, is_class, root, folder, home, True)


def add_declared_files(known: Attachments, names: list[str], base: Path, top: Path) -> Attachments:
    """Add the files that the user's code needs to the attachments, and to the digest of all code.

    A folder stands for all that is not hidden in it. The digest takes in each file's path from
    `top`, the study's folder, or only its name if it lies outside.
    """
    found: dict[str, DeclaredFile] = {}
    for name in names:
        for inner in _files_in(named := locate_file(name, base)):
            content, place = read_limited(named / inner), os.path.abspath(named / inner)
            spelt = Path(shorten_paths(name, base), inner).as_posix()
            found[place] = DeclaredFile(spelt, place, text_digest(content), packed(content))
            check_size(file.content for file in found.values())
    digests = []
    for place, file in sorted(found.items()):
        path = os.path.relpath(place, top)
        digests.append((os.path.basename(path) if path.startswith("../") else path, file.digest))
    digests.sort(key=lambda file: file[0])
    declared = Attachment(text_digest(json.dumps(digests)), declared=list(found.values()))
    return {DECLARED: declared} | {
        key: replace(a, digest=text_digest(a.digest + declared.digest)) if a.module else a
        for key, a in known.items()
    }


def code_with_declared_files(attachments: Attachments) -> Attachments:
    """Give each piece of code the declared files, which a study holds only once."""
    declared = attachments[DECLARED].declared if DECLARED in attachments else []
    return {key: replace(a, declared=declared) if a.module else a for key, a in attachments.items()}


def for_other_machine(attachments: Attachments) -> Attachments:
    """Return the attachments for another machine, where code sees only the declared files."""
    return {key: replace(a, local=False) for key, a in attachments.items()}


def check_size(contents: Iterable[str]) -> None:
    if sum(map(len, contents)) > MAX_PACKED:
        raise ValueError(
            f"a study's data sets and declared files may take {MAX_PACKED * 0.75 / 1e6:g} MB "
            "together once they are compressed, as they travel with its trials"
        )


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def text_digest(content: str | bytes) -> str:
    data = content.encode() if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


@contextmanager
def refusing(node: Node, key: str) -> Iterator[None]:
    """Turn a failure to read the user's files into an error at the key that names them."""
    try:
        yield
    except OSError as error:
        raise node.error(key, f"{error.filename} cannot be read: {error.strerror}") from None
    except SyntaxError as error:
        raise node.error(key, f"{error.filename}:{error.lineno}: {error.msg}") from None
    except ValueError as error:
        raise node.error(key, str(error)) from None


def _files_in(top: Path) -> list[Path]:
    """Return the path from `top` of each file that is not hidden. `top` may itself be the file."""
    if not top.is_dir():
        return [Path()]
    inner = (path.relative_to(top) for path in sorted(top.rglob("*")) if path.is_file())
    return [p for p in inner if not any(x.startswith(HIDDEN) for x in p.parts)]


def read_limited(path: Path) -> bytes:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB for one file")
    return content


def packed(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))
