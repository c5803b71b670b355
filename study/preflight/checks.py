"""Trying out, before a study starts, the cells that have outside code or data, or list a class."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from study.preflight.process import PreflightProcess
from study.preflight.trust import note_as_own
from study.preflight.undeclared_files import Tracing, reference_of
from study.reuse.finished import FinishedTrials
from study.reuse.resume import StartingPoints
from study.settings.datasets.caveats import warnings_on
from study.settings.datasets.files import PARTS
from study.settings.dotted import Settings, section
from study.settings.study_file.grid import GridPoint, changed_cell
from study.settings.study_file.study import Study
from study.settings.training import lists, on_mixed_recipes
from study.settings.trials import Trial, controls, digest, has_own_code
from study.settings.user_files.attachments import DIGEST_KEYS
from study.settings.user_files.undeclared import present
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError
from study.support.placeholders import shortened
from study.support.secrets import redact

# Cells that differ in none of these, and in no argument, share a rehearsal.
_DECISIVE = (
    *DIGEST_KEYS,
    *(part.digest for part in PARTS),
    *("data.dim", "data.train_length", "data.vocabulary", "data.split", "teacher.gap_family"),
    *("learner.max_positions", "learner.random_at_test", "eval.length", "train.batch_size"),
    *("train.optimizer", "train.hidden_weight", "train.finish_steps", "train.keep_best"),
)
MAX_NAMED = 3  # undeclared files
_OUTSIDE = ("teacher.digest", "learner.digest", "data.digest", "data.digits")


def check_study(
    study: Study,
    preflight: PreflightProcess,
    display: Display,
    finished_trials: FinishedTrials | None = None,
) -> Study:
    """Return the study with the recipes and ids that the user's code gives, or raise `StudyError`.

    A cell whose trials have all finished is not tried out, once it is known what its code reads.
    """
    tracing = Tracing(study, finished_trials.folder if finished_trials else None, preflight)
    study = _with_possible_recipes(tracing.applied(study), preflight, display, finished_trials)
    cells, attachments = _cells(study), study.context.attachments
    for warning in warnings_on(cells, attachments) + on_mixed_recipes(cells):
        display.warn(warning)
    distinct: dict[str, tuple[Trial, bool]] = {}
    for trial, trains in _due(study, cells, finished_trials, tracing, display):
        key = digest(_decisive(trial.settings))
        if key not in distinct or trains > distinct[key][1]:
            distinct[key] = trial.carrying(attachments), trains
    if any(trial.own_code for trial, _ in distinct.values()):
        display.say("Rehearsing your code")
    for trial, trains in sorted(distinct.values(), key=lambda due: reference_of(due[0])):
        tracing.before_rehearsal(trial)
        if isinstance(answer := preflight.rehearse(trial, trains), str):
            raise _refusal(answer, study, preflight, display)
        tracing.after_rehearsal(trial)
        for warning in answer:
            display.warn(warning)
    study = tracing.applied(study)
    _name_undeclared(study, display)
    note_as_own(study.context.attachments, display.warn)
    return study


def _name_undeclared(study: Study, display: Display) -> None:
    for name, code in study.context.attachments.items():
        if paths := [shortened(path, Path(code.folder)) for path in present(code.reads or {})]:
            if len(paths) > MAX_NAMED:
                paths[MAX_NAMED:] = [f"{len(paths) - MAX_NAMED:,} more files"]
            display.say(
                f"{name} also reads {wording.listing(paths)}. An edit there trains again, but only "
                "what the study lists under files goes to a cluster and into the results."
            )


def _refusal(cause: str, study: Study, preflight: PreflightProcess, display: Display) -> StudyError:
    if preflight.printed:
        display.quote("The last that your code printed:", redact(preflight.printed))
    return StudyError(f"{study.context.source}: {cause}")


def _with_possible_recipes(
    study: Study,
    preflight: PreflightProcess,
    display: Display,
    finished_trials: FinishedTrials | None,
) -> Study:
    """Turn to "quick" the cells whose default is "exact", but whose own code it cannot serve.

    Only running that code shows its number of parameters, and whether it works in float64.
    """
    known: dict[str, bool] = {}

    def can_finish(cell: Settings) -> bool:
        trial = Trial(cell, study.seeds[0])
        if not has_own_code(cell) or not cell.get("train.finish_steps"):
            return True
        if finished_trials and finished_trials.has(trial.id):
            return True
        if (key := digest([_decisive(cell), section(cell, "learner")])) not in known:
            answer = preflight.can_finish(trial.carrying(study.context.attachments))
            if isinstance(answer, str):
                raise _refusal(answer, study, preflight, display)
            known[key] = answer
        return known[key]

    def possible(cell: GridPoint) -> GridPoint:
        if cell.is_exact_by_default and not all(map(can_finish, _with_ends(study, cell))):
            return changed_cell(replace(cell, descends=True), {}, study.context)
        return cell

    cells = list(map(possible, study.cells))
    if not any(cell.descends for cell in cells):
        return study
    return replace(study, cells=list({digest(cell.settings): cell for cell in cells}.values()))


def _decisive(cell: Settings) -> object:
    if lists(cell):
        return [section(cell, "learner"), cell["data.dim"]]
    return {key: x for key, x in cell.items() if key in _DECISIVE or ".args." in key}


def _due(
    study: Study,
    cells: list[Settings],
    finished_trials: FinishedTrials | None,
    tracing: Tracing,
    display: Display,
) -> Iterator[tuple[Trial, bool]]:
    """The trials that are to run, and whether each trains. A search's are not known in advance."""
    starts = (
        StartingPoints(finished_trials, display.warn)
        if finished_trials and not study.search
        else None
    )
    for cell in (cell for cell in cells if lists(cell) or cell.keys() & _OUTSIDE):
        for trial in (Trial(cell, seed) for seed in study.seeds):
            if not starts or tracing.is_new(trial):
                yield trial, True
            elif not (
                starts.finished_trials.has(trial.id) or starts.finished_trials.elsewhere(trial.id)
            ):
                yield trial, not starts.stage(trial).trained


def _with_ends(study: Study, cell: GridPoint) -> list[Settings]:
    """Return the cell and, with a search, the cell with each searched setting at its ends."""
    ends = [{k: x} for k, d in (study.search.space if study.search else {}).items() for x in d.ends]
    return [cell.settings, *(changed_cell(cell, end, study.context).settings for end in ends)]


def _cells(study: Study) -> list[Settings]:
    cells = [settings for cell in study.cells for settings in _with_ends(study, cell)]
    return cells + controls(cells)
