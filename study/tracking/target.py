"""The database or the server where runs are logged."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from study.support.errors import StudyError
from study.support.privacy.secrets import redact

HOST, PORT = "127.0.0.1", 5000  # of the UI
DATABASE = "mlflow.db"
PROXIED = "mlflow-artifacts:/"  # relative to the server's folder, so it survives a move
_SERVERS = ("http://", "https://", "databricks")
_SCHEMES = (*_SERVERS, "sqlite://", "postgresql", "mysql", "mssql")


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + "".join(quote(c) if c in "%?" else c for c in str(path.resolve()))


class RunsPage(NamedTuple):
    """The place where the MLflow UI shows a study's runs."""

    address: str
    experiment: str


def results_root(path: Path, name: str) -> Path:
    """Return the results folder that holds the study of this name, which `path` may only link to.

    A root may itself link to a study on another disk, and `run --out` then logs in that root.
    """
    logged_here = path.name == name and Target(path.parent).database.exists()
    plain = path.name not in ("", "..") and not path.is_symlink()
    return path.parent if plain or logged_here else path.resolve().parent


@dataclass(frozen=True)
class Target:
    """A results folder's own database, or else the server or database at `remote`."""

    root: Path
    remote: str | None = None
    working_copy: Path | None = None  # of an SQLite file, which MLflow then opens in its place

    @classmethod
    def of(cls, root: Path, tracking_uri: str | None) -> "Target":
        uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if uri and not uri.startswith(_SCHEMES):
            raise StudyError(
                f"tracking URI {redact(uri)}: expected a server (http://HOST:PORT) or a database "
                "(sqlite:///FILE)"
            )
        target = cls(root, uri or None)
        return cls(root) if target.file and target.file == cls(root).file else target

    @property
    def uri(self) -> str:
        """The address that MLflow opens."""
        return sqlite_uri(self.working_copy) if self.working_copy else self.given_uri

    @property
    def given_uri(self) -> str:
        return self.remote or sqlite_uri(self.root / DATABASE)

    @property
    def file(self) -> Path | None:
        """The database, if it is SQLite's."""
        if not (uri := self.given_uri).startswith("sqlite:///"):
            return None
        return Path(unquote(uri.removeprefix("sqlite:///").partition("?")[0])).resolve()

    @property
    def ui_address(self) -> str | None:
        """The UI's address without credentials, taken to be the usual one for a bare database."""
        if not self.uri.startswith("http"):
            return None if self.uri.startswith("databricks") else f"http://{HOST}:{PORT}"
        parts = urlsplit(self.uri)
        return redact(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")

    def experiment_name(self, study: str) -> str:
        """Return the name of a study's experiment, which on Databricks must be a path."""
        return f"/Shared/{study}" if self.uri.startswith("databricks") else study

    def artifact_location(self, folder: str) -> str | None:
        """Return where an experiment's files go, in place of ./mlruns. A server decides itself."""
        if not self.remote:
            return PROXIED + folder
        if self.remote.startswith(_SERVERS):
            return None
        beside = self.file.parent if self.file else self.root.resolve()
        return (beside / self.artifacts.name / folder).as_uri()

    @property
    def database(self) -> Path:
        """The file that is opened, if the target is a results folder's own database."""
        return self.working_copy or self.root / DATABASE

    @property
    def artifacts(self) -> Path:
        return self.root / "mlartifacts"

    def __str__(self) -> str:
        return redact(self.remote) if self.remote else str(self.root / DATABASE)
