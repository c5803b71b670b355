"""Today's code against a release's. A ratio above 1 means that today's is faster."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.cases import Case
from benchmarks.side import REPOSITORY, Side, environment_for
from benchmarks.timing import print_header, print_means, print_row
from benchmarks.versus import OURS, step_milliseconds
from study.support.machine import cores, processor_name

RELEASE = "896f0dc"
PACKAGES = ("study", "models", "data")
# The release gives `smoke` neither a finish nor a search, so only the second does the same work.
SMOKE = {"smoke": 5, "smoke train.finish_steps=0": 5}  # with the number of runs
ATLAS = {"atlas train.steps=800 train.lr=0.01": 1}  # The release cannot train until it fits.
# What today's side of a study is also given, so that it trains the release's models.
AS_RELEASED = {"atlas": "train.recipe=quick learner.form=simplified"}


@contextmanager
def release_tree() -> Iterator[Path]:
    """Unpack the release into a temporary folder. Both trees get their bytecode in advance."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", RELEASE, *PACKAGES, "search_spaces", "run_study.py"]
        archive = subprocess.check_output(command, cwd=REPOSITORY)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
        for tree in (folder, REPOSITORY):
            subprocess.run([sys.executable, "-m", "compileall", "-q", *PACKAGES], cwd=tree)
        yield Path(folder)


def steps(cases: list[Case]) -> None:
    """Time a learner's step. Each case has new processes, so that the peak memory is its own."""
    print(f"One learner's step against {RELEASE}, on one core of {processor_name()}.\n")
    print_header("Case", "Release, ms", "Now, ms", "Ratio", "Release, MB", "Now, MB")
    ratios = []
    with release_tree() as tree:
        for case in cases:
            with Side("benchmarks.release_names:our_round", tree) as old, Side(OURS) as new:
                then, now = step_milliseconds(case, old, new)
                memory = [f"{side.peak_megabytes():.0f}" for side in (old, new)]
            ratios.append((case.group, then / now))
            print_row(case.name, f"{then:.3g}", f"{now:.3g}", f"{then / now:.2f}", *memory)
    print_means(ratios)


def run_seconds(tree: Path, arguments: str) -> float:
    """Time `run` from the command to the report, with no results and an empty cache."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "run_study.py", "run", *arguments.split(), "--out", out]
        variables = environment_for(tree) | {"XDG_CACHE_HOME": cache}
        start = time.perf_counter()
        done = subprocess.run(command, cwd=tree, env=variables, capture_output=True, text=True)
        seconds = time.perf_counter() - start
        assert not done.returncode and any(Path(out).glob("*/report.html")), done.stderr
    return seconds


def commands(runs: dict[str, int]) -> None:
    print(f"Whole commands against {RELEASE}, on {cores()} cores of {processor_name()}.\n")
    print_header("Command", "Median of", "Release, s", "Now, s", "Ratio")
    with release_tree() as old:
        for arguments, count in runs.items():
            todays = f"{arguments} {AS_RELEASED.get(arguments.split()[0], '')}"
            sides = (old, arguments), (REPOSITORY, todays)
            turns = [[run_seconds(*side) for side in sides] for _ in range(count)]
            then, now = map(median, zip(*turns, strict=True))
            print_row(f"run {arguments}", count, f"{then:.1f}", f"{now:.1f}", f"{then / now:.2f}")
