"""Large finished studies of made-up records: five more trials, an idle run, and the table."""

import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.studies import write_study
from study.results.index import Index
from study.settings.study_file.grid import PlannedCell
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.support.imports import ROOT
from study.support.versions import code_digest
from tests.helpers import OUTCOMES, made_up_record

SEEDS, WEIGHT_BYTES = 5, 16_000  # A learner and a teacher of the default size take as much.
SHARED = {"train.recipe": "long", "train.steps": 200, "seeds": SEEDS}
GRID: dict[str, list[Any]] = {
    "teacher.family": ["deepset", "transformer", "ssm", "rnn"],
    "learner.capacity": list(range(8, 58, 2)),
    "data.train_length": list(range(2, 12)),
}
LOAD = "import sys, study; assert len(study.load(sys.argv[1]).table) == int(sys.argv[2])"
# It runs the rest of its arguments. A small parent keeps its own memory out of the child's peak.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the process, and of the children that it waited for
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.gigabytes:.2f} GB"


def study_file(root: Path, count: int, last_cell: bool = True) -> Path:
    """Write the file of a study of `count` trials, or of that study without its last cell."""
    grid = GRID | {"train.lr": [(i + 1) / 1000 for i in range(count // (1000 * SEEDS))]}
    last = {key: values[-1:] for key, values in grid.items()}
    blocks, rest = [], grid
    for key, values in grid.items():
        blocks.append(rest | {key: values[:-1]})
        rest = rest | {key: last[key]}
    return write_study(root, "large", SHARED | {"grid": [*blocks, last] if last_cell else blocks})


def make_up(root: Path, count: int) -> None:
    """Give each cell but the last its records, as if today's code had computed them.

    Made-up records that an earlier call has left stay as they are.
    """
    (root / "large" / "records").mkdir(parents=True, exist_ok=True)
    folder = Folder(root / "large")
    *cells, last = read_study(study_file(root, count)).cells
    for trial_id in (Trial(last.settings, seed).id for seed in range(SEEDS)):
        folder.record_path(trial_id).unlink(missing_ok=True)
        folder.weights_path(trial_id).unlink(missing_ok=True)
    if not folder.recorded_ids():
        return _write_records(folder, cells)
    index = Index(folder)  # A run would train them again, as no code gives their numbers.
    for trial in (Trial(cell.settings, seed) for cell in cells for seed in range(SEEDS)):
        if entry := index.get_if_sound(trial.id):
            index.confirm(entry, code_digest())
            index.row(trial.id, entry, trial.settings, trial.seed)
    index.save()


def _write_records(folder: Folder, cells: list[PlannedCell]) -> None:
    """Write records whose numbers have full length."""
    rng = np.random.default_rng(0)
    kinds = [OUTCOMES[name] for name in ("generalizes", "fits_only", "underfit")]
    for cell in cells:
        for seed in range(SEEDS):
            weights = rng.bytes(WEIGHT_BYTES)
            record = made_up_record(
                Trial(cell.settings, seed),
                **kinds[rng.integers(len(kinds))],
                weights_sha256=hashlib.sha256(weights).hexdigest(),
            )
            for curves in (record.measurements.fit, record.measurements.test):
                curves |= {name: x * rng.uniform(0.9, 1.1, len(x)) for name, x in curves.items()}
            folder.weights_path(record.id).write_bytes(weights)
            folder.record_path(record.id).write_bytes(record.dump())


def cost(*arguments: object, times: int = 1) -> Cost:
    """Return the median time and the peak memory of a whole Python process."""
    command = [sys.executable, "-c", PEAK, sys.executable, *map(str, arguments)]
    walls, used = [], []
    for _ in range(times):
        began = time.perf_counter()
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        used.append([*map(float, subprocess.check_output(command, cwd=ROOT, env=env).split())])
        walls.append(time.perf_counter() - began)
    cpus, peaks = zip(*used, strict=True)
    return Cost(median(walls), median(cpus), max(peaks))


def run(root: Path, count: int, last_cell: bool = True, times: int = 1) -> Cost:
    file = study_file(root, count, last_cell)
    return cost("run_study.py", "run", file, "--out", root, times=times)


def measure(root: Path, count: int) -> tuple[Cost, Cost]:
    make_up(root, count)
    first = run(root, count, last_cell=False)
    print(f"{root.name}: the first run, for the outputs: {first}", flush=True)
    idle = run(root, count, last_cell=False, times=3)
    print(f"{root.name}: a run that trains five more trials: {run(root, count)}", flush=True)
    table = cost("-c", LOAD, root / "large", count, times=3)
    print(f"{root.name}: the table: {table}. A run with nothing due: {idle}", flush=True)
    return table, idle


def without_the_index(root: Path, count: int) -> None:
    load = LOAD + "; print(study.load(sys.argv[1]).table.to_csv())"
    command = [sys.executable, "-c", load, str(root / "large"), str(count)]
    before = subprocess.check_output(command, cwd=ROOT)
    (root / "large" / ".index").unlink()
    assert subprocess.check_output(command, cwd=ROOT) == before
    (root / "large" / ".index").unlink()
    again = cost("-c", LOAD, root / "large", count)
    print(f"{root.name}: without the index, the table is the same: {again}", flush=True)


def main(root: Path) -> None:
    root = root.resolve()
    small, large = (measure(root / f"ours_{n}", n) for n in (10_000, 100_000))
    without_the_index(root / "ours_100000", 100_000)
    for name, few, many in zip(("Table", "Run"), small, large, strict=True):
        print(f"{name}: ten times the records take {many.seconds / few.seconds:.1f} times as long.")
