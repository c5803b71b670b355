"""What the outputs need of every record, which a cache holds so that no record is read for it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from study.results.records import Records
from study.store.formats import Record

Value = TypeVar("Value")


@dataclass(frozen=True)
class Extract(Generic[Value]):
    """A value that depends on nothing but a record and some whole numbers."""

    name: str  # of its cache
    encode: Callable[..., bytes]  # takes the record and those numbers
    decode: Callable[[bytes], Value]

    def of(self, records: Mapping[str, Record], trial_id: str, *numbers: int) -> Value:
        if isinstance(records, Records):
            return self.decode(records.cached(self.name, self.encode, trial_id, *numbers))
        return self.decode(self.encode(records[trial_id], *numbers))


class Outline(NamedTuple):
    """The facts of a record that are not in its row, and that the report asks of every record."""

    teacher_parameters: int | None
    versions: dict[str, str]
    finish_skipped: bool
    # The rest is empty unless it has a test.
    axis: str = ""
    has_example: bool = False  # whether it holds a test sequence
    has_mistakes: bool = False  # whether it holds wrong answers
    numbers: str = ""  # a digest of its seed, its training curve and its test


def _encode_outline(record: Record) -> bytes:
    skipped = record.finish is not None and record.finish.ending == "skipped"
    outline = Outline(record.teacher_parameters, record.versions, skipped)
    if measured := record.measurements:
        start = f"{record.seed} {len(record.loss)} ".encode()
        numbers = hashlib.sha256(start + record.loss.tobytes() + measured.test["error"].tobytes())
        outline = outline._replace(
            axis=measured.axis,
            has_example="label" in measured.example,
            has_mistakes=bool(measured.mistakes),
            numbers=numbers.hexdigest(),
        )
    return to_json(list(outline))


OUTLINE = Extract("outlines", _encode_outline, lambda encoded: Outline(*from_json(encoded)))
