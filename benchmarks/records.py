"""Large finished studies of made-up records: loading the table, and a run with nothing due."""

import hashlib
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks.studies import write_study
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.folder import Folder
from study.support.imports import ROOT
from tests.helpers import OUTCOMES, made_up_record

SEEDS, WEIGHT_BYTES = 5, 16_000  # A learner and a teacher of the default size take as much.
GRID = {
    "train.recipe": ["long"],
    "teacher.family": ["deepset", "transformer", "ssm", "rnn"],
    "learner.capacity": list(range(8, 58, 2)),
    "data.train_length": list(range(2, 12)),
}
LOAD = "import sys, study; assert len(study.load(sys.argv[1]).table) == int(sys.argv[2])"
# It runs the rest of its arguments. A small parent keeps its own memory out of the child's peak.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def make_up(root: Path, count: int) -> Path:
    """Write a study file and its records, with numbers of full length, and return the file.

    Records that an earlier call has left stay as they are.
    """
    root.mkdir(exist_ok=True)
    rates = [(i + 1) / 1000 for i in range(count // (1000 * SEEDS))]
    file = write_study(root, "large", {"grid": GRID | {"train.lr": rates}, "seeds": SEEDS})
    if (root / "large").exists():
        return file
    (root / "large" / "records").mkdir(parents=True)
    folder, rng = Folder(root / "large"), np.random.default_rng(0)
    kinds = [OUTCOMES[name] for name in ("generalizes", "fits_only", "underfit")]
    for cell in read_study(file).cells:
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
    return file


def cost(*arguments: object, times: int = 1) -> Cost:
    """Return the median time and the peak memory of a whole Python process."""
    command = [sys.executable, "-c", PEAK, sys.executable, *map(str, arguments)]
    walls, peaks = [], []
    for _ in range(times):
        began = time.perf_counter()
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        peaks.append(float(subprocess.check_output(command, cwd=ROOT, env=env)))
        walls.append(time.perf_counter() - began)
    return Cost(median(walls), max(peaks))


def measure(root: Path, count: int) -> tuple[Cost, Cost]:
    run = ("run_study.py", "run", make_up(root, count), "--out", root)
    print(f"{root.name}: the first run, for the outputs: {cost(*run)}", flush=True)
    idle = cost(*run, times=3)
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
