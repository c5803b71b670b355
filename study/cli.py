"""The command line. Each command imports what it needs, so that help and refusals are quick."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from study.environment import collect_garbage_rarely
from study.errors import StudyError
from study.secrets import redact

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Map where sequence models generalize, against capacity, depth, training length and gap.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyArguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[STUDY] [KEY=VALUE]...",
        help="A study file or a shipped name (default: quickstart), then overrides.",
    ),
]
StudyFolder = Annotated[Path, typer.Argument(metavar="ROOT/NAME", help="A study's results.")]
Out = Annotated[Path, typer.Option(metavar="ROOT", help="Where results go.")]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI", help="An MLflow server. Default: MLFLOW_TRACKING_URI, or ROOT/mlflow.db."
    ),
]


def _split(arguments: list[str] | None) -> tuple[str, list[str]]:
    first = arguments[0] if arguments else "="
    if "=" in first and not first.lower().endswith((".yaml", ".yml", ".json")):
        return "quickstart", arguments or []
    return first, (arguments or [])[1:]


@app.command()
def run(
    arguments: StudyArguments = None,
    out: Out = Path("results"),
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="A running Ray: auto, or HOST:PORT.")
    ] = None,
    tracking_uri: TrackingUri = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the cells and the time needed; run nothing.")
    ] = False,
) -> None:
    """Run the trials that have no record, then write the outputs."""
    from study.settings.study_file import read_study

    study = read_study(*_split(arguments))

    from study.display import Display

    if dry_run:
        from study.preview import preview

        return preview(study, out, Display())

    from study.api import run_study

    if run_study(study, out, address, tracking_uri, Display()).failed:
        raise typer.Exit(FAILED)


@app.command("list")
def list_studies() -> None:
    """Show the shipped studies, each with its question and size."""
    from study.display import Display
    from study.preview import catalogue

    catalogue(Display())


@app.command()
def report(
    folder: StudyFolder,
    x: Annotated[str | None, typer.Option("--x", metavar="KEY", help="Across the map.")] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="KEY", help="Up the map.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only these cells. Repeatable.")
    ] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Rebuild tables, figures, report and MLflow runs from the records."""
    from study import api
    from study.display import Display
    from study.report.views import Request

    results = api.report(folder, Request(x, y, where or ()), tracking_uri, Display())
    if results.failed:
        raise typer.Exit(FAILED)


@app.command()
def evaluate(
    folder: StudyFolder,
    length: Annotated[int | None, typer.Option(metavar="N", help="The test length.")] = None,
    region: Annotated[
        str | None, typer.Option(metavar="outside|corners", help="The test region.")
    ] = None,
    sequences: Annotated[int | None, typer.Option(metavar="N", help="Test sequences.")] = None,
) -> None:
    """Test stored learners at another length or region, without training."""
    from study import evaluation

    evaluation.evaluate(folder, length, region=region, sequences=sequences)


@app.command()
def ui(
    root: Annotated[Path, typer.Argument(metavar="[ROOT]", help="Results.")] = Path("results"),
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="On 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI on loopback."""
    from study.browse import browse
    from study.display import Display

    browse(root, port, Display())


def main() -> None:
    collect_garbage_rarely()
    # A scheduler's SIGTERM, or a closed terminal, ends a study as tidily as Ctrl-C does.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(stop, signal.default_int_handler)
    try:
        app(prog_name="capacity-study")
    except StudyError as error:
        print(f"error: {redact(' '.join(str(error).splitlines()))}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except OSError as error:
        print(
            f"error: {redact(str(error))}. Finished trials are kept; mend this and run it again",
            file=sys.stderr,
        )
        sys.exit(FAILED)
