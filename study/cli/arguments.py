"""The arguments and options that several commands take."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from study.support.paths import typed_path

if TYPE_CHECKING:
    from study.settings.study_file.study import Study
    from study.support.display import Display


def argument(metavar: str, help: str, **more: Any) -> Any:
    return typer.Argument(metavar=metavar, help=help, **more)


def option(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **more)


path_argument, path_option = (partial(kind, parser=typed_path) for kind in (argument, option))

_STUDY_HELP = "A study file or a shipped name (default: quickstart), then overrides."
StudyAndOverrides = Annotated[list[str] | None, argument("[STUDY] [KEY=VALUE]...", _STUDY_HELP)]
Out = Annotated[Path, path_option("ROOT", "Where results go.")]
_TRACKING_HELP = "An MLflow server. Default: MLFLOW_TRACKING_URI, or ROOT/mlflow.db."
TrackingUri = Annotated[str | None, option("URI", _TRACKING_HELP)]
Storage = Annotated[str | None, option("s3://BUCKET/FOLDER", "A second home for the records.")]


def display() -> "Display":
    from study.support.display import Display

    return Display()


def given_study(arguments: list[str] | None) -> "Study":
    from study.settings.study_file.study import read_study, shipped

    source, *overrides = arguments or ["quickstart"]
    if "=" in source and not source.lower().endswith((".yaml", ".yml", ".json")):
        source, overrides = "quickstart", [source, *overrides]
    if source in shipped() and Path(f"{source}.yaml").is_file():  # as `init` writes it
        display().warn(f"this is the shipped study {source}; for your file, say {source}.yaml")
    return read_study(source, overrides)
