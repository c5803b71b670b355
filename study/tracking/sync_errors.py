"""Why MLflow is behind, and what mends it."""

from dataclasses import dataclass
from shlex import quote

from study.support import proxies
from study.support.secrets import one_line, redact
from study.tracking.target import Target

_TORN = ("file is not a database", "disk image is malformed", "no such table")
_OUTDATED = "out-of-date database schema"


class ArtifactsRefused(Exception):
    """The runs have their metrics, and lack their files."""


@dataclass(frozen=True)
class Trouble:
    cause: str
    remedy: str = ""  # whole sentences, each after a space, if trying again is not enough

    @classmethod
    def of(cls, error: Exception, target: Target) -> "Trouble":
        text = str(error)
        if isinstance(error, ArtifactsRefused):
            remedy = " This machine must be able to write there."
            if target.uri.startswith("http"):
                remedy += " A server with --serve-artifacts spares it that, for new study names."
            return cls(f"it has the metrics, but could not store the files: {text}", remedy)
        afresh = (
            f"move {quote(str(target.file))} away, and the runs are made again from the records, "
            "without any notes that you added in MLflow."
        )
        if _OUTDATED in text:
            upgrade = f" Run `mlflow db upgrade {quote(redact(target.uri))}`."
            return cls(
                "its database is of another version of MLflow",
                upgrade + f" If that fails, {afresh}" * bool(target.file),
            )
        if target.file and any(sign in text for sign in _TORN):
            return cls("its database is damaged", f" To mend it, {afresh}")
        return cls(one_line(error), proxies.advice(target.uri))

    def told(self, target: Target) -> str:
        return f"MLflow at {target} is behind ({self.cause}).{self.remedy}"
