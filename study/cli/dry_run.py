"""What would run, without running it: `list`, and `run --dry-run`."""

import math
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.table import Table
from rich.text import Text

from study.preflight.checks import check_study
from study.preflight.code_check import CodeCheck
from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.report import labels
from study.reuse.dropped import DroppedTrials, still_wanted
from study.reuse.finished import FinishedTrials, describe_damage, outdated_warning
from study.reuse.resume import StartingPoints
from study.scheduling.memory import WORKER_GIGABYTES, room
from study.settings import estimates
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import Settings, section
from study.settings.study_file.grid import changed_cell
from study.settings.study_file.study import Study, read_study, shipped
from study.settings.training import MAX_FINISHED, forgoes_finish
from study.settings.trials import Trial, controls, digest, has_own_code
from study.store.folder import Folder
from study.support import machine, wording
from study.support.display import Display, duration

MAX_ROWS = 500
OVERHEAD_SECONDS = 15  # starting Ray, and writing the report


class _Work(NamedTuple):
    cell: Settings
    left: float  # how many trials' worth of it is left to do
    trains: bool = True


def catalogue(display: Display) -> None:
    table = Table("Study", "Learners", "Question", box=box.SIMPLE_HEAD)
    table.columns[0].no_wrap, table.columns[1].justify = True, "right"
    for name, path in shipped().items():
        study = read_study(path)
        table.add_row(name, f"{'about ' * bool(study.search)}{study.size:,}", study.question)
    display.console.print(table)


def preview(study: Study, root: Path, display: Display) -> None:
    folder = Folder(root / study.name)
    folder.refuse_if_foreign()
    preflight = PreflightProcess(study.resources.check_seconds)
    finished_trials = FinishedTrials(folder, CodeCheck(study, preflight, display).passes)
    with closing(preflight):
        study = check_study(study, preflight, display, finished_trials)
        work, trials = (_preview_search if study.search else _preview_grid)(
            study, finished_trials, display
        )
        _estimate(study, work, trials, Costs(study, preflight, display), display)


def _preview_grid(
    study: Study, finished_trials: FinishedTrials, display: Display
) -> tuple[list[_Work], int]:
    """Returns what is left to do, and the number of trials that must run."""
    axes = study.axes
    cells = [cell.settings for cell in study.cells]
    table = Table(*axes, "missing", box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"
    everything, missing = set[str](), dict[str, Trial]()
    for number, cell in enumerate(cells + controls(cells)):
        trials = [Trial(cell, seed) for seed in study.seeds]
        lacking = {
            t.id: t
            for t in trials
            if not finished_trials.has(t.id) or finished_trials.lacks_examples(t.id, t)
        }
        everything.update(trial.id for trial in trials)
        missing |= lacking
        if number < MAX_ROWS:
            values = [Text("" if cell.get(key) is None else str(cell[key])) for key in axes]
            control = " (control)" * (number >= len(cells))
            table.add_row(*values, f"{len(lacking)} of {len(trials)}{control}")
    display.console.print(table)
    cut = f" (the first {MAX_ROWS} are shown)" * (len(cells) > MAX_ROWS)
    display.say(
        f"{study.name}: {wording.counted(len(cells), 'cell')}{cut}, "
        f"{wording.counted(len(everything), 'trial')}, {len(missing):,} missing."
    )
    _warn_of_losses(study, finished_trials, everything, missing, display)
    due = [
        trial
        for trial in missing.values()
        if finished_trials.has(trial.id) or not finished_trials.elsewhere(trial.id)
    ]
    if copied := len(missing) - len(due):
        display.say(f"Of the missing, {copied:,} can be copied from other studies under this root.")
    starts = StartingPoints(finished_trials, display.warn)
    stages = [(trial, starts.claim(trial)) for trial in due]
    if tests := sum(stage.trained for _, stage in stages):
        display.say(
            f"Of the missing, {tests:,} can skip training, as their learner is stored or shared."
        )
    if resumed := sum(bool(stage.step) for _, stage in stages):
        display.say(f"Of the missing, {resumed:,} can go on from a checkpoint.")
    work = [_Work(t.settings, 1 - stage.share(t), not stage.trained) for t, stage in stages]
    return work, len(due)


def _warn_of_losses(
    study: Study,
    finished_trials: FinishedTrials,
    planned: set[str],
    missing: Collection[str],
    display: Display,
) -> None:
    folder = finished_trials.folder
    if flaws := list(filter(None, map(finished_trials.flaw, missing))):
        display.warn(describe_damage(flaws))
    if outdated := sum(map(finished_trials.is_outdated, missing)):
        display.warn(outdated_warning(outdated, folder))
    DroppedTrials(study, folder, display).warn_at_start(planned)


def _preview_search(
    study: Study, finished_trials: FinishedTrials, display: Display
) -> tuple[list[_Work], int]:
    """Its trials depend on its results, so the counts are rough."""
    assert study.search
    for cell in study.cells[:MAX_ROWS] if study.axes else []:
        display.say(labels.assignments({k: cell.given[k] for k in study.axes if k in cell.given}))
    current = [
        i
        for entry in still_wanted(finished_trials.folder.earlier_entries(), study)
        for i in entry.ids
    ]
    lacking = [i for i in current if not finished_trials.has(i)]
    missing = max(0, study.size - len(current) + len(lacking))
    display.say(
        f"{study.name}: a search of {', '.join(study.search.space)} in "
        f"{wording.counted(len(study.cells), 'cell')}, about {study.size:,} trials, "
        f"{missing:,} missing."
    )
    _warn_of_losses(study, finished_trials, set(), lacking, display)
    ends = [
        changed_cell(cell, {key: end}, study.context).settings
        for cell in study.cells
        for key, dimension in study.search.space.items()
        for end in dimension.ends
    ]
    return [_Work(cell, missing / len(ends)) for cell in ends], missing


def _estimate(study: Study, work: list[_Work], trials: int, known: Costs, display: Display) -> None:
    if not trials:
        return
    counted: dict[str, int] = {}
    counts = [_parameters(study, w.cell, counted) for w in work]
    costs = [known.of(w.cell, count, w.trains) for w, count in zip(work, counts, strict=True)]
    shares = [(cost, cost.seconds * w.left) for cost, w in zip(costs, work, strict=True)]
    resources, cores, memory = study.resources, machine.cores(), room(machine.gigabytes())
    slots = max(1, min(int(cores / resources.cpus), resources.concurrency or trials, trials))
    used = min(cores, slots)  # Trials that share a core are no faster for it.

    def at_once(cost: estimates.Cost) -> int:
        return max(1, min(used, int(memory / (cost.peak() + WORKER_GIGABYTES))))

    total, peak = sum(seconds for _, seconds in shares), max(cost.peak() for cost in costs)
    longest = max(min(cost.seconds, seconds) for cost, seconds in shares)
    wall = max(longest, sum(seconds / at_once(cost) for cost, seconds in shares))
    busy = min(cores, math.ceil(max(map(at_once, costs)) * max(1, resources.cpus)))
    display.say(
        f"Estimate: {duration(total)} of core time, or {duration(wall + OVERHEAD_SECONDS)} on "
        f"{wording.counted(busy, 'core')}."
    )
    display.say(f"The largest trial needs about {peak:,.2f} GB, beyond what the libraries take.")
    if resources.cpus > cores:
        display.warn(f"resources.cpus is above the {wording.counted(cores, 'core')} allowed here")
    if any(forgoes_finish(w.cell) for w in work):
        display.warn("the exact finish will be skipped for learners with a weight_step")
    if (most := max(count or 0 for count in counts)) > MAX_FINISHED:
        display.warn(
            f"the exact finish will be skipped for learners of over {MAX_FINISHED:,} parameters, "
            f"and the largest here has {most:,}"
        )


def _parameters(study: Study, cell: Settings, counted: dict[str, int]) -> int | None:
    """Count the parameters of a learner that gets the finish, whose cost is their cube."""
    if not cell.get("train.finish_steps"):
        return None
    if not has_own_code(cell):
        return parameters(cell)
    shape = digest([section(cell, "learner"), cell["data.task"], cell.get("data.dim")])
    if shape not in counted:
        from study.trial import parameter_count

        counted[shape] = parameter_count(Trial(cell, 0).carrying(study.context.attachments))
    return counted[shape]
