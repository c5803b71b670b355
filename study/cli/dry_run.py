"""`run --dry-run`, which shows what would run, and estimates its time and memory."""

import math
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.table import Column, Table
from rich.text import Text

from study.preflight.checks import check_study
from study.preflight.code_check import CodeCheck
from study.preflight.costs import Costs
from study.preflight.process import PreflightProcess
from study.report import labels
from study.reuse.dropped import DroppedTrials, still_wanted
from study.reuse.finished import FinishedTrials, describe_damage, outdated_warning
from study.reuse.resume import StartingPoints
from study.scheduling.stacks import DRIVER_GIGABYTES, WORKER_GIGABYTES
from study.settings import estimates
from study.settings.budget import BUDGET
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import Settings, section
from study.settings.sections.train import MAX_FINISHED, skips_finish_for_grid
from study.settings.study_file.study import Study
from study.settings.trials import Trial, control_of, controls, digest, has_user_code
from study.store.folder import Folder
from study.store.s3_bucket import check_uri
from study.support import machine
from study.support.display import Display, duration, duration_range
from study.support.wording import counted
from study.tracking.target import Target

MAX_ROWS = 500
OVERHEAD_SECONDS = 15  # starting Ray, and writing the report


class _Work(NamedTuple):
    cell: Settings
    trials: float  # how many trials it stands for
    left: float = 1.0  # the share of each that is left to do
    trains: bool = True
    tests: bool = True  # If not, only the search for the worst exact fit is left.


def preview(
    study: Study, root: Path, display: Display, uri: str | None = None, storage: str | None = None
) -> None:
    """Check a study, with its tracking URI and storage, and print what running it would take."""
    Target.of(root, uri)
    if storage:
        check_uri(storage)
    folder = Folder(root / study.name)
    folder.refuse_if_foreign()
    with closing(PreflightProcess(study.resources.check_seconds)) as preflight:
        stored = FinishedTrials(folder, CodeCheck(study, preflight, display).passes)
        study = check_study(study, preflight, display, stored)
        if work := (_preview_search if study.search else _preview_grid)(study, stored, display):
            _print_estimate(study, work, Costs(study, preflight, display), display)


def _preview_grid(study: Study, stored: FinishedTrials, display: Display) -> list[_Work]:
    """Print how many trials each cell lacks, and return the work that is left."""
    cells = [cell.settings for cell in study.cells]
    chosen = ["learner.width"] if any(cell.get(BUDGET) for cell in cells) else []
    keys = list(dict.fromkeys([*study.axes, *chosen]))
    columns = (Column(name, overflow="fold") for name in (*keys, "missing"))
    table, planned, missing = Table(*columns, box=box.SIMPLE_HEAD), set[str](), dict[str, Trial]()
    unsearched: dict[str, Trial] = {}
    for number, cell in enumerate(cells + controls(cells)):
        trials = [Trial(cell, seed) for seed in study.seeds]
        lacking = [t for t in trials if not stored.has(t.id) or stored.lacks_examples(t.id, t)]
        planned.update(trial.id for trial in trials)
        missing |= {trial.id: trial for trial in lacking}
        unsearched |= {trial.id: trial for trial in trials if stored.lacks_search(trial)}
        if number < MAX_ROWS:
            values = [Text("" if cell.get(key) is None else str(cell[key])) for key in keys]
            control = " (control)" if number >= len(cells) else ""
            table.add_row(*values, f"{len(lacking)} of {len(trials)}{control}")
    display.console.print(table)
    cut = f" (the first {MAX_ROWS} are shown)" if len(cells) > MAX_ROWS else ""
    sizes = f"{counted(len(cells), 'cell')}{cut}, {counted(len(planned), 'trial')}"
    display.say(f"{study.name}: {sizes}, {len(missing):,} missing.")
    _warn_of_losses(study, stored, planned, missing, display)
    due = [t for t in missing.values() if stored.has(t.id) or not stored.elsewhere(t.id)]
    starts = StartingPoints(stored, display.warn)
    stages = [starts.claim(trial) for trial in due]
    savings = {
        "be copied from other studies under this root": len(missing) - len(due),
        "skip training, as their learner is stored or shared": sum(s.trained for s in stages),
        "go on from a checkpoint": sum(bool(s.step) for s in stages),
    }
    for saving, count in savings.items():
        if count:
            display.say(f"Of the missing, {count:,} can {saving}.")
    if unsearched:
        learners = counted(len(unsearched), "stored learner")
        display.say(f"The search for the worst exact fit is missing for {learners}.")
    pairs = zip(due, stages, strict=True)
    work = [_Work(t.settings, 1, 1 - stage.share(t), not stage.trained) for t, stage in pairs]
    return work + [_Work(t.settings, 1, trains=False, tests=False) for t in unsearched.values()]


def _preview_search(study: Study, stored: FinishedTrials, display: Display) -> list[_Work]:
    """Print roughly what a search has left to do, as its trials depend on its results."""
    assert study.search
    for cell in study.cells[:MAX_ROWS] if study.axes else []:
        display.say(labels.assignments({k: cell.given[k] for k in study.axes if k in cell.given}))
    entries = still_wanted(stored.folder.earlier_entries(), study)
    current = [i for entry in entries for i in entry.ids]
    lacking = [i for i in current if not stored.has(i)]
    missing = max(0, study.size - len(current) + len(lacking))
    display.say(
        f"{study.name}: a search of {', '.join(study.search.space)} in "
        f"{counted(len(study.cells), 'cell')}, about {study.size:,} trials, {missing:,} missing."
    )
    _warn_of_losses(study, stored, set(), lacking, display)
    ends = [end for cell in study.cells for end in study.search_ends(cell)]
    return [_Work(cell, missing / len(ends)) for cell in ends] if missing else []


def _warn_of_losses(
    study: Study, stored: FinishedTrials, planned: set[str], due: Collection[str], display: Display
) -> None:
    if flaws := list(filter(None, map(stored.flaw, due))):
        display.warn(describe_damage(flaws))
    if outdated := sum(map(stored.is_outdated, due)):
        display.warn(outdated_warning(outdated, stored.folder))
    DroppedTrials(study, stored.folder, display).warn_at_start(planned)


def _print_estimate(study: Study, work: list[_Work], known: Costs, display: Display) -> None:
    cache: dict[str, int] = {}
    counts = [_finish_parameters(study, w.cell, cache) for w in work]
    shares, searching = list[tuple[estimates.Cost, float]](), 0.0  # each cost, and its seconds
    for w, count in zip(work, counts, strict=True):
        if w.tests:
            cost = known.of(w.cell, count, w.trains)
            shares.append((cost, cost.seconds * w.trials * w.left))
        is_control = w.cell["data.split"] == "length" and w.cell == control_of(w.cell)
        if w.cell["eval.worst_fit"] and not is_control:
            cost = estimates.search_cost(w.cell, count)
            shares.append((cost, cost.seconds * w.trials))
            searching += cost.seconds * w.trials
    costs = [cost for cost, _ in shares]
    cpus, cores, trials = study.resources.cpus, machine.cores(), round(sum(w.trials for w in work))
    # Trials that share a core are no faster for it.
    slots = min(cores, int(cores / cpus), study.resources.concurrency or trials, trials)
    memory = machine.gigabytes() - DRIVER_GIGABYTES

    def at_once(cost: estimates.Cost) -> int:
        return max(1, min(slots, int(memory / (cost.peak() + WORKER_GIGABYTES))))

    def times(parts: list[tuple[estimates.Cost, float]]) -> tuple[float, float]:
        """Return the core time and the wall time."""
        longest = max(min(cost.seconds, seconds) for cost, seconds in parts)
        shared = sum(seconds / at_once(cost) for cost, seconds in parts)
        return sum(seconds for _, seconds in parts), max(longest, shared) + OVERHEAD_SECONDS

    soonest = [(x, seconds * (1 - x.spared_seconds / x.seconds)) for x, seconds in shares]
    total, wall = map(duration_range, times(soonest), times(shares))
    peak = max(cost.peak() for cost in costs)
    busy = counted(min(cores, math.ceil(max(map(at_once, costs)) * max(1, cpus))), "core")
    display.say(f"Estimate: {total} of core time, or {wall} on {busy}.")
    if soonest != shares:
        display.say(
            "The shorter time holds if every learner fits at once, and the longer if each takes "
            "all of train.max_steps."
        )
    if searching:
        display.say(
            f"Of the core time, {duration(searching)} is the search for the worst exact fit, if "
            "all learners get one. eval.worst_fit=false leaves it out."
        )
    display.say(f"The largest trial needs about {peak:,.2f} GB, beyond what the libraries take.")
    if cpus > cores:
        display.warn(f"resources.cpus is above the {counted(cores, 'core')} allowed here")
    if any(skips_finish_for_grid(w.cell) for w in work):
        display.warn("the exact finish will be skipped for learners with a weight_step")
    if (most := max(count or 0 for count in counts)) > MAX_FINISHED:
        display.warn(
            f"the exact finish will be skipped for learners of over {MAX_FINISHED:,} parameters, "
            f"and the largest here has {most:,}"
        )


def _finish_parameters(study: Study, cell: Settings, cache: dict[str, int]) -> int | None:
    """Count the parameters of a learner that gets the finish, whose cost is their cube."""
    if not cell.get("train.finish_steps"):
        return None
    if not has_user_code(cell):
        return parameters(cell)
    shape = digest([section(cell, "learner"), cell["data.task"], cell.get("data.dim")])
    if shape not in cache:
        from study.trial import parameter_count

        cache[shape] = parameter_count(Trial(cell, 0).with_attachments(study.context.attachments))
    return cache[shape]
