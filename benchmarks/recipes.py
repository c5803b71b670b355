"""The quick recipe against 10,000 steps of the paper's, on the paper's teachers."""

import time
from multiprocessing import get_context
from statistics import geometric_mean

from benchmarks.cases import CPU, FAMILIES
from study.results.by_trial.outcomes import outcome
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack

SEEDS = 3
COMMON = {"teacher.style": "paper", "teacher.hidden_layers": 2, "eval.length": 11}
RECIPES = ({"train.recipe": "paper", "train.steps": 10_000}, {"train.recipe": "quick"})


def row(family: str) -> str:
    seconds, errors = [], []
    for recipe in RECIPES:
        (cell,) = read_study(COMMON | recipe | {"teacher.family": family}).cells
        start = time.process_time()
        finished = run_stack([Trial(cell.settings, seed) for seed in range(SEEDS)], device=CPU)
        seconds.append((time.process_time() - start) / SEEDS)
        errors.append([outcome(record, cell.settings)["fit_nmse"] for record, _ in finished])
    sides = [f"{s:.1f} | {geometric_mean(e):.1e}" for s, e in zip(seconds, errors, strict=True)]
    better = sum(ours <= theirs for theirs, ours in zip(*errors, strict=True))
    return f"| {family} | {' | '.join(sides)} | {seconds[1] / seconds[0]:.2f} | {better} |"


def main() -> None:
    print("| Family | Paper, s | Its fit | Default, s | Its fit | Share of time | Seeds better |")
    print("|---" * 7 + "|")
    with get_context("spawn").Pool(2) as pool:
        print("\n".join(pool.map(row, FAMILIES, chunksize=1)))
