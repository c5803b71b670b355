"""The commands. Each command imports what it needs, so that help and refusals are quick."""

import json
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from study.cli import cluster
from study.cli.arguments import (
    Out,
    Storage,
    StudyAndOverrides,
    TrackingUri,
    argument,
    display,
    given_study,
    option,
    path_argument,
    path_option,
)
from study.support.errors import StudyError
from study.support.processes.exits import FAILED, with_exit_codes

app = typer.Typer(
    help="Map where sequence models generalize, against capacity, depth, training length and gap.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


_DRY_RUN = Option("--dry-run", help="Print the cells and the time needed; run nothing.")
_TRUST_CODE = Option("--trust-code", help="Run its code, though you have not run it before.")
_STARTER = argument("[NAME]", "A shipped study to start from, or a new name.")
_TO = path_option("FOLDER", "Write the report there, and change nothing else.")


def _print_version(asked: bool) -> None:
    if asked:
        from study.support.versions import VERSION, code_digest

        typer.echo(f"capacity-study {VERSION} (code {code_digest()})")
        raise typer.Exit


_VERSION = Option("--version", help="Print the version.", callback=_print_version, is_eager=True)


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


@app.command()
def run(
    arguments: StudyAndOverrides = None,
    out: Out = Path("results"),
    address: Annotated[str | None, option("RAY", "A running Ray: auto, or HOST:PORT.")] = None,
    tracking_uri: TrackingUri = None,
    storage: Storage = None,
    dry_run: Annotated[bool, _DRY_RUN] = False,
) -> None:
    """Run the trials that have no record, then write the outputs."""
    study = given_study(arguments)
    if dry_run:
        from study.cli.dry_run import preview

        return preview(study, out, display(), tracking_uri, storage)
    from study.scheduling.own_ray.preparation import preparing_early

    # A new study is sure to need workers, so their imports can run beside ours.
    is_new = not address and not os.path.exists(out / study.name)
    with preparing_early(study.has_user_code) if is_new else nullcontext():
        from study.running.run import run_study

        if run_study(study, out, address, tracking_uri, storage, display()).failed:
            raise typer.Exit(FAILED)


@app.command()
def sample(
    arguments: StudyAndOverrides = None,
    count: Annotated[int, option("N", "For each setting of the data.", min=1, max=1000)] = 3,
) -> None:
    """Print a few training examples, with the scored tokens marked."""
    study = given_study(arguments)
    from study.cli.sample import print_examples

    print_examples(study, count, display())


@app.command("list")
def list_studies() -> None:
    """Show the shipped studies, each with its question and size."""
    from study.cli.starters import print_shipped_studies

    print_shipped_studies(display())


@app.command()
def init(name: Annotated[str, _STARTER] = "my_study") -> None:
    """Write NAME.yaml, a study file with a comment on each key."""
    from study.cli.starters import write_starter

    write_starter(name, display())


@app.command()
def settings(
    words: Annotated[list[str] | None, argument("[WORD]...", "What to search for.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="All keys, as tables.")] = False,
) -> None:
    """List or search the keys of a study file."""
    from study.cli import settings_help

    if markdown and words:
        raise StudyError("--markdown lists every key, and takes no WORD")
    if markdown:
        return typer.echo(settings_help.markdown(), nl=False)
    settings_help.print_settings(" ".join(words) if words else None, display())


@app.command()
def schema() -> None:
    """Print a JSON Schema of study files, for completion in an editor."""
    from study.settings.study_file.json_schema import json_schema

    typer.echo(json.dumps(json_schema(), indent=1))


@app.command()
def report(
    folders: Annotated[list[Path], path_argument("ROOT/NAME...", "A study's results, or several.")],
    x: Annotated[str | None, option("KEY", "Across the map.")] = None,
    y: Annotated[str | None, option("KEY", "Up the map.")] = None,
    where: Annotated[list[str] | None, option("KEY=VALUE", "Only these cells. Repeatable.")] = None,
    width: Annotated[str | None, option("column|page|INCHES", "Of every figure.")] = None,
    style: Annotated[str | None, option("NAME|FILE", "A matplotlib style for the figures.")] = None,
    to: Annotated[Path | None, _TO] = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Rebuild tables, figures, report and MLflow runs from the records."""
    if len(folders) > 1 and not to:
        raise StudyError("a report of several studies needs a folder of its own; add --to FOLDER")
    if to and tracking_uri:
        raise StudyError("--tracking-uri: a report with --to sends nothing to MLflow")
    from study.outputs.report_command import export, rebuild
    from study.report.figures.common.theme import Theme
    from study.report.views import Request

    request, theme = Request(x, y, where or ()), Theme(width, style and os.path.expanduser(style))
    theme.check()
    if to:
        failed = export(folders, to, request, theme, display()).failed
    else:
        asked = theme if width or style else None
        failed = rebuild(folders[0], display(), request, asked, tracking_uri).failed
    if failed:
        raise typer.Exit(FAILED)


@app.command()
def evaluate(
    folder: Annotated[Path, path_argument("ROOT/NAME", "A study's results.")],
    length: Annotated[int | None, option("N", "The test length.")] = None,
    region: Annotated[str | None, option("outside|corners", "The test region.")] = None,
    sequences: Annotated[int | None, option("N", "Test sequences.")] = None,
    trust_code: Annotated[bool, _TRUST_CODE] = False,
) -> None:
    """Test stored learners at another length or region, without training."""
    from study.running.evaluate import evaluate as test_again

    table = test_again(folder, length, region=region, sequences=sequences, trust_code=trust_code)
    if (table["verdict"] == "failed").any():
        raise typer.Exit(FAILED)


@app.command()
def ui(
    root: Annotated[Path, path_argument("[ROOT]", "Results.")] = Path("results"),
    port: Annotated[int, option("N", "On 127.0.0.1.", min=1, max=65535)] = 5000,
) -> None:
    """Serve the MLflow UI on loopback."""
    from study.cli.ui import serve_ui

    serve_ui(root, port, display())


for _command in (cluster.submit, cluster.status, cluster.stop, cluster.fetch):
    app.command()(_command)


def main() -> None:
    with_exit_codes(lambda: app(prog_name="capacity-study"))
