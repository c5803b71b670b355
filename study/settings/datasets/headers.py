"""The rule that tells whether the first row of a table is its header or an example.

The row is a header if it has the names of `data.columns`, or else `input` and `target`. So it is
with a usual name of an input and one of a target, unless those words recur below it.

Any other row is an example if the rows below it give evidence:
- Each of its fields is spelt in the small alphabet of its column, as `abba` or `0110` is.
- It reads like names, and either all the words of two fields recur, or its label recurs and its
  input shares a letter with the other inputs.
- It does not read like names, and one of its words recurs, or a field has no letter.

No evidence counts for the headers `x, y` and `0, 1`, or for names of which one is a usual one.
Without evidence, the file is refused until `data.header` or `data.columns` decides.
"""

import re
from collections.abc import Sequence

from study.settings.datasets.layout import (
    FIELDS,
    INPUT_NAMES,
    TARGET_NAMES,
    Layout,
    Row,
    has_usual_names,
    normalized,
)
from study.settings.kinds import quote

SMALL_ALPHABET = 10  # letters, too few to spell the name of a field by chance
_NAME = re.compile(r"#? ?[^\W\d][\w.:/()-]*( [\w.:/()-]+){0,3}")  # up to four plain words


def has_header(rows: Sequence[Row], layout: Layout) -> bool:
    """Return whether the first row is a header. Raise ValueError if it could be either."""
    place, first = rows[0]
    detected = _detect_header(first, rows, layout)
    if layout.header is None:
        if detected is None:
            raise ValueError(f"{place}: {_describe_doubt(first, layout)}")
        return detected
    if layout.several_files and detected not in (None, layout.header):
        raise ValueError(
            f"{place}: data.header holds for all files, but this one starts with "
            f"{'a header' if detected else 'an example'}, {quote(', '.join(first))}; give every "
            "file a header that names input and target, and leave data.header out"
        )
    return layout.header


def _detect_header(first: Sequence[str], rows: Sequence[Row], layout: Layout) -> bool | None:
    if set(layout.column_names or FIELDS) <= set(normalized(first)):
        return True
    if layout.column_names:
        return False
    if has_usual_names(first):
        return None if words_recur(first, rows) else True
    return False if _resembles_examples(first, rows) else None


def _resembles_examples(first: Sequence[str], rows: Sequence[Row]) -> bool:
    filled, columns = _filled(first), _columns(first, rows)
    if len(filled) > 1 and filled in (["x", "y"], [str(i) for i in range(len(filled))]):
        return False  # pandas numbers the columns that have no names.
    reads_like_names = all(map(_NAME.fullmatch, filled))
    if reads_like_names and (INPUT_NAMES | TARGET_NAMES).intersection(normalized(filled)):
        return False
    alphabets = [(set(field), set("".join(values))) for field, values in columns]
    if all(used <= known and len(known) <= SMALL_ALPHABET for used, known in alphabets):
        return True
    if reads_like_names:
        label_recurs = any(field and field in values for field, values in columns[1:])
        input_shares_a_letter = bool(set.intersection(*alphabets[0]))
        return (label_recurs and input_shares_a_letter) or words_recur(first, rows)
    a_word_recurs = any(_words(values) & set(field.split()) for field, values in columns)
    return a_word_recurs or not all(any(map(str.isalpha, field)) for field in filled)


def words_recur(row: Sequence[str], rows: Sequence[Row]) -> bool:
    """Return whether two or more of a row's fields have only words that their columns also have."""
    recur = (set(field.split()) <= _words(values) for field, values in _columns(row, rows) if field)
    return sum(recur) >= len(FIELDS)


def _columns(row: Sequence[str], rows: Sequence[Row]) -> list[tuple[str, set[str]]]:
    """Return each field of a row, with the values of its column in the rows that differ from it."""
    others = [fields for _, fields in rows if fields != row]
    return [(x.strip(), {y[i].strip() for y in others if i < len(y)}) for i, x in enumerate(row)]


def _words(values: set[str]) -> set[str]:
    return {word for value in values for word in value.split()}


def _filled(row: Sequence[str]) -> list[str]:
    return [field.strip() for field in row if field.strip()]


def _describe_doubt(first: Sequence[str], layout: Layout) -> str:
    fields = _filled(first)
    cause = f"the first row, {quote(', '.join(fields))}, may be a header or an example"
    if layout.columns or (len(fields) <= len(FIELDS) and not all(map(_NAME.fullmatch, fields))):
        return f"{cause}; set data.header to true or false"
    advice = "name its input and its target, as data.columns: [INPUT, TARGET]"
    if len(fields) > len(FIELDS):
        return f"{cause}; {advice}, or in a file without a header number them, as [1, 2]"
    return f"{cause}. If it is a header, {advice}. If it is an example, set data.header: false"
