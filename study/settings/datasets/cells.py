"""The settings that a cell takes from its data set, and the cell's split."""

from statistics import median_low

from study.settings.datasets.files import PARTS, TEST, TRAINING, Attachments, Part, file_digests
from study.settings.datasets.splits import DataFile, Split, data_file, split_files
from study.settings.dotted import Settings

SPLIT_KEYS = ("data.train_length", "data.held_out", "data.train_size", "eval.left_out")


def settings_from_files(given: Settings, attachments: Attachments) -> Settings:
    """Return the settings that the files give, and the values that they make the defaults."""
    if not (digests := file_digests(given, attachments)):
        return {}
    found = data_files(digests, attachments)
    training, test = found[TRAINING], found.get(TEST, found[TRAINING])
    shorter = sorted(training.lengths)[:-1] or list(training.lengths)
    return digests | {
        "data.file_symbols": len(set[str]().union(*(x.words for x in found.values()))),
        "data.file_tokens": max(x.most_tokens for x in found.values()),
        "data.file_examples": len(test.examples),
        "usual T": max(1, max(training.lengths) if TEST in found else median_low(shorter)),
        "usual test length": max(1, *test.lengths),
        "usual target tokens": "words" if training.has_words_as_targets else "characters",
    }


def data_files(cell: Settings, attachments: Attachments) -> dict[Part, DataFile]:
    """Return the examples of each file that the cell has."""
    by_digest = {found.digest: found.content for found in attachments.values() if found.content}
    return {x: data_file(by_digest[cell[x.digest]]) for x in PARTS if cell.get(x.digest)}


def split_of(cell: Settings, attachments: Attachments) -> Split:
    T, share, size, left_out = map(cell.get, SPLIT_KEYS)
    files = tuple(map(data_files(cell, attachments).get, PARTS))
    return split_files(files, T, share or 0.0, size, bool(left_out))


def with_left_out_counts(cell: Settings, attachments: Attachments) -> Settings:
    """Return the cell with the numbers of validation and test examples that are not new."""
    split = split_of(cell, attachments)
    seen = {"data.validation_left_out": split.seen_validation, "eval.left_out": split.seen_test}
    return cell | {key: len(examples) for key, examples in seen.items() if key in cell}


def fits_on_training(cell: Settings) -> bool:
    """Return whether the fit is measured on the very examples that train."""
    return bool(cell.get("data.held_out") == 0)
