"""Storing a run's files, and noticing which of them are gone."""

import filecmp
import os
import shutil
from pathlib import Path

from mlflow import MlflowClient

from study.support.secrets import one_line
from study.tracking.target import PROXIED, Target


class Artifacts:
    def __init__(self, target: Target, client: MlflowClient) -> None:
        self.target, self.client = target, client
        self.refusal: str | None = None  # why files cannot be stored; none is tried while it is set

    def _folder(self, uri: str) -> Path | None:
        """MLflow writes a proxied location only through a server, and none need be running."""
        if self.target.remote or not uri.startswith(PROXIED):
            return None
        return self.target.artifacts / uri.removeprefix(PROXIED)

    def store(self, run_id: str, uri: str, files: list[Path]) -> bool:
        """A server may name a folder or a bucket for them that this machine cannot write to."""
        if not self.refusal:
            try:
                for path in files:
                    self._store(run_id, self._folder(uri), path)
            except Exception as error:  # Each kind of storage has errors of its own.
                self.refusal = one_line(error)
        return not self.refusal

    def restore(self, run_id: str, uri: str, files: list[Path], ask_server: bool) -> None:
        """Stores those that the run lacks. To ask a server takes a request for each run."""
        if folder := self._folder(uri):
            held = {path.name for path in files if _is_copy(folder / path.name, path)}
        elif ask_server and not self.refusal:
            try:
                held = {found.path for found in self.client.list_artifacts(run_id)}
            except Exception as error:  # as in `store`
                self.refusal = one_line(error)
                return
        else:
            return
        self.store(run_id, uri, [path for path in files if path.name not in held and path.exists()])

    def _store(self, run_id: str, folder: Path | None, path: Path) -> None:
        if folder is None:
            if path.is_dir():
                self.client.log_artifacts(run_id, str(path), path.name)
            elif path.exists():
                self.client.log_artifact(run_id, str(path))
            return
        folder.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.rmtree(folder / path.name, ignore_errors=True)
            shutil.copytree(path, folder / path.name, copy_function=_link, ignore=_hidden)
        elif path.exists():
            _link(path, folder / path.name)
        else:  # such as a table that the study no longer has
            (folder / path.name).unlink(missing_ok=True)


_hidden = shutil.ignore_patterns(".*")


def _is_copy(copy: Path, source: Path) -> bool:
    return copy.exists() and source.exists() and filecmp.cmp(copy, source)


def _link(source: str | Path, copy: str | Path) -> None:
    """We replace files and never edit them, so a hard link serves as well as a copy."""
    Path(copy).unlink(missing_ok=True)
    try:
        os.link(source, copy)
    except OSError:
        shutil.copyfile(source, copy)
