"""Reading a file of examples, in any of its shapes, into tokens."""

import gzip
import io
import json
import re
import unicodedata
import zlib
from pathlib import Path
from typing import Any

from study.settings.datasets.layout import Layout, Rows
from study.settings.datasets.structured import json_rows, parquet_rows
from study.settings.datasets.text import paired_rows, text_rows
from study.settings.kinds import shown
from study.settings.user_files.packing import MAX_BYTES, read_limited

Example = tuple[str, str]  # the input and the target, each with one space between its tokens

BLANK = "\N{OPEN BOX}"  # stands for a space inside a token, or for a space that is one
MOST_CLASSES = 20
_JSON, _PARQUET = (".jsonl", ".ndjson", ".json"), ".parquet"
_UNREAD = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".arrow")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_WORD = re.compile(r"[^\W\d][\w-]*")


def read_examples(
    path: Path, layout: Layout | None = None, targets: Path | None = None
) -> list[Example]:
    """Return a file's examples, or raise ValueError with the file, the line and the cause.

    With `targets`, the file holds only the inputs.
    """
    layout = layout or Layout()
    examples, size = list[Example](), 0
    for place, given, wanted in _rows(path, layout, targets):
        examples.append(
            (
                _tokens(given, layout.tokens, "input", place),
                _tokens(wanted, layout.target_tokens, "target", place),
            )
        )
        if (size := size + sum(map(len, examples[-1]))) > MAX_BYTES:
            raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB as text")
    if not examples:
        raise ValueError(f"{path} holds no examples")
    return examples


def has_class_labels(examples: list[Example]) -> bool:
    """Return whether the targets are a few words, such as TRUE and FALSE, that name classes.

    More than two must recur, and have a letter that no input has.
    """
    labels = {wanted for _, wanted in examples}
    if len(labels) > MOST_CLASSES or not all(map(_WORD.fullmatch, labels)):
        return False
    foreign = set("".join(labels)).difference(*(given for given, _ in examples))
    recur = len(examples) >= 2 * len(labels)
    spelt_out = max(map(len, labels)) > 1
    return spelt_out and (len(labels) <= 2 or (recur and bool(foreign)))


def _rows(path: Path, layout: Layout, targets: Path | None) -> Rows:
    if targets:
        for file in (path, targets):
            if _ending(file) in (*_JSON, _PARQUET):
                raise ValueError(f"{file}: with {layout.targets_key}, both files are plain text")
        return paired_rows(path, _lines(path), targets, _lines(targets), layout)
    if _ending(path) == _PARQUET:
        return parquet_rows(path, _content(path), layout)
    reader = json_rows if _ending(path) in _JSON else text_rows
    return reader(path, _lines(path), layout)


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _content(path: Path) -> bytes:
    if _ending(path) in _UNREAD:
        raise ValueError(
            f"{path}: a file that ends in {_ending(path)} cannot be read; save its examples as "
            "text, JSON or Parquet, which may be compressed by gzip"
        )
    content = read_limited(path)
    if path.suffix.lower() != ".gz":
        return content
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: not valid gzip: {error}") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB once it is unpacked")
    return content


def _lines(path: Path) -> list[str]:
    content = _content(path)
    try:
        # Files that were joined have a byte-order mark where each began.
        return [line.lstrip("\ufeff") for line in io.StringIO(content.decode(), newline=None)]
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}:{line}: this is not UTF-8; save the file as UTF-8") from None


def _tokens(value: Any, unit: str, name: str, place: str) -> str:
    if isinstance(value, list):
        words = [re.sub(r"\s", BLANK, _text(item, name, place)) for item in value]
        if "" in words:
            raise ValueError(f"{place}: the {name} has an empty token")
    elif value is None:
        raise ValueError(f"{place}: the {name} is missing")
    elif unit == "characters":
        words = list(re.sub(r"\s", BLANK, _text(value, name, place).strip()))
    else:
        words = _text(value, name, place).split()
    if name == "target" and not words and value != []:
        hint = "for an answer of no tokens, write [] in JSON Lines"
        raise ValueError(f"{place}: the target is empty; {hint}")
    if odd := _CONTROL.search(text := " ".join(words)):
        raise ValueError(f"{place}: the {name} holds the control character {odd[0]!r}")
    return text


def _text(value: Any, name: str, place: str) -> str:
    if not isinstance(value, str | int | float) or value != value:
        cause = f"the {name} must be text or a list of tokens, and it holds {shown(str(value))}"
        raise ValueError(f"{place}: {cause}")
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else json.dumps(value)
