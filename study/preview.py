"""What would run, without running it: `list`, and `run --dry-run`."""

import os
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from study.display import Display, duration
from study.report import words
from study.settings import footprint
from study.settings.study_file import Study, read_study, shipped
from study.settings.trials import Trial, controls

MAX_ROWS = 500
OVERHEAD_SECONDS = 25  # starting Ray, and writing the report


def catalogue(display: Display) -> None:
    table = Table("Study", "Learners", "Question", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap, table.columns[1].justify = True, "right"
    for name, path in shipped().items():
        study = read_study(path)
        cells = [cell.settings for cell in study.cells]
        size = (len(cells) + len(controls(cells))) * len(study.seeds)
        table.add_row(name, f"{size:,}", study.question)
    display.console.print(table)


def preview(study: Study, root: Path, display: Display) -> None:
    from study.store.folder import Folder

    folder, axes = Folder(root / study.name), study.axes
    cells = [cell.settings for cell in study.cells]
    table = Table(*axes, "missing", box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    everything, missing = set[str](), dict[str, float]()
    for number, cell in enumerate(cells + controls(cells)):
        trials = [Trial(cell, seed) for seed in study.seeds]
        lacking = {t.id: footprint.seconds(cell) for t in trials if not folder.record(t.id)}
        everything.update(trial.id for trial in trials)
        missing |= lacking
        if number < MAX_ROWS:
            values = [Text("" if cell.get(key) is None else str(cell[key])) for key in axes]
            control = " (control)" * (number >= len(cells))
            table.add_row(*values, f"{len(lacking)} of {len(trials)}{control}")
    display.console.print(table)
    cut = f" (the first {MAX_ROWS} are shown)" * (len(cells) > MAX_ROWS)
    display.say(
        f"{study.name}: {words.counted(len(cells), 'cell')}{cut}, "
        f"{words.counted(len(everything), 'trial')}, {len(missing):,} missing."
    )
    if missing:
        cores = os.cpu_count() or 1
        slots = min(cores // max(1, study.resources.cpus), study.resources.concurrency or cores)
        total = sum(missing.values())
        wall = total / max(1, min(slots, len(missing))) + OVERHEAD_SECONDS
        display.say(
            f"Estimate: {duration(total)} of core time, or {duration(wall)} on these {cores} cores."
        )
