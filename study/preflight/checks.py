"""Rehearsing, before a study starts, the cells that have outside code or data, or list a class."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from study.preflight.process import PreflightError, PreflightProcess
from study.preflight.trust import trust_user_code
from study.reuse.finished import FinishedTrials
from study.reuse.resume import StartingPoints
from study.settings.datasets.caveats import data_set_warnings
from study.settings.datasets.files import PARTS
from study.settings.dotted import Settings, section
from study.settings.study_file.concealment import restore_folders
from study.settings.study_file.grid import PlannedCell, with_changes
from study.settings.study_file.study import Study
from study.settings.training import is_listing, mixed_recipe_warnings
from study.settings.trials import Trial, controls, digest, has_user_code
from study.settings.user_files import undeclared
from study.settings.user_files.attachments import DIGEST_KEYS
from study.store.folder import Folder
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.placeholders import reveal, shorten_paths
from study.support.privacy.secrets import redact

# Cells that differ in none of these, and in no argument, share a rehearsal.
_DECISIVE = (
    *DIGEST_KEYS,
    *(part.digest for part in PARTS),
    *("data.dim", "data.train_length", "data.vocabulary", "data.split", "teacher.gap_family"),
    *("learner.max_positions", "learner.random_at_test", "eval.length", "train.batch_size"),
    *("train.optimizer", "train.hidden_weight", "train.finish_steps", "train.keep_best"),
)
MAX_NAMED = 3  # undeclared files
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
    files = _UndeclaredFiles(study, finished.folder if finished else None, preflight)
    try:
        study = _with_possible_recipes(files.add_to(study), preflight, finished)
        cells = [settings for cell in study.cells for settings in _with_ends(study, cell)]
        cells, attachments = cells + controls(cells), study.context.attachments
        for warning in data_set_warnings(cells, attachments) + mixed_recipe_warnings(cells):
            display.warn(warning)
        distinct: dict[str, tuple[Trial, bool]] = {}
        starts = StartingPoints(finished, display.warn) if finished else None
        for trial, trains in _due(study, cells, starts, files):
            key = digest(_decisive(trial.settings))
            if key not in distinct or trains > distinct[key][1]:
                distinct[key] = trial.with_attachments(attachments), trains
        if any(trial.user_code for trial, _ in distinct.values()):
            display.say("Rehearsing your code")
        for trial, trains in sorted(distinct.values(), key=lambda due: _first_reference(due[0])):
            files.rehearse(trial, trains, display)
    except PreflightError as error:
        if error.printed:
            lines = ["The last that your code printed:", *redact(error.printed).splitlines()]
            display.errors.print("\n  ".join(lines), soft_wrap=True)
        raise StudyError(f"{study.context.source}: {error}") from None
    study = files.add_to(study)
    _name_undeclared(study, display)
    trust_user_code(study.context.attachments, display.warn)
    return study


class _UndeclaredFiles:
    """The files that each piece of code reads, from the folder's last run and the rehearsals.

    What a trial reads counts for its first reference, which is its learner if that is the user's.
    """

    def __init__(self, study: Study, folder: Folder | None, preflight: PreflightProcess) -> None:
        self._code = {k: a for k, a in study.context.attachments.items() if a.module}
        self._preflight, self._last = preflight, ""
        self._paths: dict[str, set[str]] = defaultdict(set)
        if folder and self._code:
            with suppress(StudyError):  # There was no earlier run.
                self._recall(folder)
        self._recalled = set(self._paths)

    def _recall(self, folder: Folder) -> None:
        for earlier in restore_folders(folder.manifest().attachments).values():
            for name, code in self._code.items() if earlier.reads is not None else ():
                then = undeclared.with_reads(code, earlier.reads or {})
                fields = ("digest", "name", "root", "folder", "local")
                if all(getattr(then, field) == getattr(earlier, field) for field in fields):
                    self._paths[name].update(earlier.reads or ())

    def is_new(self, trial: Trial) -> bool:
        """Return whether no earlier run has shown what the trial's code reads."""
        return bool(name := _first_reference(trial)) and name not in self._recalled

    def rehearse(self, trial: Trial, trains: bool, display: Display) -> None:
        """Rehearse the trial, and note the files that its code reads meanwhile."""
        name = _first_reference(trial)
        # A module is imported only once in a process, so other code may need a new process.
        if name and name != self._last and self._preflight.reads(trial, set()):
            self._preflight.close()
        for warning in self._preflight.rehearse(trial, trains):
            display.warn(warning)
        if name:
            self._last = name
            arguments = reveal([x for key, x in trial.settings.items() if ".args." in key])
            named = (x for code in trial.user_code for x in undeclared.named_files(code, arguments))
            declared = {file.path for file in trial.user_code[0].declared}
            self._paths[name] |= self._preflight.reads(trial, set(named) - declared)

    def add_to(self, study: Study) -> Study:
        """Return the study with the files that are known so far in the digests of its code."""
        reads = {name: undeclared.path_digests(paths) for name, paths in self._paths.items()}
        traced = {name: undeclared.with_reads(self._code[name], reads[name]) for name in reads}
        context = replace(study.context, attachments=study.context.attachments | traced)
        cells = study.cells
        if any(code.digest != study.context.attachments[k].digest for k, code in traced.items()):
            cells = [with_changes(cell, {}, context) for cell in cells]
        return replace(study, context=context, cells=cells)


def _first_reference(trial: Trial) -> str:
    """Return the name of the trial's first piece of the user's code, or "" if it has none."""
    return next(iter(trial.references), "")


def _name_undeclared(study: Study, display: Display) -> None:
    for name, code in study.context.attachments.items():
        reads = undeclared.existing_reads(code.reads or {})
        paths = [shorten_paths(path, Path(code.folder)) for path in reads]
        if len(paths) > MAX_NAMED:
            paths[MAX_NAMED:] = [f"{len(paths) - MAX_NAMED:,} more files"]
        if paths:
            display.say(
                f"{name} also reads {wording.listing(paths)}. An edit there trains again, but only "
                "what the study lists under files goes to a cluster and into the results."
            )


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
        if cell.is_exact_by_default and not all(map(can_finish, _with_ends(study, cell))):
            return with_changes(replace(cell, quick_by_default=True), {}, study.context)
        return cell

    cells = list(map(possible, study.cells))
    if not any(cell.quick_by_default for cell in cells):
        return study
    return replace(study, cells=list({digest(cell.settings): cell for cell in cells}.values()))


def _decisive(cell: Settings) -> object:
    if is_listing(cell):
        return [section(cell, "learner"), cell["data.dim"]]
    return {key: x for key, x in cell.items() if key in _DECISIVE or ".args." in key}


def _due(
    study: Study, cells: list[Settings], starts: StartingPoints | None, files: _UndeclaredFiles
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
    ends = [{k: x} for k, d in (study.search.space if study.search else {}).items() for x in d.ends]
    return [cell.settings, *(with_changes(cell, end, study.context).settings for end in ends)]
