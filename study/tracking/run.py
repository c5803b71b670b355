"""The writing of one MLflow run: its tags, its metrics, and its files, which are its artifacts.

A user may edit a run at any time, so its tags are read again before a name or a note is written.
"""

import filecmp
import math
import os
import shutil
import time
from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from mlflow import MlflowClient, entities

from study.settings.schema import SETTINGS
from study.settings.trials import digest
from study.support.privacy.secrets import one_line
from study.tracking.annotations import FINGERPRINT, Tags
from study.tracking.content import Point, RunContent, is_our_metric
from study.tracking.target import PROXIED, Target

RUNNING, FINISHED, FAILED, KILLED = "RUNNING", "FINISHED", "FAILED", "KILLED"


@dataclass
class Run:
    """A run as it was last read or written. Only what differs from that is sent to MLflow."""

    client: MlflowClient
    id: str
    artifact_uri: str
    started: int
    status: str
    deleted: bool
    tags: Tags
    params_digest: str | None = None  # None if its parameters were not read

    @classmethod
    def from_mlflow(cls, client: MlflowClient, run: entities.Run) -> Self:
        info, data = run.info, run.data
        state = info.start_time, info.status, info.lifecycle_stage != "active"
        return cls(client, info.run_id, info.artifact_uri, *state, data.tags, digest(data.params))

    def read_tags(self) -> Tags:
        self.tags = self.client.get_run(self.id).data.tags
        return self.tags

    def changed_tags(self, change: Callable[[Tags], Tags]) -> Tags:
        """Return what `change` makes of the tags, which are read again if it changes any."""
        return {} if change(self.tags).items() <= self.tags.items() else change(self.read_tags())

    def log(self, tags: Tags, points: Iterable[Point] = (), timestamp: int | None = None) -> None:
        changed = [entities.RunTag(*tag) for tag in tags.items() if tag not in self.tags.items()]
        metrics = [entities.Metric(name, x, timestamp or now(), step) for name, x, step in points]
        if changed or metrics:
            self.client.log_batch(self.id, metrics, tags=changed)
            self.tags |= tags

    def log_params(self, params: dict[str, str]) -> None:
        if params and self.params_digest != digest(params):
            self.client.log_batch(self.id, params=[entities.Param(*x) for x in params.items()])
            self.params_digest = digest(params)

    def delete_tag(self, name: str) -> None:
        if name in self.tags:
            self.client.delete_tag(self.id, name)
            del self.tags[name]

    def set_status(self, status: str) -> None:
        if self.status != status:
            send = self.client.update_run if status == RUNNING else self.client.set_terminated
            send(self.id, status)
            self.status = status

    def unhide(self) -> None:
        if self.deleted:
            self.client.restore_run(self.id)
            self.deleted = False

    def hide(self, mark: Callable[[Tags], Tags]) -> None:
        """Delete the run, with the tags that `mark` gives to say why."""
        if self.deleted and mark(self.tags).items() <= self.tags.items():
            return
        self.unhide()  # MLflow refuses to tag a run that is deleted.
        self.log(self.changed_tags(mark))
        if self.status == RUNNING:
            self.set_status(KILLED)
        self.client.delete_run(self.id)
        self.deleted = True

    def metrics_already_logged(self, content: RunContent, finished: bool) -> Set[str] | None:
        """Return the metrics that need not be logged again, or None if anything logged is wrong."""
        was = self.tags.get(FINGERPRINT)
        if was and not finished:
            return None
        same_params = self.params_digest in (digest(content.params), digest({}))
        if was == content.fingerprint or (not was and same_params):
            return set()
        data = self.client.get_run(self.id).data
        if any(content.params.get(k) != x for k, x in data.params.items() if k in SETTINGS):
            return None
        if not was:
            return set()
        series = content.series
        if any(map(is_our_metric, data.metrics.keys() - series.keys())):
            return None
        shared = ((name, x, series[name]) for name, x in data.metrics.items() if name in series)
        return set(data.metrics) if all(self._has_values(*metric) for metric in shared) else None

    def _has_values(self, name: str, last: float, wanted: dict[int, float]) -> bool:
        """Return whether a metric has these values by step, but for differences in rounding."""
        logged = {0: last}
        if wanted.keys() != {0}:
            logged = {m.step: m.value for m in self.client.get_metric_history(self.id, name)}
        return logged.keys() == wanted.keys() and all(
            math.isclose(x, wanted[step], rel_tol=1e-9) for step, x in logged.items()
        )


def now() -> int:
    """Return the time as MLflow counts it, in milliseconds."""
    return int(time.time() * 1000)


@dataclass
class Artifacts:
    target: Target
    ask_server: bool  # which files a run lacks, at the cost of a request for each run
    refusal: str | None = None  # why files cannot be stored; none is tried while it is set

    @cached_property
    def _root(self) -> str:
        return str(self.target.artifacts)  # Text is quicker than a Path.

    def _folder(self, run: Run) -> str | None:
        """Return the folder of a run's files, or None unless we write them ourselves."""
        # MLflow writes a proxied location only through a server, and none need be running.
        if self.target.remote or not run.artifact_uri.startswith(PROXIED):
            return None
        return os.path.join(self._root, run.artifact_uri.removeprefix(PROXIED))

    def runs_with_folders(self) -> set[str]:
        """Return the ids of the runs that have a folder in the results folder."""
        found = set[str]()
        for experiment in self.target.artifacts.glob("*"):
            with suppress(OSError):
                found.update(os.listdir(experiment))
        return found

    def are_linked(self, run: Run, files: list[str]) -> bool:
        """Return whether the run's copies of the files are hard links to them."""
        if folder := self._folder(run):
            with suppress(OSError):
                return all(os.path.samefile(x, f"{folder}/{os.path.basename(x)}") for x in files)
        return False

    def store(self, run: Run, files: list[str], only_missing: bool = False) -> bool:
        """Store a run's files. Return False if their folder or bucket cannot be written to."""
        if self.refusal:
            return False
        try:
            if (folder := self._folder(run)) is None:
                self._upload(run, list(map(Path, files)), only_missing)
            else:
                for path in files:
                    copy = f"{folder}/{os.path.basename(path)}"
                    if not (only_missing and _is_stored(path, copy)):
                        _copy(Path(path), Path(copy))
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


def link_stamp(files: list[str]) -> bytes | None:
    """Return bytes that change when a file is replaced or loses a hard link, or None if gone."""
    with suppress(OSError):
        return repr([(x.st_ino, x.st_nlink, x.st_ctime_ns) for x in map(os.stat, files)]).encode()
    return None


def _is_stored(source: str, copy: str) -> bool:
    try:
        return filecmp.cmp(copy, source)
    except (FileNotFoundError, NotADirectoryError):
        return not os.path.exists(source)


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
