"""Placeholders, which stand for secrets and absolute paths in everything that a study stores.

A placeholder holds a short digest of its value, so another value gives another trial. The values
stay in this process and, once a study runs, among the user's own notes.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from study.support.imports import ROOT
from study.support.paths import typed_path
from study.support.privacy import secrets
from study.support.privacy.user_state import read_note, write_note

Values = dict[str, Any]  # by placeholder

_PLACEHOLDER = re.compile(r"_secret_[0-9a-f]{6}|_folder_[0-9a-f]{12}")
_START = r"(?:(?<=file://)|(?<![\w/.~*<)\]-]))"  # of an absolute path in a text
_FOLDERS = re.compile(rf"""{_START}(?:/[^\s/"',:;]+)+(?=/)""")
_LIBRARIES = re.compile(
    rf"""{_START}/[^\s"']*/(?=(?:site|dist)-packages/)"""
    rf'|(?<=File "){re.escape(str(ROOT))}/'  # Our own packages, in a traceback.
)

_values: Values = {}


def for_secret(value: str | float) -> str:
    name = f"_secret_{_slow_digest(json.dumps(value))}"
    learn({name: value})
    return name


@cache
def _slow_digest(text: str) -> str:
    """Return a digest that is too slow and too short to confirm a guess of the text."""
    return hashlib.scrypt(text.encode(), salt=b"capacity-study", n=2**14, r=8, p=1, dklen=3).hex()


def for_folder(path: str, resolved: str = "") -> str:
    """Return a folder's placeholder. Spellings with the same `resolved` path share it."""
    name = f"_folder_{hashlib.sha256(os.fsencode(resolved or path)).hexdigest()[:12]}"
    learn({name: path})
    return name


def learn(values: Values) -> None:
    """Let this process reveal these placeholders, and keep their secrets out of its messages."""
    _values.update(values)
    secrets.known.update(str(x) for name, x in values.items() if name.startswith("_secret_"))


def found_in(text: str) -> list[str]:
    return _PLACEHOLDER.findall(text)


def values_in(text: str) -> Values:
    """Return the values of the text's placeholders, as far as this user has them."""
    for name in found_in(text):
        if name not in _values and (note := read_note(f"placeholders/{name}")):
            learn({name: json.loads(note)})
    return {name: _values[name] for name in found_in(text) if name in _values}


def keep(values: Values) -> None:
    """Write the values to the user's notes, where a later process finds them."""
    for name, value in values.items():
        write_note(f"placeholders/{name}", json.dumps(value).encode())


def reveal(value: Any) -> Any:
    """Return a text, a list or a mapping with the known placeholders replaced by their values."""
    if isinstance(value, dict):
        return {key: reveal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(reveal, value))
    if not isinstance(value, str) or not (known := values_in(value)):
        return value
    return known.get(value) or _PLACEHOLDER.sub(lambda x: str(known.get(x[0], x[0])), value)


def with_folder_placeholders(text: str) -> str:
    """Replace the folder of each absolute path by a placeholder. `reveal` undoes it exactly."""
    if _is_absolute(text):  # A path by itself may hold spaces.
        folder = text if os.path.isdir(text) else os.path.dirname(text)
        return for_folder(folder, os.path.realpath(folder)) + text.removeprefix(folder)
    text = _replacing(str(Path.home()), for_folder, text)
    return _FOLDERS.sub(lambda x: for_folder(x[0]) if _is_absolute(f"{x[0]}/") else x[0], text)


def is_private(text: str) -> bool:
    """Return whether a text holds a secret or an absolute path."""
    return secrets.redact(text) != text or ("/" in text and with_folder_placeholders(text) != text)


def shorten_paths(text: str, base: Path) -> str:
    """Let each absolute path start at `base`, at ~ or, failing that, at a placeholder."""
    text, start = _LIBRARIES.sub("", text), Path(os.path.abspath(base))
    if start not in Path.home().parents:  # From there, a relative path would spell out the home.
        text = re.sub(rf"{_START}{re.escape(str(start))}/(?=[^\s/])", "", text)
    return with_folder_placeholders(_replacing(str(Path.home()), lambda _: "~", text))


def locate_file(reference: str, base: Path) -> Path:
    """Return the file that a path names, as it was typed or as `shorten_paths` gave it."""
    return base / typed_path(reveal(reference))


def _replacing(folder: str, by: Callable[[str], str], text: str) -> str:
    if folder == "/":
        return text
    return re.sub(rf"{_START}{re.escape(folder)}(?![\w-])", lambda x: by(x[0]), text)


def _is_absolute(text: str) -> bool:
    """Tell a path from other text with slashes, such as a pattern, by its top folders.

    They exist here or, as on a cluster, are two words.
    """
    top = re.match(r"/[^/\n]+(?=/)", text)
    if top is None or "\n" in text:
        return False
    return os.path.isdir(top[0]) or bool(re.match(r"(/\w[\w.-]+){2}(/|$)", text))
