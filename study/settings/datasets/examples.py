"""The examples of a data file, split into tokens."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from study.settings.datasets.formats import read_rows
from study.settings.datasets.layout import Layout
from study.settings.kinds import quote
from study.settings.user_files.packing import MAX_BYTES

Example = tuple[str, str]  # the input and the target, each with one space between its tokens

BLANK = "\N{OPEN BOX}"  # stands for a space inside a token, or for a space that is one
MOST_CLASSES = 20
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_WORD = re.compile(r"[^\W\d][\w-]*")


def read_examples(path: Path, layout: Layout, targets: Path | None = None) -> list[Example]:
    """Return a file's examples, or raise ValueError with the file, the line and the cause."""
    examples, size = list[Example](), 0
    for place, (given, wanted) in read_rows(path, layout, targets):
        given = _tokenize(given, layout.tokens, f"{place}: the input")
        target = _tokenize(wanted, layout.target_tokens, f"{place}: the target")
        if not target and wanted != []:
            hint = "for an answer of no tokens, write [] in JSON Lines"
            raise ValueError(f"{place}: the target is empty; {hint}")
        if (size := size + len(given) + len(target)) > MAX_BYTES:
            raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e6:g} MB as text")
        examples.append((given, target))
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


def _tokenize(value: Any, unit: str, subject: str) -> str:
    """Return a field's tokens with one space between them. `subject` starts any message."""
    if value is None:
        raise ValueError(f"{subject} is missing")
    if isinstance(value, list):
        tokens = [re.sub(r"\s", BLANK, _as_text(item, subject)) for item in value]
    elif unit == "characters":
        tokens = list(re.sub(r"\s", BLANK, _as_text(value, subject).strip()))
    else:
        tokens = _as_text(value, subject).split()
    if "" in tokens:
        raise ValueError(f"{subject} has an empty token")
    if control := _CONTROL.search(text := " ".join(tokens)):
        raise ValueError(f"{subject} holds the control character {control[0]!r}")
    return text


def _as_text(value: Any, subject: str) -> str:
    if not isinstance(value, str | int | float) or value != value:  # NaN differs from itself.
        cause = f"must be text or a list of tokens, and it holds {quote(str(value))}"
        raise ValueError(f"{subject} {cause}")
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else json.dumps(value)
