"""One study's MLflow experiment, written by one thread and keyed by trial id.

Every method may be repeated, or cut short at any point: the next call finds what is there.
A user may edit a run at any time, so its tags are read again before a name or a note is written.
"""

import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from study.settings.schema import SETTINGS
from study.settings.trials import digest
from study.support.errors import StudyError
from study.support.scratch import scratch_folder
from study.tracking.annotations import (
    FINGERPRINT,
    JUDGEMENTS,
    REPLACED_BY,
    UNATTACHED,
    Tags,
    as_current,
    as_removed,
    as_replaced,
    inherited,
    merged,
    respecting,
)
from study.tracking.artifacts import Artifacts
from study.tracking.content import Content, is_ours, live_metrics
from study.tracking.database import Database, Listed
from study.tracking.sync_errors import Trouble
from study.tracking.target import PROXIED, Target, sqlite_uri

SUMMARY = "summary"
_STUDY = "study_digest"  # the tag of an experiment that holds a digest of its study's name
_SYNCED = "synced"  # its tag for `Experiment.synced`
_PAGE = 500  # runs that are read or added at once


@dataclass
class _Known:
    id: str
    artifact_uri: str
    started: int
    status: str
    tags: dict[str, str]
    deleted: bool
    params: str | None = None  # a digest, if they were read

    @classmethod
    def listed(cls, run: Listed) -> "_Known":
        return cls(
            run.id, run.artifact_uri, run.started, run.status, run.tags, run.stage != "active"
        )

    @classmethod
    def of(cls, run: Run) -> "_Known":
        info, deleted = run.info, run.info.lifecycle_stage != "active"
        params, tags = digest(run.data.params), dict(run.data.tags)
        return cls(
            info.run_id, info.artifact_uri, info.start_time, info.status, tags, deleted, params
        )


def create_database(target: Target) -> None:
    """Made aside and linked into place, as MLflow's migrations survive no race and no kill."""
    if target.database.exists():
        return
    with scratch_folder(target.root) as scratch:
        fresh = scratch / "mlflow.db"
        # The client would store the current folder, as the place of the default experiment's files.
        SqlAlchemyStore(sqlite_uri(fresh), PROXIED).search_experiments(max_results=1)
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
        self._database = None if target.remote else Database.if_familiar(target.database)
        self.id = self._open(target.experiment_name(name))
        self.artifacts = Artifacts(target, self.client)
        self._runs: dict[str, _Known] | None = None

    @property
    def synced(self) -> str:
        """What the runs were last made to mirror, unless they may have changed since."""
        return str(self.client.get_experiment(self.id).tags.get(_SYNCED, ""))

    @synced.setter
    def synced(self, source: str) -> None:
        self.client.set_experiment_tag(self.id, _SYNCED, source)

    @property
    def runs(self) -> dict[str, _Known]:
        """By trial id, or SUMMARY. Every change starts here, so asking for them voids `synced`."""
        if self._runs is None:
            self.synced, runs = "no", dict[str, _Known]()
            # A trial has several runs if one was replaced, or if the answer to a request was lost.
            for known in sorted(self._all_runs(), key=lambda x: (REPLACED_BY in x.tags, x.deleted)):
                key = SUMMARY if known.tags.get("role") == SUMMARY else known.tags.get("trial_id")
                if key is None:
                    continue  # someone else's run
                if key in runs:
                    self._replace(known, runs[key])
                elif REPLACED_BY not in known.tags:
                    runs[key] = known
            self._runs = runs
        return self._runs

    def abandon_running(self) -> None:
        """If the runs were never asked for, we started none."""
        for key, run in (self._runs or {}).items():
            if run.status == "RUNNING":
                self.abandon(key)

    def _open(self, name: str) -> str:
        """It is found by a tag, so that the user may rename it."""
        mark = digest(name)
        marked = self.client.search_experiments(
            ViewType.ALL, filter_string=f"tags.{_STUDY} = '{mark}'"
        )
        found = marked[0] if marked else self._unmarked(name, mark)
        if found and found.tags.get(_STUDY, mark) != mark:  # Another study's was given this name.
            found, name = None, f"{name} ({mark[:6]})"
        if found is None:
            return self._create(name, mark)
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        if not marked:
            self.client.set_experiment_tag(found.experiment_id, _STUDY, mark)
        return str(found.experiment_id)

    def _create(self, name: str, mark: str) -> str:
        """Create the experiment, with an id that its study's name decides if we may choose one.

        Links hold that id, so they then lead to the same runs in a database that was rebuilt.
        """
        # Without the first tag, the UI opens on its pages for language-model traces.
        tags = {"mlflow.experimentKind": "custom_model_development", _STUDY: mark}
        number, location = int(mark[:7], 16), self.target.artifact_location(mark)
        if self._database and self._database.add_experiment(number, name, location, tags):
            return str(number)
        return str(self.client.create_experiment(name, location, tags))

    def _unmarked(self, name: str, mark: str) -> Any:
        """One from before that tag. If it was renamed, its artifacts' place may still tell."""
        found = self.client.get_experiment_by_name(name)
        if found or not self.target.artifact_location(mark):
            return found
        every = self.client.search_experiments(ViewType.ALL)
        return next((x for x in every if x.artifact_location.endswith(f"/{mark}")), None)

    def _all_runs(self) -> Iterator[_Known]:
        """The newest first."""
        if self._database:
            yield from map(_Known.listed, self._database.runs(self.id))
            return
        token = None
        while True:
            page = self.client.search_runs([self.id], "", ViewType.ALL, _PAGE, page_token=token)
            yield from map(_Known.of, page)
            if not (token := page.token):
                return

    def begin(self, key: str, content: Content) -> None:
        run, _ = self._run(key, content, finished=False)
        self._set_status(run, "RUNNING")

    def log_live(self, key: str, step: int, loss: float) -> None:
        if run := self.runs.get(key):
            self._log(
                run, {}, [Metric(name, x, _now(), step) for name, x, _ in live_metrics(step, loss)]
            )

    def complete(
        self, key: str, content: Content, status: str, files: list[Path], thorough: bool = False
    ) -> None:
        """If `thorough`, it asks even a server whether the run still has its files."""
        finished = status == "FINISHED"
        run, logged = self._run(key, content, finished)
        tags: Tags = {}
        for name in JUDGEMENTS:
            if name in run.tags and name not in content.tags:
                self._untag(run, name)
        if finished:
            if FINGERPRINT in run.tags and UNATTACHED not in run.tags:
                self.artifacts.restore(run.id, run.artifact_uri, files, thorough)
            elif not self.artifacts.store(run.id, run.artifact_uri, files):
                tags[UNATTACHED] = "true"
            elif UNATTACHED in run.tags:
                self._untag(run, UNATTACHED)
        metrics = []
        if finished and run.tags.get(FINGERPRINT) != content.fingerprint:
            lacking = (point for point in content.metrics if point[0] not in logged)
            metrics = [Metric(name, x, run.started, step) for name, x, step in lacking]
            tags[FINGERPRINT] = content.fingerprint
        self._log(run, self._tags_for(run, content) | tags, metrics)
        self._set_status(run, status)

    def add(self, new: Iterable[tuple[str, Content, list[Path]]]) -> None:
        """As `complete`, for finished trials that have no run yet."""
        new, location = iter(new), self.client.get_experiment(self.id).artifact_location
        if not self._database:
            for key, content, files in new:
                self.complete(key, content, "FINISHED", files)
            return
        while batch := list(itertools.islice(new, _PAGE)):
            added = self._database.add(self.id, [_as_finished(x) for _, x, _ in batch], location)
            for (key, _, files), listed in zip(batch, added, strict=True):
                run = self.runs[key] = _Known.listed(listed)
                if not self.artifacts.store(run.id, run.artifact_uri, files):
                    self._log(run, {UNATTACHED: "true"})

    def restore(self, key: str, files: list[Path]) -> bool:
        """Gives a finished run the files that it lacks. False if it needs more than that."""
        run = self.runs.get(key)
        if not run or run.deleted or run.status != "FINISHED" or UNATTACHED in run.tags:
            return False
        self.artifacts.restore(run.id, run.artifact_uri, files, ask_server=True)
        return True

    def summarize(self, content: Content, files: list[Path]) -> None:
        run, _ = self._run(SUMMARY, content, finished=False)
        self.artifacts.store(run.id, run.artifact_uri, files)
        if run.tags.get("counts") != content.fingerprint:
            metrics = [Metric(name, x, _now(), step) for name, x, step in content.metrics]
            self._log(run, {"counts": content.fingerprint}, metrics)
        self._log(run, self._tags_for(run, content))
        self._set_status(run, "FINISHED")

    def abandon(self, key: str) -> None:
        """For a trial that has no result: it is not running, and what it showed is void."""
        if (run := self.runs.get(key)) is None:
            return
        if run.deleted or FINGERPRINT in run.tags:
            self._hide(run, as_removed)
        else:
            self._set_status(run, "KILLED")

    def retire(self, key: str) -> None:
        """For a trial that has left the study. Its run comes back if the trial does."""
        self._hide(self.runs[key], as_removed)

    def _run(self, key: str, content: Content, finished: bool) -> tuple[_Known, Set[str]]:
        """The run for `key`, and the metrics that it already has right, if it lacks others.

        MLflow never changes what is logged. So a run that holds anything stale is replaced, and
        the new one takes over the user's notes, tags and name.
        """
        run, params = self.runs.get(key), digest(content.params)
        logged = self._still_true(run, content, finished) if run else None
        if run is None or logged is None:
            kept = inherited(self._read_tags(run)) if run else {}
            made = self.client.create_run(
                self.id, tags=kept | respecting(kept, content.tags, content.params)
            )
            old, run = run, _Known.of(made)
            self.runs[key] = run
            if old:
                self._replace(old, run)
        else:
            self._show(run)
            self._log(run, self._changed(run, as_current))
        is_whole = run.tags.get(FINGERPRINT) == content.fingerprint
        if content.params and run.params != params and not is_whole:
            self.client.log_batch(run.id, params=[Param(*item) for item in content.params.items()])
            run.params = params
        return run, logged or set()

    def _still_true(self, run: _Known, content: Content, finished: bool) -> Set[str] | None:
        """The names of the metrics to leave as they are, or None if the run is stale."""
        was = run.tags.get(FINGERPRINT)
        if was and not finished:
            return None
        if was == content.fingerprint or (
            not was and run.params in (digest(content.params), digest({}))
        ):
            return set()
        data = self.client.get_run(run.id).data
        if any(content.params.get(k) != x for k, x in data.params.items() if k in SETTINGS):
            return None
        if not was:
            return set()
        series = content.series
        for name, last in data.metrics.items():
            if name not in series:
                if is_ours(name):
                    return None
                continue
            found = {0: last}
            if series[name].keys() != {0}:
                found = {m.step: m.value for m in self.client.get_metric_history(run.id, name)}
            if not _alike(found, series[name]):
                return None
        return set(data.metrics)

    def _replace(self, old: _Known, new: _Known) -> None:
        """Hide a run, once its successor has everything that a user has added to it."""
        if not old.deleted and REPLACED_BY not in old.tags:
            self._log(new, merged(self._read_tags(old), self._read_tags(new), SETTINGS))
        self._hide(old, lambda tags: as_replaced(tags, self.id, new.id))

    def _changed(self, run: _Known, change: Callable[[Tags], Tags]) -> Tags:
        """Return what `change` makes of the run's tags, which are read again if it changes any."""
        if change(run.tags).items() <= run.tags.items():
            return {}
        return change(self._read_tags(run))

    def _tags_for(self, run: _Known, content: Content) -> Tags:
        return self._changed(run, lambda tags: respecting(tags, content.tags, content.params))

    def _read_tags(self, run: _Known) -> Tags:
        run.tags = dict(self.client.get_run(run.id).data.tags)
        return run.tags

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

    def _show(self, run: _Known) -> None:
        if run.deleted:
            self.client.restore_run(run.id)
            run.deleted = False

    def _hide(self, run: _Known, mark: Callable[[Tags], Tags]) -> None:
        """Delete a run, with tags that say why. MLflow refuses to tag one that is deleted."""
        if run.deleted and mark(run.tags).items() <= run.tags.items():
            return
        self._show(run)
        self._log(run, self._changed(run, mark))
        if run.status == "RUNNING":
            self._set_status(run, "KILLED")
        self.client.delete_run(run.id)
        run.deleted = True


def _as_finished(content: Content) -> Content:
    tags = respecting({}, content.tags, content.params) | {FINGERPRINT: content.fingerprint}
    return Content(content.params, tags, content.metrics)


def _alike(logged: dict[int, float], wanted: dict[int, float]) -> bool:
    """Another release, or another machine, may round the same sum otherwise."""
    return logged.keys() == wanted.keys() and all(
        math.isclose(x, wanted[step], rel_tol=1e-9) for step, x in logged.items()
    )


def _now() -> int:
    return int(time.time() * 1000)
