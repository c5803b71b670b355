"""The warnings that a run and its report give about a data set and its split."""

from collections import Counter
from collections.abc import Iterable, Iterator

from study.settings.datasets.checks import UNSPACED
from study.settings.datasets.files import PARTS, VALIDATION, Attachments
from study.settings.datasets.splits import (
    SPLIT_KEYS,
    DataFile,
    Split,
    data_files,
    fits_on_training,
    length,
    split_of,
    target_tokens,
    tokens_in,
)
from study.settings.dotted import Settings
from study.settings.kinds import quote

FEW = 100  # examples, on which a tolerance of 0.01 cannot be judged


def data_set_warnings(cells: Iterable[Settings], attachments: Attachments) -> list[str]:
    """Return what a reader of the results must know of the data sets."""
    keys = (*(key for part in PARTS for key in part), "eval.length", *SPLIT_KEYS)
    distinct = {tuple(map(cell.get, keys)): cell for cell in cells if "data.file" in cell}
    found: list[str] = []
    for cell in distinct.values():
        split = split_of(cell, attachments)
        found += [*_overlap_warnings(cell, split), *_test_warnings(cell, split)]
        found += _fit_warnings(cell, split, data_files(cell, attachments).get(VALIDATION))
    return list(dict.fromkeys(found))


def _overlap_warnings(cell: Settings, split: Split) -> Iterator[str]:
    if not (seen := len(split.seen_test)):
        return
    name, left_out = cell["data.test_file"], cell["eval.left_out"]
    where = "training" if fits_on_training(cell) else "training or in the examples of the fit"
    counted = f"{seen:,} of the {len(split.test) + left_out:,} test examples of {name}"
    if left_out:
        yield f"{counted} are left out of the test, as their input is also in {where}."
    else:
        yield (
            f"{counted} have an input that is also in {where}, and the stored test counted them, "
            "so its scores do not measure generalization. Run the study again, which leaves them "
            "out."
        )


def _test_warnings(cell: Settings, split: Split) -> Iterator[str]:
    name, T, end = cell["data.file"], cell["data.train_length"], cell["eval.length"]
    tested = cell["data.test_file"] or name
    unseen = [e for e in split.test if split.given_test or T < length(e) <= end]
    new = tokens_in(unseen) - tokens_in(split.training)
    new_as_targets = target_tokens(unseen) - target_tokens(split.training) - new
    for kind, tokens in (("example", new), ("target", new_as_targets)):
        if tokens:
            yield (
                f"At T = {T}, the test {kind}s of {tested} have tokens that no training {kind} has "
                f"({len(tokens):,}: {quote(' '.join(sorted(tokens)))})."
            )
    if end == 1 and cell["data.tokens"] == "words":
        yield f"Every input of {tested} is one token; {UNSPACED}."
    targets = Counter(given for given, _ in set(split.training + split.fit + split.test))
    if unclear := sorted(given for given, count in targets.items() if count > 1):
        files = " and ".join(dict.fromkeys(filter(None, (cell[part.file] for part in PARTS))))
        yield (
            f"The examples of {files} give some inputs more than one target ({len(unclear):,}, "
            f"such as {quote(unclear[0])}), so no learner can get all of them right."
        )
    if len({wanted for _, wanted in unseen}) == 1:
        yield f"All test examples of {tested} have one target, so the test shows nothing."
    judged = len(unseen) if split.given_test else sum(length(e) == end for e in split.test)
    if judged < FEW:
        yield f"The extrapolation error rests on few examples of {tested}: {judged}."


def _fit_warnings(cell: Settings, split: Split, validation: DataFile | None) -> Iterator[str]:
    name, T = cell["data.validation_file"] or cell["data.file"], cell["data.train_length"]
    if validation:
        total, seen = len(validation.examples), len(split.seen_validation)
        left_out = f"of the {total:,} validation examples of {name} are left out of the fit"
        if seen:
            yield f"{seen:,} {left_out}, as their input is also in training."
        if longer := total - seen - len(split.fit):
            yield f"{longer:,} {left_out}, as their input is longer than T = {T}."
    if len(split.fit) < FEW:
        yield f"At T = {T}, the fit rests on few examples of {name}: {len(split.fit)}."
    if fits_on_training(cell):
        yield (
            "The fit is measured on the training examples themselves, so a learner that only "
            "remembers them fits too. To measure it on others, set data.validation_file or "
            "data.held_out."
        )
