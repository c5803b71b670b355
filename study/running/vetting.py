"""Trying out, before a study starts, the cells that have outside code or data, or list a class."""

from collections.abc import Iterator

from study.running.starts import Starts
from study.running.stock import Stock
from study.running.understudy import Understudy
from study.settings.attachments import DIGEST_KEYS
from study.settings.datasets.cells import warnings_on
from study.settings.dotted import Settings, section
from study.settings.grid import changed_cell
from study.settings.study_file import Study
from study.settings.training import lists
from study.settings.trials import Trial, controls, digest
from study.support.display import Display
from study.support.errors import StudyError
from study.support.secrets import redact

# Cells that differ in none of these, and in no argument, share a rehearsal.
_DECISIVE = (
    *DIGEST_KEYS,
    *("data.dim", "data.train_length", "data.vocabulary", "data.split", "teacher.gap_family"),
    *("learner.max_positions", "learner.random_at_test", "eval.length", "train.batch_size"),
    *("train.optimizer", "train.hidden_weight", "train.finish_steps", "train.keep_best"),
)
_OUTSIDE = ("teacher.digest", "learner.digest", "data.digest", "data.digits")


def vet(study: Study, understudy: Understudy, display: Display, stock: Stock | None = None) -> None:
    """Raises `StudyError`. A cell whose trials are all in `stock` is left out."""
    cells, attachments = _cells(study), study.context.attachments
    for warning in warnings_on(cells, attachments):
        display.warn(warning)
    distinct: dict[str, tuple[Trial, bool]] = {}
    for trial, trains in _due(study, cells, stock, display):
        key = digest(_decisive(trial.settings))
        if key not in distinct or trains > distinct[key][1]:
            distinct[key] = trial.carrying(attachments), trains
    if any(trial.own_code for trial, _ in distinct.values()):
        display.say("Rehearsing your code")
    for trial, trains in distinct.values():
        if isinstance(answer := understudy.rehearse(trial, trains), str):
            if understudy.printed:
                display.quote("The last that your code printed:", redact(understudy.printed))
            raise StudyError(f"{study.context.source}: {answer}")
        for warning in answer:
            display.warn(warning)


def _decisive(cell: Settings) -> object:
    if lists(cell):
        return [section(cell, "learner"), cell["data.dim"]]
    return {key: x for key, x in cell.items() if key in _DECISIVE or ".args." in key}


def _due(
    study: Study, cells: list[Settings], stock: Stock | None, display: Display
) -> Iterator[tuple[Trial, bool]]:
    """The trials that are to run, and whether each trains. A search's are not known in advance."""
    starts = Starts(stock, display.warn) if stock and not study.search else None
    for cell in (cell for cell in cells if lists(cell) or cell.keys() & _OUTSIDE):
        for trial in (Trial(cell, seed) for seed in study.seeds):
            if not (starts and (starts.stock.has(trial.id) or starts.stock.elsewhere(trial.id))):
                yield trial, not (starts and starts.stage(trial).trained)


def _cells(study: Study) -> list[Settings]:
    """With the controls. With a search, each searched setting at its ends too."""
    ends = [{k: x} for k, d in (study.search.space if study.search else {}).items() for x in d.ends]
    searched = [changed_cell(cell, end, study.context) for cell in study.cells for end in ends]
    cells = [cell.settings for cell in study.cells + searched]
    return cells + controls(cells)
