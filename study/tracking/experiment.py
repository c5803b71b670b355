"""One study's MLflow experiment, written by one thread and keyed by trial id.

Every method may be repeated, or cut short at any point: the next call finds what is there.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from study.settings.trials import digest
from study.support.errors import StudyError
from study.support.secrets import one_line
from study.tracking.content import Content
from study.tracking.target import PROXIED, Target, sqlite_uri
from study.tracking.trouble import Trouble

SUMMARY = "summary"
FINGERPRINT = "fingerprint"  # the tag that a run gets last, once all of it is there
UNATTACHED = "artifacts_missing"  # the tag of a run whose files could not be stored
_PAGE = 500


@dataclass
class _Known:
    id: str
    artifact_uri: str
    started: int
    status: str
    params: str  # a digest
    tags: dict[str, str]
    deleted: bool = False

    @classmethod
    def of(cls, run: Run) -> "_Known":
        info, deleted = run.info, run.info.lifecycle_stage != "active"
        params, tags = digest(run.data.params), dict(run.data.tags)
        return cls(
            info.run_id, info.artifact_uri, info.start_time, info.status, params, tags, deleted
        )


def create_database(target: Target) -> None:
    """Made aside and linked into place, as MLflow's migrations survive no race and no kill."""
    if target.database.exists():
        return
    with tempfile.TemporaryDirectory(dir=target.root, prefix=".mlflow") as scratch:
        fresh = Path(scratch, "mlflow.db")
        MlflowClient(sqlite_uri(fresh)).search_experiments(max_results=1)
        try:
            os.link(fresh, target.database)
        except OSError:  # another study was first, or this file system has no links
            if not target.database.exists():
                fresh.replace(target.database)


def check_database(target: Target) -> None:
    """Raises `StudyError` if MLflow cannot read it."""
    try:
        create_database(target)
        MlflowClient(target.uri).search_experiments(max_results=1)
    except Exception as error:  # MLflow's own, or SQLAlchemy's.
        trouble = Trouble.of(error, target)
        raise StudyError(f"MLflow cannot open {target}: {trouble.cause}.{trouble.remedy}") from None


class Experiment:
    def __init__(self, target: Target, name: str) -> None:
        self.target = target
        if not target.remote:
            create_database(target)
        self.client = MlflowClient(target.uri)
        self.id = self._open(target.experiment_name(name))
        self.refusal: str | None = None  # why files cannot be stored; none is tried while it is set
        self.runs: dict[str, _Known] = {}  # by trial id, or SUMMARY
        for run in self._all_runs():
            key = SUMMARY if run.data.tags.get("role") == SUMMARY else run.data.tags.get("trial_id")
            if key is None:
                continue  # someone else's run
            known, rival = _Known.of(run), self.runs.get(key)
            if rival is None or (rival.deleted and not known.deleted):
                self.runs[key] = known
            elif not known.deleted:  # made twice, by a request whose answer was lost
                self._remove(known)

    def _open(self, name: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            location = self.target.artifact_location(digest(name))
            # Without the tag, the UI opens on its pages for language-model traces.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return str(self.client.create_experiment(name, location, tags))
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _all_runs(self) -> Iterator[Run]:
        """The newest first."""
        token = None
        while True:
            page = self.client.search_runs([self.id], "", ViewType.ALL, _PAGE, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def begin(self, key: str, content: Content) -> None:
        self._set_status(self._run(key, content, fingerprint=None), "RUNNING")

    def log_live(self, key: str, step: int, loss: float) -> None:
        if run := self.runs.get(key):
            self.client.log_batch(run.id, [Metric("live_loss", loss, _now(), step)])

    def complete(self, key: str, content: Content, status: str, files: list[Path]) -> None:
        run = self._run(key, content, content.fingerprint if status == "FINISHED" else None)
        tags = content.tags
        if "error" in run.tags and "error" not in tags:
            self._untag(run, "error")
        if status == "FINISHED" and FINGERPRINT not in run.tags:
            lacking = {} if self._attached(run, files) else {UNATTACHED: "true"}
            metrics = [Metric(name, x, run.started, step) for name, x, step in content.metrics]
            self._log(run, tags | lacking | {FINGERPRINT: content.fingerprint}, metrics)
        elif UNATTACHED in run.tags and self._attached(run, files):
            self._untag(run, UNATTACHED)
        self._log(run, tags)
        self._set_status(run, status)

    def summarize(self, content: Content, files: list[Path]) -> None:
        run = self._run(SUMMARY, content, None)
        self._attached(run, files)
        if run.tags.get("counts") != content.fingerprint:
            metrics = [Metric(name, x, _now(), step) for name, x, step in content.metrics]
            self._log(run, {"counts": content.fingerprint}, metrics)
        self._log(run, content.tags)
        self._set_status(run, "FINISHED")

    def abandon(self, key: str) -> None:
        """For a trial that has no result: it is not running, and what it showed is void."""
        if (run := self.runs.get(key)) and not run.deleted:
            self._remove(run) if FINGERPRINT in run.tags else self._set_status(run, "KILLED")

    def retire(self, key: str) -> None:
        """For a trial that has left the study. Its run comes back if the trial does."""
        if not self.runs[key].deleted:
            self._remove(self.runs[key])

    def _run(self, key: str, content: Content, fingerprint: str | None) -> _Known:
        """The run for `key`. MLflow never changes what is logged, so a stale run is replaced."""
        run, params = self.runs.get(key), digest(content.params)
        if run and run.params in (params, digest({})):
            fits = run.tags.get(FINGERPRINT, fingerprint) == fingerprint
        else:
            fits = False
        if run and fits and run.deleted:
            self.client.restore_run(run.id)
            run.deleted = False
        if not (run and fits):
            if run and not run.deleted:
                self._remove(run)
            run = self.runs[key] = _Known.of(self.client.create_run(self.id, tags=content.tags))
        if run.params != params:
            self.client.log_batch(run.id, params=[Param(*item) for item in content.params.items()])
            run.params = params
        return run

    def _log(self, run: _Known, tags: dict[str, str], metrics: list[Metric] | None = None) -> None:
        changed = [RunTag(name, text) for name, text in tags.items() if run.tags.get(name) != text]
        if changed or metrics:
            self.client.log_batch(run.id, metrics or [], tags=changed)
            run.tags |= tags

    def _untag(self, run: _Known, name: str) -> None:
        self.client.delete_tag(run.id, name)
        del run.tags[name]

    def _set_status(self, run: _Known, status: str) -> None:
        if run.status != status:
            if status == "RUNNING":
                self.client.update_run(run.id, status)
            else:
                self.client.set_terminated(run.id, status)
            run.status = status

    def _remove(self, run: _Known) -> None:
        if run.status == "RUNNING":
            self._set_status(run, "KILLED")
        self.client.delete_run(run.id)
        run.deleted = True

    def _attached(self, run: _Known, files: list[Path]) -> bool:
        """A server may name a folder or a bucket for them that this machine cannot write to."""
        if not self.refusal:
            try:
                self._attach(run, files)
            except Exception as error:  # Each kind of storage has errors of its own.
                self.refusal = one_line(error)
        return not self.refusal

    def _attach(self, run: _Known, files: list[Path]) -> None:
        for path in filter(Path.exists, files):
            if self.target.remote or not run.artifact_uri.startswith(PROXIED):
                if path.is_dir():
                    self.client.log_artifacts(run.id, str(path), path.name)
                else:
                    self.client.log_artifact(run.id, str(path))
                continue
            # MLflow writes a proxied location only through a server, and none need be running.
            copy = self.target.artifacts / run.artifact_uri.removeprefix(PROXIED) / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.rmtree(copy, ignore_errors=True)
                shutil.copytree(path, copy, copy_function=_link)
            else:
                _link(path, copy)


def _link(source: str | Path, copy: str | Path) -> None:
    """Our files are replaced and never edited, so a hard link is as safe as a copy."""
    Path(copy).unlink(missing_ok=True)
    try:
        os.link(source, copy)
    except OSError:
        shutil.copyfile(source, copy)


def _now() -> int:
    return int(time.time() * 1000)
