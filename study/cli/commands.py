"""The commands. Each command imports what it needs, so that help and refusals are quick."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from study.support.errors import StudyError
from study.support.exits import FAILED, with_exit_codes
from study.support.paths import typed_path

if TYPE_CHECKING:
    from study.settings.study_file.study import Study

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
StudyFolder = Annotated[
    Path, typer.Argument(metavar="ROOT/NAME", parser=typed_path, help="A study's results.")
]
Out = Annotated[Path, typer.Option(metavar="ROOT", parser=typed_path, help="Where results go.")]
TrackingUri = Annotated[
    str | None,
    typer.Option(
        metavar="URI", help="An MLflow server. Default: MLFLOW_TRACKING_URI, or ROOT/mlflow.db."
    ),
]
Storage = Annotated[
    str | None, typer.Option(metavar="s3://BUCKET/FOLDER", help="A second home for the records.")
]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A submitted study's name, or its file.")]
_DASHBOARD = typer.Option(
    metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The head, as http://HOST:8265."
)
Dashboard = Annotated[str, _DASHBOARD]
HeadOut = Annotated[
    str | None,
    typer.Option(metavar="ROOT", help="Results on the head. Default: ~/capacity-study/results."),
]


def _print_version(asked: bool) -> None:
    if asked:
        from study.support.versions import VERSION, code_digest

        typer.echo(f"capacity-study {VERSION} (code {code_digest()})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def _study(arguments: list[str] | None) -> "Study":
    from study.settings.study_file.study import read_study, shipped

    source, *overrides = arguments or ["quickstart"]
    if "=" in source and not source.lower().endswith((".yaml", ".yml", ".json")):
        source, overrides = "quickstart", [source, *overrides]
    if source in shipped() and Path(f"{source}.yaml").is_file():  # as `init` writes it
        from study.support.display import Display

        Display().warn(f"this is the shipped study {source}; for your file, say {source}.yaml")
    return read_study(source, overrides)


@app.command()
def run(
    arguments: StudyArguments = None,
    out: Out = Path("results"),
    address: Annotated[
        str | None, typer.Option(metavar="RAY", help="A running Ray: auto, or HOST:PORT.")
    ] = None,
    tracking_uri: TrackingUri = None,
    storage: Storage = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the cells and the time needed; run nothing.")
    ] = False,
) -> None:
    """Run the trials that have no record, then write the outputs."""
    study = _study(arguments)

    from study.support.display import Display

    if dry_run:
        from study.cli.dry_run import preview
        from study.store.s3_mirror import check_uri
        from study.tracking.target import Target

        Target.of(out, tracking_uri)
        if storage:
            check_uri(storage)
        return preview(study, out, Display())

    from study.running.run import run_study

    if run_study(study, out, address, tracking_uri, storage, Display()).failed:
        raise typer.Exit(FAILED)


@app.command()
def sample(
    arguments: StudyArguments = None,
    count: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="For each setting of the data.")
    ] = 3,
) -> None:
    """Print a few training examples, with the scored tokens marked."""
    study = _study(arguments)

    from study.cli.sample import print_examples

    print_examples(study, count)


@app.command("list")
def list_studies() -> None:
    """Show the shipped studies, each with its question and size."""
    from study.cli.dry_run import catalogue
    from study.support.display import Display

    catalogue(Display())


@app.command()
def init(
    name: Annotated[
        str, typer.Argument(metavar="[NAME]", help="A shipped study to start from, or a new name.")
    ] = "my_study",
) -> None:
    """Write NAME.yaml, a study file with a comment on each key."""
    from study.cli.init import write_starter
    from study.support.display import Display

    write_starter(name, Display())


@app.command()
def settings(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="What to search for.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="All keys, as tables.")] = False,
) -> None:
    """List or search the keys of a study file."""
    from study.cli import settings_help
    from study.support.display import Display

    if markdown and words:
        raise StudyError("--markdown lists every key, and takes no WORD")
    if markdown:
        return typer.echo(settings_help.markdown(), nl=False)
    settings_help.print_settings(" ".join(words) if words else None, Display())


@app.command()
def schema() -> None:
    """Print a JSON Schema of study files, for completion in an editor."""
    from study.settings.study_file.json_schema import json_schema

    typer.echo(json.dumps(json_schema(), indent=1))


@app.command()
def report(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="ROOT/NAME...", parser=typed_path, help="A study's results, or several."
        ),
    ],
    x: Annotated[str | None, typer.Option("--x", metavar="KEY", help="Across the map.")] = None,
    y: Annotated[str | None, typer.Option("--y", metavar="KEY", help="Up the map.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only these cells. Repeatable.")
    ] = None,
    width: Annotated[
        str | None, typer.Option(metavar="column|page|INCHES", help="Of every figure.")
    ] = None,
    style: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="A matplotlib style for the figures.")
    ] = None,
    to: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            parser=typed_path,
            help="Write the report there, and change nothing else.",
        ),
    ] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Rebuild tables, figures, report and MLflow runs from the records."""
    if len(folders) > 1 and not to:
        raise StudyError("a report of several studies needs a folder of its own; add --to FOLDER")
    if to and tracking_uri:
        raise StudyError("--tracking-uri: a report with --to sends nothing to MLflow")

    from study.outputs.export import export
    from study.outputs.rebuild import rebuild
    from study.report.figures.theme import Theme
    from study.report.views import Request
    from study.support.display import Display

    request, theme = Request(x, y, where or ()), Theme(width, style and os.path.expanduser(style))
    theme.check()
    if to:
        failed = export(folders, to, request, theme, Display()).failed
    else:
        asked = theme if width or style else None
        failed = rebuild(folders[0], Display(), request, asked, tracking_uri).failed
    if failed:
        raise typer.Exit(FAILED)


@app.command()
def evaluate(
    folder: StudyFolder,
    length: Annotated[int | None, typer.Option(metavar="N", help="The test length.")] = None,
    region: Annotated[
        str | None, typer.Option(metavar="outside|corners", help="The test region.")
    ] = None,
    sequences: Annotated[int | None, typer.Option(metavar="N", help="Test sequences.")] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run its code, though you have not run it before.")
    ] = False,
) -> None:
    """Test stored learners at another length or region, without training."""
    from study.running.evaluate import evaluate as test_again

    table = test_again(folder, length, region=region, sequences=sequences, trust_code=trust_code)
    if (table["verdict"] == "failed").any():
        raise typer.Exit(FAILED)


@app.command()
def ui(
    root: Annotated[
        Path, typer.Argument(metavar="[ROOT]", parser=typed_path, help="Results.")
    ] = Path("results"),
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="On 127.0.0.1.")] = 5000,
) -> None:
    """Serve the MLflow UI on loopback."""
    from study.cli.ui import browse
    from study.support.display import Display

    browse(root, port, Display())


@app.command()
def submit(
    address: Dashboard,
    arguments: StudyArguments = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once it is sent.")] = False,
    head_out: HeadOut = None,
    tracking_uri: TrackingUri = None,
    storage: Storage = None,
) -> None:
    """Run a study as a Ray job. Submitting it again resumes it."""
    study = _study(arguments)

    from study.cluster import commands
    from study.support.display import Display

    raise typer.Exit(
        commands.submit(study, address, head_out, storage, tracking_uri, detach, Display())
    )


@app.command()
def status(
    address: Dashboard,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: all.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Stream its progress.")] = False,
) -> None:
    """Show how submitted studies stand."""
    from study.cluster import commands
    from study.support.display import Display

    raise typer.Exit(commands.status(name and _name(name), address, follow, Display()))


@app.command()
def stop(name: Name, address: Dashboard) -> None:
    """Stop a submitted study. Its finished trials are kept."""
    from study.cluster import commands
    from study.support.display import Display

    commands.stop(_name(name), address, Display())


@app.command()
def fetch(
    name: Name,
    address: Annotated[str | None, _DASHBOARD] = None,
    storage: Storage = None,
    out: Out = Path("results"),
    head_out: HeadOut = None,
) -> None:
    """Bring a study's results home, from the cluster or from --storage, and write its outputs."""
    from study.cluster import commands
    from study.support.display import Display

    if commands.fetch(out / _name(name), address, head_out, storage, Display()).failed:
        raise typer.Exit(FAILED)


def _name(argument: str) -> str:
    """A study's name, given as itself or by the file that was submitted."""
    from study.settings.document import Node
    from study.settings.kinds import FolderName
    from study.settings.study_file.study import read_study

    if os.path.isfile(typed_path(argument)):
        return read_study(argument).name
    return str(FolderName().read("NAME", Node(argument, "command line", quoted=True)))


def main() -> None:
    with_exit_codes(lambda: app(prog_name="capacity-study"))
