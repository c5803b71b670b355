"""A study's MLflow experiment, which has one visible run for each trial and one for the summary."""

import os
from collections.abc import Iterator, Set
from functools import cached_property
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from study.settings.schema import SETTINGS
from study.settings.trials import digest
from study.support.errors import StudyError
from study.support.processes.scratch import scratch_folder
from study.tracking import annotations
from study.tracking.annotations import FINGERPRINT, REPLACED_BY
from study.tracking.content import SUMMARY, RunContent
from study.tracking.database import Database
from study.tracking.run import Run
from study.tracking.schema import create_tables
from study.tracking.sync_errors import diagnose
from study.tracking.target import PROXIED, Target, sqlite_uri

PAGE = 500  # runs that are read or added at once
_STUDY = "study_digest"  # the tag of an experiment that holds a digest of its study's name
_SYNCED = "synced"  # its tag that holds a digest of the results that its runs mirror


def create_database(target: Target) -> None:
    """Create mlflow.db aside and link it into place, as its migrations survive no race or kill."""
    if target.database.exists():
        return
    with scratch_folder(target.database.parent) as scratch:
        create_tables(fresh := scratch / "mlflow.db")
        # The client would store the current folder, as the place of the default experiment's files.
        SqlAlchemyStore(sqlite_uri(fresh), PROXIED).search_experiments(max_results=1)
        try:
            os.link(fresh, target.database)
        except OSError:  # Another study was first, or this file system has no links.
            if not target.database.exists():
                fresh.replace(target.database)


def check_database(target: Target) -> None:
    """Raise `StudyError` unless MLflow can read its database."""
    try:
        create_database(target)
        MlflowClient(target.uri).search_experiments(max_results=1)
    except Exception as error:  # MLflow's own, or SQLAlchemy's.
        cause, remedy = diagnose(error, target)
        raise StudyError(f"MLflow cannot open {target}: {cause}.{remedy}") from None


class Experiment:
    """The experiment of a study, found by a tag so that the user may rename it."""

    def __init__(self, target: Target, study: str) -> None:
        if not target.remote:
            create_database(target)
        self.target, self.client = target, MlflowClient(target.uri)
        database = Database(target.database, self.client)
        self.database = database if not target.remote and database.has_known_schema() else None
        self.id = self._find_or_create(target.experiment_name(study))
        self.runs_were_read = False

    def _find_or_create(self, name: str) -> str:
        mark = digest(name)
        search = f"tags.{_STUDY} = '{mark}'"
        marked = self.client.search_experiments(ViewType.ALL, filter_string=search)
        found = marked[0] if marked else self._find_unmarked(name, mark)
        if found is None:
            return self._create(name, mark)
        if found.tags.get(_STUDY, mark) != mark:  # Another study's was given this name.
            return self._create(f"{name} ({mark[:6]})", mark)
        if found.lifecycle_stage != "active":
            self.client.restore_experiment(found.experiment_id)
        if not marked:
            self.client.set_experiment_tag(found.experiment_id, _STUDY, mark)
        return str(found.experiment_id)

    def _find_unmarked(self, name: str, mark: str) -> Any:
        """Return an experiment from before the tag, by its name or by its artifacts' place."""
        found = self.client.get_experiment_by_name(name)
        if found or not self.target.artifact_location(mark):
            return found
        every = self.client.search_experiments(ViewType.ALL)
        return next((x for x in every if x.artifact_location.endswith(f"/{mark}")), None)

    def _create(self, name: str, mark: str) -> str:
        """Create the experiment, with an id that its study's name decides if we may choose one.

        Links hold that id, so they then lead to the same runs in a database that was rebuilt.
        """
        # Without the first tag, the UI opens on its pages for language-model traces.
        tags = {"mlflow.experimentKind": "custom_model_development", _STUDY: mark}
        number, location = int(mark[:7], 16), self.target.artifact_location(mark)
        if self.database and self.database.add_experiment(number, name, location, tags):
            return str(number)
        return str(self.client.create_experiment(name, location, tags))

    def is_synced(self, source: str) -> bool:
        """Return whether the runs still mirror the results with this digest."""
        return bool(self.client.get_experiment(self.id).tags.get(_SYNCED) == source)

    def mark_synced(self, source: str) -> None:
        self.client.set_experiment_tag(self.id, _SYNCED, source)

    @cached_property
    def runs(self) -> dict[str, Run]:
        """The runs by trial id, or SUMMARY. Every change starts here, so this voids `is_synced`."""
        self.mark_synced("no")
        runs: dict[str, Run] = {}
        # A trial has several runs if one was replaced, or if the answer to a request was lost.
        for run in sorted(self._all_runs(), key=lambda x: (REPLACED_BY in x.tags, x.deleted)):
            key = SUMMARY if run.tags.get("role") == SUMMARY else run.tags.get("trial_id")
            if key in runs:
                self._replace(run, runs[key])
            elif key is not None and REPLACED_BY not in run.tags:  # Without a key, it is not ours.
                runs[key] = run
        self.runs_were_read = True
        return runs

    def _all_runs(self) -> Iterator[Run]:
        """Yield every run, the newest first."""
        if self.database:
            yield from self.database.runs(self.id)
            return
        token = None
        while True:
            page = self.client.search_runs([self.id], "", ViewType.ALL, PAGE, page_token=token)
            yield from (Run.from_mlflow(self.client, run) for run in page)
            if not (token := page.token):
                return

    def run_for(
        self, key: str, content: RunContent, finished: bool = False
    ) -> tuple[Run, Set[str]]:
        """Return a visible run with these parameters, and the metrics that need not be logged.

        MLflow never changes what is logged. So a run that holds anything stale is replaced, and
        the new one takes over the user's notes, tags and name.
        """
        old = self.runs.get(key)
        logged = old.metrics_already_logged(content, finished) if old else None
        if old and logged is not None:
            run = old
            run.unhide()
            run.log(run.changed_tags(annotations.as_visible))
        else:
            kept = annotations.inherited(old.read_tags()) if old else {}
            made = self.client.create_run(self.id, tags=kept | content.tags_keeping_edits(kept))
            run = self.runs[key] = Run.from_mlflow(self.client, made)
            if old:
                self._replace(old, run)
        if run.tags.get(FINGERPRINT) != content.fingerprint:
            run.log_params(content.params)
        return run, logged or set()

    def _replace(self, old: Run, new: Run) -> None:
        """Hide a run, once its successor has everything that a user has added to it."""
        if not old.deleted and REPLACED_BY not in old.tags:
            new.log(annotations.merged(old.read_tags(), new.read_tags(), SETTINGS))
        old.hide(lambda tags: annotations.as_replaced(tags, self.id, new.id))
