"""What a cell takes from its data set: its sizes, its defaults and its split."""

from statistics import median_low

from study.settings.datasets.files import PARTS, TEST, TRAINING, Attachments, content_of, digests
from study.settings.datasets.splits import Contents, DataFile, Split, data_file, split
from study.settings.dotted import Settings

SPLITTING = ("data.train_length", "data.held_out", "data.train_size", "eval.left_out")


def from_files(given: Settings, attachments: Attachments) -> Settings:
    """Return the settings that the files give, and the values that they make the defaults."""
    if not (known := digests(given, attachments)):
        return {}
    files = {part: data_file(x) for part in PARTS if (x := content_of(part, known, attachments))}
    file, test = files[TRAINING], files.get(TEST, files[TRAINING])
    shorter = sorted(file.lengths)[:-1] or list(file.lengths)
    return known | {
        "data.file_symbols": len(set[str]().union(*(x.words for x in files.values()))),
        "data.file_tokens": max(x.most_tokens for x in files.values()),
        "data.file_examples": len(test.examples),
        "usual T": max(1, max(file.lengths) if TEST in files else median_low(shorter)),
        "usual test length": max(1, *test.lengths),
        "usual target tokens": _target_tokens(file),
    }


def _target_tokens(file: DataFile) -> str:
    return "words" if any(len(word) > 1 for word in file.target_words) else "characters"


def contents_of(cell: Settings, attachments: Attachments) -> Contents:
    training, validation, test = (content_of(part, cell, attachments) for part in PARTS)
    assert training
    return Contents(training, validation, test)


def split_of(cell: Settings, attachments: Attachments) -> Split:
    T, share, size, left_out = map(cell.get, SPLITTING)
    return split(contents_of(cell, attachments), T, share or 0.0, size, bool(left_out))


def leaving_out_seen(cell: Settings, attachments: Attachments) -> Settings:
    """Return the cell with the numbers of validation and test examples that are not new."""
    if TRAINING.file not in cell:
        return cell
    parts = split_of(cell, attachments)
    seen = {"data.validation_left_out": parts.seen_validation, "eval.left_out": parts.seen_test}
    return cell | {key: len(examples) for key, examples in seen.items() if key in cell}


def with_overlap(stored: Settings, attachments: Attachments) -> Settings:
    """Return a stored cell with the number of examples that its test counted though not new."""
    if not stored.get(TEST.file):
        return stored
    seen = len(split_of(stored, attachments).seen_test)
    return stored | {"eval.overlap": seen - stored["eval.left_out"]}


def fits_on_training(cell: Settings) -> bool:
    """Return whether the fit is measured on the very examples that train."""
    return bool(cell.get("data.held_out") == 0)
