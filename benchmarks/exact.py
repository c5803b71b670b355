"""The exact recipe's CPU time on one core, for learners of their teacher's size at T = 2."""

import time
from statistics import median

from benchmarks.throughput import CPU, FAMILIES
from study.results.outcomes import outcome
from study.settings.study_file import read_study
from study.settings.trials import Trial
from study.trial import run_stack

SIZES, SEEDS = (8, 20), 5
COMMON = {"train.recipe": "exact", "data.train_length": 2, "eval.length": 3, "eval.sequences": 16}


def row(family: str, size: int) -> str:
    """Each learner trains alone, which is slower than in a stack, and gives it its own time."""
    sizes = dict.fromkeys(("teacher.state_dim", "teacher.width", "data.dim"), size)
    (cell,) = read_study(COMMON | sizes | {"teacher.family": family}).cells
    seconds, steps, exact = [], [], 0
    for seed in range(SEEDS):
        start = time.process_time()
        ((record, _),) = run_stack([Trial(cell.settings, seed)], device=CPU)
        seconds.append(time.process_time() - start)
        steps.append(len(record.finish.errors) - 1 if record.finish else 0)
        exact += outcome(record, cell.settings)["convergence"] == "exact"
    figures = f"{record.parameters} | {median(seconds):.2f} | {median(steps)} | {exact}"
    return f"| {family} | {size} | {figures} |"


def main() -> None:
    print(f"| Family | Size | Parameters | CPU seconds | Steps of the finish | Exact, of {SEEDS} |")
    print("|---" * 6 + "|")
    for size in SIZES:
        for family in FAMILIES:
            print(row(family, size), flush=True)
