"""Rehearsing, before a study starts, the cells that have outside code or data, or list a class."""

from collections.abc import Iterator
from dataclasses import replace

from study.preflight.budgets import with_counted_widths
from study.preflight.process import PreflightError, PreflightProcess
from study.preflight.trust import trust_user_code
from study.preflight.undeclared_files import (
    UndeclaredFiles,
    first_reference,
    name_undeclared,
)
from study.reuse.finished import FinishedTrials
from study.reuse.resume import StartingPoints
from study.settings.datasets.caveats import data_set_warnings
from study.settings.datasets.files import PARTS
from study.settings.dotted import Settings, section
from study.settings.sections.train import (
    MAX_FINISHED,
    is_listing,
    mixed_recipe_warnings,
    tolerance_warnings,
)
from study.settings.study_file.grid import PlannedCell, with_changes
from study.settings.study_file.study import Study
from study.settings.trials import Trial, controls, digest, has_user_code
from study.settings.user_files.attachments import DIGEST_KEYS
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.secrets import redact

# Cells that differ in none of these, and in no argument, share a rehearsal.
_DECISIVE = (
    *DIGEST_KEYS,
    *(part.digest for part in PARTS),
    *("data.dim", "data.train_length", "data.vocabulary", "data.split", "teacher.gap_family"),
    *("learner.max_positions", "learner.random_at_test", "eval.length", "train.batch_size"),
    *("train.optimizer", "train.hidden_weight", "train.finish_steps", "train.keep_best"),
    *("train.curriculum", "train.fit_tolerance", "eval.snapshots"),
)
# A cell with any of these settings has code or data from outside the project.
_OUTSIDE = ("teacher.digest", "learner.digest", "data.digest", "data.digits")


def check_study(
    study: Study,
    preflight: PreflightProcess,
    display: Display,
    finished: FinishedTrials | None = None,
) -> Study:
    """Return the study with the recipes and ids that the user's code gives, or raise `StudyError`.

    A cell whose trials have all finished is not rehearsed, once it is known what its code reads.
    """
    files = UndeclaredFiles(study, finished.folder if finished else None, preflight)
    try:
        study = with_counted_widths(files.add_to(study), preflight)
        study = _with_possible_recipes(study, preflight, finished)
        cells = [settings for cell in study.cells for settings in _with_ends(study, cell)]
        cells, attachments = cells + controls(cells), study.context.attachments
        on_training = mixed_recipe_warnings(cells) + tolerance_warnings(cells)
        for warning in data_set_warnings(cells, attachments) + on_training:
            display.warn(warning)
        distinct: dict[str, tuple[Trial, bool]] = {}
        starts = StartingPoints(finished, display.warn) if finished else None
        for trial, trains in _due(study, cells, starts, files):
            key = digest(_decisive(trial.settings))
            if key not in distinct or trains > distinct[key][1]:
                distinct[key] = trial.with_attachments(attachments), trains
        if any(trial.user_code for trial, _ in distinct.values()):
            display.say("Rehearsing your code")
        for trial, trains in sorted(distinct.values(), key=lambda due: first_reference(due[0])):
            files.rehearse(trial, trains, display)
    except PreflightError as error:
        if error.printed:
            lines = ["The last that your code printed:", *redact(error.printed).splitlines()]
            display.errors.print("\n  ".join(lines), soft_wrap=True)
        raise StudyError(f"{study.context.source}: {error}") from None
    study = files.add_to(study)
    name_undeclared(study, display)
    trust_user_code(study.context.attachments, display.warn)
    return study


def _with_possible_recipes(
    study: Study, preflight: PreflightProcess, finished: FinishedTrials | None
) -> Study:
    """Turn to "quick" the cells whose default is "exact", but whose user code it cannot serve.

    Only running that code shows its number of parameters, and whether it works in float64.
    """
    known: dict[str, bool] = {}

    def can_finish(cell: Settings) -> bool:
        trial = Trial(cell, study.seeds[0])
        if not has_user_code(cell) or not cell.get("train.finish_steps"):
            return True
        if finished and finished.has(trial.id):
            return True
        if (key := digest([_decisive(cell), section(cell, "learner")])) not in known:
            known[key] = preflight.can_finish(trial.with_attachments(study.context.attachments))
        return known[key]

    def possible(cell: PlannedCell) -> PlannedCell:
        asked = cell.given.get("eval.worst_fit")
        if not (cell.is_exact_by_default or asked) or all(map(can_finish, _with_ends(study, cell))):
            return cell
        if asked:
            raise StudyError(
                f"{study.context.source}: eval.worst_fit: the search needs an exact fit, and for "
                f"that your code must run in float64, with at most {MAX_FINISHED:,} parameters "
                "and no penalty()"
            )
        return with_changes(replace(cell, quick_by_default=True), {}, study.context)

    cells = list(map(possible, study.cells))
    if not any(cell.quick_by_default for cell in cells):
        return study
    return replace(study, cells=list({digest(cell.settings): cell for cell in cells}.values()))


def _decisive(cell: Settings) -> object:
    if is_listing(cell):
        return [section(cell, "learner"), cell["data.dim"]]
    around_mixer = section(cell, "learner") if "learner.mixer" in cell else {}
    return around_mixer | {key: x for key, x in cell.items() if key in _DECISIVE or ".args." in key}


def _due(
    study: Study, cells: list[Settings], starts: StartingPoints | None, files: UndeclaredFiles
) -> Iterator[tuple[Trial, bool]]:
    """Yield the trials that may have to run, and whether each trains."""
    for cell in (cell for cell in cells if is_listing(cell) or cell.keys() & _OUTSIDE):
        for trial in (Trial(cell, seed) for seed in study.seeds):
            # A search's trials are not known in advance.
            if not starts or study.search or files.is_new(trial):
                yield trial, True
            elif not (starts.finished.has(trial.id) or starts.finished.elsewhere(trial.id)):
                yield trial, not starts.stage(trial).trained


def _with_ends(study: Study, cell: PlannedCell) -> list[Settings]:
    """Return the cell and, with a search, the cell with each searched setting at its ends."""
    return [cell.settings, *study.search_ends(cell)]
