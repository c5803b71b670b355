"""Telling the user which outputs are older than the records."""

from pathlib import Path

from study.results.results import Results
from study.store.output_files import OutputFiles
from study.support.display import Display

STALE = "STALE.txt"
# Each group of outputs, with a file that it always has, and its name in a message.
_GROUPS = {
    "tables": ("results.csv", "results.csv and the other tables"),
    "report": ("report.html", "report.html and the figures"),
}


def note_stale_outputs(path: Path, digest: str | None, display: Display) -> None:
    """Name the outputs that results of another digest gave, in a warning and in STALE.txt."""
    stale = [
        name
        for group, (file, name) in _GROUPS.items()
        if (path / file).exists() and OutputFiles(path, group).source.partition(" ")[0] != digest
    ]
    text = (
        f"{', and '.join(stale)} are of an earlier run; "
        f"`capacity-study report {display.quoted(path)}` brings them up to date"
    )
    if stale:
        display.warn(text)
    OutputFiles(path, "stale").replace({STALE: f"{text}.\n"} if stale else {}, display.warn)


def warn_of_stale_evaluations(results: Results, display: Display) -> None:
    for group in OutputFiles.matching(results.path, "tables_at_*"):
        present = [name for name in group.names if (results.path / name).exists()]
        if present and group.source != results.trials_digest:
            display.warn(
                f"{' and '.join(present)}, with their figures, are from before the study's trials "
                "changed; `evaluate` again, or delete them"
            )
