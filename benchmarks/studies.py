"""Whole commands, from start to exit. Each study needs a ROOT in which it has no records."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd
import psutil

COMMAND = (sys.executable, Path(__file__).parents[1] / "run_study.py")
COMPARED = {
    "train.steps": 1000,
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
    "train": {"steps": 2, "batch_size": 4},
    "eval": {"length": 4, "sequences": 16},
    "seeds": 10,
}


class Usage(NamedTuple):
    wall: float
    driver_cpu: float
    worker_cpu: list[float]
    driver_gb: float


def watch(*command: object) -> Usage:
    start, gigabytes, driver_cpu, workers = time.perf_counter(), 0.0, 0.0, {}
    driver = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        with suppress(psutil.Error):
            gigabytes = max(gigabytes, driver.memory_info().rss / 1e9)
            driver_cpu = sum(driver.cpu_times()[:2])
            for child in driver.children(recursive=True):
                if child.pid in workers or child.name().startswith("ray::Implicit"):
                    workers[child.pid] = sum(child.cpu_times()[:2])
        time.sleep(1)
    assert driver.returncode == 0
    return Usage(time.perf_counter() - start, driver_cpu, list(workers.values()), gigabytes)


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), capture_output=True)
    return time.perf_counter() - start


def written(root: Path, name: str, study: dict[str, Any]) -> Path:
    path = root / f"{name}.json"
    path.write_text(json.dumps(study))
    return path


def commands(root: Path) -> None:
    """The commands that should answer at once."""
    bad = written(root, "bad", {"teacher.famly": "ssm"})
    for name, arguments in {
        "--help": ["--help"],
        "list": ["list"],
        "refusal": ["run", bad],
    }.items():
        print(f"{name}: {median(seconds(*COMMAND, *arguments) for _ in range(7)):.2f} s")


def study(root: Path) -> None:
    """One study of 200 learners, on our stack and on the baseline."""
    file = written(root, "ours", COMPARED)
    walls = {
        "ours": watch(*COMMAND, "run", file, "--out", root).wall,
        "theirs": watch(sys.executable, "-m", "benchmarks.baseline", file, root / "theirs").wall,
    }
    for side, wall in walls.items():
        table = pd.read_csv(root / side / "results.csv")
        errors = table[["fit_nmse", "extrapolation_nmse"]].median().map("{:.1e}".format)
        print(f"{side}: {len(table)} learners in {wall:.0f} s, medians {errors.to_dict()}")
    print(f"Ratio: {walls['theirs'] / walls['ours']:.2f}")


def cores(root: Path) -> None:
    """The share of capacity_map's core time that the workers use, less their imports."""
    imports = min(seconds(sys.executable, "-c", "import ray.tune, study.trial") for _ in range(2))
    usage = watch(*COMMAND, "run", "capacity_map", "--out", root)
    available = usage.wall * len(os.sched_getaffinity(0))
    working = sum(max(0, cpu - imports) for cpu in usage.worker_cpu)
    print(
        f"capacity_map took {usage.wall:.0f} s. Of the core time, {working / available:.1%} went "
        f"to training and evaluation, and {usage.driver_cpu / available:.1%} to the driver."
    )


def scale(root: Path) -> None:
    """Trials so small that only the overhead is left."""
    for count in (1000, 10_000):
        rates = [(i + 1) * 1e-5 for i in range(count // TINY["seeds"])]
        file = written(root, f"tiny_{count}", TINY | {"grid": {"train.lr": rates}})
        usage = watch(*COMMAND, "run", file, "--out", root)
        print(f"{count:,} trials: {usage.wall:.0f} s, driver {usage.driver_gb:.2f} GB", flush=True)
