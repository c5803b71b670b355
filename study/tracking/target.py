"""Where runs go: a database under the results folder, or a server of the user's."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from study.support.errors import StudyError
from study.support.secrets import redact

_SCHEMES = ("http://", "https://", "sqlite://", "postgresql", "mysql", "mssql", "databricks")


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + "".join(quote(c) if c in "%?" else c for c in str(path.resolve()))


@dataclass(frozen=True)
class Target:
    root: Path
    remote: str | None = None

    @classmethod
    def of(cls, root: Path, tracking_uri: str | None) -> "Target":
        uri = tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if uri and not uri.startswith(_SCHEMES):
            raise StudyError(
                f"tracking URI {redact(uri)}: expected a server (http://HOST:PORT) or a database "
                "(sqlite:///FILE)"
            )
        return cls(root, uri or None)

    @property
    def database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "mlartifacts"

    def __str__(self) -> str:
        return redact(self.remote) if self.remote else str(self.database)
