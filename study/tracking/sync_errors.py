"""The reasons for which MLflow can be behind, and the remedy for each."""

import shlex
from typing import NamedTuple
from urllib.parse import urlsplit

from study.store.lease import LeaseHeld
from study.support import proxies
from study.support.privacy.secrets import one_line, redact
from study.tracking.target import Target

_DAMAGED = ("file is not a database", "disk image is malformed", "no such table")


class ArtifactsRefused(Exception):
    """The runs have their metrics, and lack their files."""


class SyncFailure(NamedTuple):
    cause: str
    remedy: str  # whole sentences, each after a space, if trying again is not enough

    def message(self, target: Target) -> str:
        return f"MLflow at {target} is behind ({self.cause}).{self.remedy}"


def diagnose(error: Exception, target: Target) -> SyncFailure:
    if isinstance(error, ArtifactsRefused):
        remedy = " This machine must be able to write there."
        if target.uri.startswith("http"):
            remedy += " A server with --serve-artifacts spares it that, for new study names."
        return SyncFailure(f"it has the metrics, but could not store the files: {error}", remedy)
    if isinstance(error, LeaseHeld):
        return SyncFailure(
            f"{error} has it open",
            " On a shared file system, one command at a time can use it, and `ui` keeps it until "
            "you stop it.",
        )
    if "Invalid Host header" in str(error):
        host = urlsplit(target.uri).netloc.rpartition("@")[2]
        remedy = f" Start the server with `--allowed-hosts {host}`, or add that to its list."
        return SyncFailure(f"the server does not accept the name {host}", remedy)
    rebuild = (
        f"move {shlex.quote(str(target.file))} away, and the runs are made again from the records, "
        "without any notes that you added in MLflow."
    )
    if "out-of-date database schema" in str(error):
        upgrade = f" Run `mlflow db upgrade {shlex.quote(redact(target.given_uri))}`."
        remedy = f"{upgrade} If that fails, {rebuild}" if target.file else upgrade
        return SyncFailure("its database is of another version of MLflow", remedy)
    if target.file and any(sign in str(error) for sign in _DAMAGED):
        return SyncFailure("its database is damaged", f" To mend it, {rebuild}")
    return SyncFailure(one_line(error), proxies.advice(target.uri))
