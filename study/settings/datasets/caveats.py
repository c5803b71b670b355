"""What a run and its report tell the reader of a data set and its split."""

from collections import Counter
from collections.abc import Iterable, Iterator

from study.settings.datasets.cells import SPLITTING, contents_of, fits_on_training, split_of
from study.settings.datasets.checks import UNSPACED
from study.settings.datasets.files import PARTS, Attachments
from study.settings.datasets.splits import Split, answer_tokens, data_file, length, tokens_in
from study.settings.dotted import Settings
from study.settings.kinds import shown

FEW = 100  # examples, on which a tolerance of 0.01 cannot be judged


def warnings_on(cells: Iterable[Settings], attachments: Attachments) -> list[str]:
    """Return what a reader of the results must know of the data sets."""
    keys = (*(key for part in PARTS for key in part), "eval.length", *SPLITTING)
    distinct = {tuple(map(cell.get, keys)): cell for cell in cells if "data.file" in cell}
    found: list[str] = []
    for cell in distinct.values():
        parts = split_of(cell, attachments)
        found += [*_on_overlap(cell, parts), *_on_test(cell, parts)]
        found += _on_fit(cell, parts, contents_of(cell, attachments).validation)
    return list(dict.fromkeys(found))


def _on_overlap(cell: Settings, parts: Split) -> Iterator[str]:
    if not (seen := len(parts.seen_test)):
        return
    name, left_out = cell["data.test_file"], cell["eval.left_out"]
    where = "training" if fits_on_training(cell) else "training or in the examples of the fit"
    counted = f"{seen:,} of the {len(parts.test) + left_out:,} test examples of {name}"
    if left_out:
        yield f"{counted} are left out of the test, as their input is also in {where}."
    else:
        yield (
            f"{counted} have an input that is also in {where}, and the stored test counted them, "
            "so its scores do not measure generalization. Run the study again, which leaves them "
            "out."
        )


def _on_test(cell: Settings, parts: Split) -> Iterator[str]:
    name, T, end = cell["data.file"], cell["data.train_length"], cell["eval.length"]
    tested = cell["data.test_file"] or name
    unseen = [e for e in parts.test if parts.given_test or T < length(e) <= end]
    if new := sorted(tokens_in(unseen) - tokens_in(parts.training)):
        yield (
            f"At T = {T}, the test examples of {tested} have tokens that no training example has "
            f"({len(new):,}: {shown(' '.join(new))})."
        )
    if unanswered := sorted(answer_tokens(unseen) - answer_tokens(parts.training) - set(new)):
        yield (
            f"At T = {T}, the test targets of {tested} have tokens that no training target has "
            f"({len(unanswered):,}: {shown(' '.join(unanswered))})."
        )
    if end == 1 and cell["data.tokens"] == "words":
        yield f"Every input of {tested} is one token; {UNSPACED}."
    targets = Counter(given for given, _ in set(parts.training + parts.fit + parts.test))
    if unclear := sorted(given for given, count in targets.items() if count > 1):
        files = " and ".join(dict.fromkeys(filter(None, (cell[part.file] for part in PARTS))))
        yield (
            f"The examples of {files} give some inputs more than one target ({len(unclear):,}, "
            f"such as {shown(unclear[0])}), so no learner can get all of them right."
        )
    if len({wanted for _, wanted in unseen}) == 1:
        yield f"All test examples of {tested} have one target, so the test shows nothing."
    judged = len(unseen) if parts.given_test else sum(length(e) == end for e in parts.test)
    if judged < FEW:
        yield f"The extrapolation error rests on few examples of {tested}: {judged}."


def _on_fit(cell: Settings, parts: Split, validation: str | None) -> Iterator[str]:
    name, T = cell["data.validation_file"] or cell["data.file"], cell["data.train_length"]
    if validation:
        total, seen = len(data_file(validation).examples), len(parts.seen_validation)
        left_out = f"of the {total:,} validation examples of {name} are left out of the fit"
        if seen:
            yield f"{seen:,} {left_out}, as their input is also in training."
        if longer := total - seen - len(parts.fit):
            yield f"{longer:,} {left_out}, as their input is longer than T = {T}."
    if len(parts.fit) < FEW:
        yield f"At T = {T}, the fit rests on few examples of {name}: {len(parts.fit)}."
    if fits_on_training(cell):
        yield (
            "The fit is measured on the training examples themselves, so a learner that only "
            "remembers them fits too. To measure it on others, set data.validation_file or "
            "data.held_out."
        )
