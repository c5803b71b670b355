"""The files that the user's code reads beyond those that are attached to it.

These are the modules of an editable package, for example, or a table that the study does not
declare. Their content is not stored, but their digests enter the digest of the code.
"""

import ast
import glob
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from study.settings.user_files.attachments import HIDDEN, Attachment, file_digest, text_digest

ABSENT = ""  # the digest of a file that is not there
_RELATIVE_FILE = re.compile(r"\w[\w./-]*\.[a-z]\w{0,11}")
# Compiled libraries open such files without Python seeing it.
COMPILED_FORMATS = (
    *(".safetensors", ".parquet", ".arrow", ".feather", ".h5", ".hdf5", ".onnx", ".gguf"),
    *(".model", ".so", "tokenizer.json"),
)


def path_digests(paths: Iterable[str]) -> dict[str, str]:
    """Return the digest of each file, or of the names in each folder, as it is now."""
    return {path: _digest(path) if os.access(path, os.R_OK) else ABSENT for path in sorted(paths)}


def _digest(path: str) -> str:
    if os.path.isdir(path):
        names = (name for name in os.listdir(path) if not name.startswith(HIDDEN))
        return text_digest(json.dumps(sorted(names)))
    return file_digest(Path(path)) if os.path.isfile(path) else ABSENT


def existing_reads(reads: dict[str, str]) -> dict[str, str]:
    return {path: digest for path, digest in reads.items() if digest != ABSENT}


def with_reads(code: Attachment, reads: dict[str, str]) -> Attachment:
    """Return the code with these files in its digest. Their folders do not count."""
    named = [(os.path.basename(path), digest) for path, digest in existing_reads(reads).items()]
    digest = text_digest(code.digest + json.dumps(sorted(named, key=lambda file: file[0])))
    return replace(code, reads=reads, digest=digest if named else code.digest)


def edited_files(code: Attachment) -> list[str]:
    """Return the files that the code read, that are on this machine, and that have changed."""
    then = code.reads or {}
    return [path for path, now in path_digests(then).items() if now not in (ABSENT, then[path])]


def named_files(code: Attachment, arguments: object) -> set[str]:
    """Return the files that the code names, and whose use Python would not notice.

    A text in the code or in its arguments may name a file in a compiled format, the end of its
    name, or its folder. A text in the code may also name any other file, even one that is absent.
    """
    nodes = (node for source in code.files.values() for node in ast.walk(ast.parse(source)))
    literals = set(_texts([node.value for node in nodes if isinstance(node, ast.Constant)]))
    texts = (x for x in literals.union(_texts(arguments)) if x.isprintable() and x.strip("./"))
    starts = {code.folder, *(os.path.dirname(f"{code.root}/{name}") for name in code.files)}
    found = set[str]()
    for text, start in itertools.product(texts, starts if code.local else ()):
        folder, name = os.path.split(path := os.path.join(start, os.path.expanduser(text)))
        if text.endswith(COMPILED_FORMATS):
            matches = glob.glob(f"{glob.escape(folder)}/*{glob.escape(name)}")
        else:
            matches = glob.glob(f"{glob.escape(path)}/*")
        found.update(match for match in matches if match.endswith(COMPILED_FORMATS))
        if text in literals and _RELATIVE_FILE.fullmatch(text) and not text.endswith(".py"):
            found.add(path)
    return set(map(os.path.abspath, found))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
