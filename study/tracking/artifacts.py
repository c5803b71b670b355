"""The files of runs, which MLflow calls artifacts."""

import filecmp
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from study.support.privacy.secrets import one_line
from study.tracking.run import Run
from study.tracking.target import PROXIED, Target


@dataclass
class Artifacts:
    target: Target
    ask_server: bool  # which files a run lacks, at the cost of a request for each run
    refusal: str | None = None  # why files cannot be stored; none is tried while it is set

    def store(self, run: Run, files: list[Path], only_missing: bool = False) -> bool:
        """Store a run's files. Return False if their folder or bucket cannot be written to."""
        if self.refusal:
            return False
        try:
            # MLflow writes a proxied location only through a server, and none need be running.
            if self.target.remote or not run.artifact_uri.startswith(PROXIED):
                self._upload(run, files, only_missing)
            else:
                folder = self.target.artifacts / run.artifact_uri.removeprefix(PROXIED)
                for path in files:
                    if not (only_missing and _is_stored(path, folder / path.name)):
                        _copy(path, folder / path.name)
        except Exception as error:  # Each kind of storage has errors of its own.
            self.refusal = one_line(error)
        return not self.refusal

    def _upload(self, run: Run, files: list[Path], only_missing: bool) -> None:
        if only_missing and not self.ask_server:
            return
        stored = {x.path for x in run.client.list_artifacts(run.id)} if only_missing else ()
        for path in (path for path in files if path.name not in stored):
            if path.is_dir():
                run.client.log_artifacts(run.id, str(path), path.name)
            elif path.exists():
                run.client.log_artifact(run.id, str(path))


def _is_stored(source: Path, copy: Path) -> bool:
    return not source.exists() or (copy.exists() and filecmp.cmp(copy, source))


def _copy(source: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(source, copy, copy_function=_link, ignore=shutil.ignore_patterns(".*"))
    elif source.exists():
        _link(source, copy)
    else:  # such as a table that the study does not have any more
        copy.unlink(missing_ok=True)


def _link(source: str | Path, copy: str | Path) -> None:
    """Make a hard link, which serves as a copy since we replace files and never edit them."""
    Path(copy).unlink(missing_ok=True)
    try:
        os.link(source, copy)
    except OSError:
        shutil.copyfile(source, copy)
