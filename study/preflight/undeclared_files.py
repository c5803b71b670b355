"""Finding the undeclared files that a study's code reads, so that its trials' ids follow them."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from study.preflight.process import PreflightProcess
from study.settings.study_file.concealment import restore_folders
from study.settings.study_file.grid import with_changes
from study.settings.study_file.study import Study
from study.settings.trials import Trial
from study.settings.user_files import undeclared
from study.store.folder import Folder
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError
from study.support.privacy.placeholders import reveal, shorten_paths

MAX_NAMED = 3  # undeclared files


class UndeclaredFiles:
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
        return bool(name := first_reference(trial)) and name not in self._recalled

    def rehearse(self, trial: Trial, trains: bool, display: Display) -> None:
        """Rehearse the trial, and note the files that its code reads meanwhile."""
        name = first_reference(trial)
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


def first_reference(trial: Trial) -> str:
    """Return the name of the trial's first piece of the user's code, or "" if it has none."""
    return next(iter(trial.references), "")


def name_undeclared(study: Study, display: Display) -> None:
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
