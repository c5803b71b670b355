"""The refusals of a cell that its data set cannot serve."""

from study.settings.datasets.files import TEST, TRAINING, VALIDATION, Attachments, Part
from study.settings.datasets.formats import Example
from study.settings.datasets.splits import (
    Split,
    data_files,
    fits_on_training,
    split_of,
)
from study.settings.dotted import Settings, SettingsConflict
from study.settings.kinds import quote

UNSPACED = "text is split at spaces, so for strings such as 011 set data.tokens: characters"


def check_data_set(cell: Settings, attachments: Attachments) -> None:
    """Raise `SettingsConflict` if a part of the split is empty, not new, or not as asked."""
    name, T = cell["data.file"], cell["data.train_length"]
    files, split = data_files(cell, attachments), split_of(cell, attachments)
    if all(max(file.lengths) <= 1 for file in files.values()):
        advice = f"; {UNSPACED}" if cell["data.tokens"] == "words" else ""
        raise SettingsConflict(f"every input of {name} is one token{advice}", "data.file")
    if not split.training:
        shortest = min(files[TRAINING].lengths)
        cause = f"no input of {name} is up to {T} tokens long; the shortest has {shortest}"
        raise SettingsConflict(cause, "data.train_length", "data.file")
    if (cell["data.train_size"] or 0) > len(split.training):
        cause = f"{name} has only {len(split.training):,} examples to train on at T = {T}"
        raise SettingsConflict(cause, "data.train_size")
    _check_fit(cell, split)
    known = " or ".join(filter(None, (name, cell[VALIDATION.file])))
    _check_agreement("test", TEST, split.seen_test, split.training + split.fit, known)
    if not split.test:
        cause = f"no test example is new: every input of {cell[TEST.file]} is also in {known}"
        advice = "so a learner could pass by remembering. Give a test of other inputs"
        raise SettingsConflict(f"{cause}, {advice}", TEST.file)
    check_test_length(cell, attachments)
    if cell["eval.control"]:
        cause = "a control would train on the very examples of a data set that test it"
        raise SettingsConflict(cause, "eval.control")


def _check_fit(cell: Settings, split: Split) -> None:
    name, T, other = cell["data.file"], cell["data.train_length"], cell[VALIDATION.file]
    _check_agreement("validation file", VALIDATION, split.seen_validation, split.training, name)
    if split.fit:
        return
    if split.seen_validation:
        cause = f"every input of {other} of up to {T} tokens is in training"
        raise SettingsConflict(f"no validation example is new: {cause}", VALIDATION.file)
    if other:
        cause = f"no input of {other} is up to {T} tokens long, and the fit is measured up to T"
        raise SettingsConflict(cause, VALIDATION.file)
    raise SettingsConflict(
        f"{name} has too few different inputs of up to {T} tokens to hold a share of "
        f"{cell['data.held_out']:g} out for the fit; raise data.train_length or data.held_out, "
        "or set that to 0 to measure the fit on the training examples",
        *("data.held_out", "data.train_length", "data.file"),
    )


def _check_agreement(
    what: str, part: Part, seen: list[Example], known: list[Example], source: str
) -> None:
    """Refuse examples that give a known input a target which it never has there."""
    if against := sorted({given for given, _ in set(seen).difference(known)}):
        raise SettingsConflict(
            f"the {what} contradicts training: {len(against):,} of its inputs are in {source} with "
            f"another target, such as {quote(against[0])}. A learner that fits must get them "
            "wrong, so correct or remove those rows",
            part.file,
        )


def check_test_length(cell: Settings, attachments: Attachments) -> None:
    """Raise `SettingsConflict` where the data set has no test that ends at `eval.length`."""
    if "data.file" not in cell:
        return
    name, T, end = cell["data.file"], cell["data.train_length"], cell["eval.length"]
    files = data_files(cell, attachments)
    lengths = files.get(TEST, files[TRAINING]).lengths
    longest = max(1, *lengths)
    if TEST in files:
        if end != longest:
            cause = f"the test is all of {cell[TEST.file]}, whose longest input has {longest}"
            raise SettingsConflict(f"{cause} tokens; leave the test length out", "eval.length")
    elif longest <= T:
        cause = f"no input of {name} is longer than {T} tokens, so nothing is left to test"
        advice = "lower data.train_length, or give a data.test_file"
        raise SettingsConflict(f"{cause}; {advice}", "data.train_length", "data.file")
    elif end <= T and fits_on_training(cell):
        cause = f"every input of up to {T} tokens trains, so a test must be longer"
        raise SettingsConflict(cause, "eval.length")
    elif end > T and end not in lengths:
        nearest = min((n for n in lengths if n > T), key=lambda n: abs(n - end))
        cause = f"no input of {name} has {end} tokens; the nearest length that it has is {nearest}"
        raise SettingsConflict(cause, "eval.length")
