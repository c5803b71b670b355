"""Whole commands, from start to exit. Each study needs a ROOT in which it has no records."""

import json
import os
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd
import psutil

COMMAND = (sys.executable, Path(__file__).parents[1] / "run_study.py")
COMPARED = {
    "train": {"recipe": "quick", "steps": 1000},
    "grid": {
        "teacher.family": ["deepset", "transformer", "ssm", "rnn"],
        "learner.capacity": [20, 32],
        "data.train_length": [2, 3, 4, 6, 10],
    },
    "seeds": 5,
}
TINY = {
    "teacher": {"family": "ssm", "state_dim": 2, "width": 2},
    "data": {"dim": 2, "train_length": 2},
    "train": {"recipe": "quick", "steps": 2, "batch_size": 4},
    "eval": {"length": 4, "sequences": 16},
    "seeds": 10,
}


class Usage(NamedTuple):
    wall: float
    driver_cpu: float
    trial_cpu: list[float]  # of each worker
    driver_gb: float


class Worker:
    """The CPU time of a worker's trials, which each have a thread. Those that last are Ray's."""

    def __init__(self) -> None:
        self.cpu, self.samples = 0.0, 0
        self.threads: dict[int, float] = {}
        self.seen: Counter[int] = Counter()

    def sample(self, process: psutil.Process) -> None:
        threads = {thread.id: thread.user_time + thread.system_time for thread in process.threads()}
        self.cpu, self.samples = sum(process.cpu_times()[:2]), self.samples + 1
        self.threads |= threads
        self.seen.update(threads.keys())

    def trial_cpu(self) -> float:
        lasting = [thread for thread, count in self.seen.items() if count > self.samples / 2]
        return self.cpu - sum(self.threads[thread] for thread in lasting)


def measure_usage(*command: object) -> Usage:
    start, gigabytes, driver_cpu = time.perf_counter(), 0.0, 0.0
    workers = defaultdict(Worker)
    driver = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.Error):
            gigabytes = max(gigabytes, driver.memory_info().rss / 1e9)
            driver_cpu = sum(driver.cpu_times()[:2])
            for child in driver.children(recursive=True):
                if child.pid in workers or child.name().startswith("ray::Implicit"):
                    workers[child.pid].sample(child)
        time.sleep(1)
    assert driver.returncode == 0
    trial_cpu = [worker.trial_cpu() for worker in workers.values()]
    return Usage(time.perf_counter() - start, driver_cpu, trial_cpu, gigabytes)


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), capture_output=True)
    return time.perf_counter() - start


def write_study(root: Path, name: str, study: dict[str, Any]) -> Path:
    path = root / f"{name}.json"
    path.write_text(json.dumps(study))
    return path


def commands(root: Path) -> None:
    """Time the commands that should answer at once."""
    bad = write_study(root, "bad", {"teacher.famly": "ssm"})
    for name, arguments in {
        "--help": ["--help"],
        "list": ["list"],
        "refusal": ["run", bad],
    }.items():
        print(f"{name}: {median(seconds(*COMMAND, *arguments) for _ in range(7)):.2f} s")


def start(root: Path) -> None:
    """Time `run smoke` in a new folder, which is more than half start-up and report."""
    command = *COMMAND, "run", "smoke"
    walls = [seconds(*command, "--out", root / f"start_{i}") for i in range(5)]
    assert all((root / f"start_{i}" / "smoke" / "report.html").exists() for i in range(5))
    print(f"run smoke: {median(walls):.1f} s")


def study(root: Path) -> None:
    """Time one study of 200 learners, on our stack and on the baseline."""
    file = write_study(root, "ours", COMPARED)
    walls = {
        "ours": measure_usage(*COMMAND, "run", file, "--out", root).wall,
        "theirs": measure_usage(
            sys.executable, "-m", "benchmarks.rivals.baseline", file, root / "theirs"
        ).wall,
    }
    for side, wall in walls.items():
        table = pd.read_csv(root / side / "results.csv")
        errors = table[["fit_nmse", "extrapolation_nmse"]].median().map("{:.1e}".format)
        print(f"{side}: {len(table)} learners in {wall:.0f} s, medians {errors.to_dict()}")
    print(f"Ratio: {walls['theirs'] / walls['ours']:.2f}")


def cores(root: Path) -> None:
    """Measure the share of capacity_map's core time that trials use."""
    usage = measure_usage(*COMMAND, "run", "capacity_map", "eval.worst_fit=false", "--out", root)
    available = usage.wall * len(os.sched_getaffinity(0))
    working = sum(usage.trial_cpu)
    print(
        f"capacity_map took {usage.wall:.0f} s. Of the core time, {working / available:.1%} went "
        f"to training and evaluation, and {usage.driver_cpu / available:.1%} to the driver."
    )


def scale(root: Path) -> None:
    """Time trials so small that only the overhead is left."""
    for count in (1000, 10_000):
        rates = [(i + 1) * 1e-5 for i in range(count // TINY["seeds"])]
        file = write_study(root, f"tiny_{count}", TINY | {"grid": {"train.lr": rates}})
        usage = measure_usage(*COMMAND, "run", file, "--out", root / f"scale_{count}")
        print(f"{count:,} trials: {usage.wall:.0f} s, driver {usage.driver_gb:.2f} GB", flush=True)
