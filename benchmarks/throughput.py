"""Training throughput against the baseline's, on one core, and how near the core's peak it is."""

import time
import warnings
from collections.abc import Callable
from math import prod
from statistics import geometric_mean

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import baseline
from study.scheduling.stacks import group_into_stacks
from study.settings.study_file.resources import Resources
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack

FAMILIES = ("deepset", "transformer", "ssm", "rnn")
SEEDS, STEPS, REPEATS = 5, 200, 2
CPU = torch.device("cpu")
# torch's counter has no formula for the in-place product, in which SOAP keeps its statistics.
UNCOUNTED = {torch.ops.aten.baddbmm_: lambda _, a, b, **__: 2 * prod(a) * b[-1]}


def trials(family: str, T: int, steps: int = STEPS) -> list[Trial]:
    given = {"teacher.family": family, "data.train_length": T, "train.steps": steps}
    given["train.recipe"] = "quick"
    (cell,) = read_study(given | {"eval.length": T + 1, "eval.sequences": 16}).cells
    return [Trial(cell.settings, seed) for seed in range(SEEDS)]


def ours(made: list[Trial]) -> None:
    for stack in group_into_stacks(made, Resources(), on_gpu=False, slots=1):
        run_stack(stack, device=CPU)


def theirs(made: list[Trial]) -> None:
    for trial in made:
        baseline.train(trial.settings, trial.seed)


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def peak_rate() -> float:
    """Measure the FLOP/s of one large float32 matrix product."""
    torch.set_num_threads(1)
    a = torch.rand(1024, 1024)
    return 2 * 1024**3 / min(cpu_seconds(torch.mm, a, a) for _ in range(20))


def flops_per_step(family: str, T: int) -> float:
    """Count the FLOPs in a step's matrix products: of the teacher, learner and optimizer."""
    totals = []
    for steps in (2, 3):
        with FlopCounterMode(display=False, custom_mapping=UNCOUNTED) as counter:
            ours(trials(family, T, steps)[:1])
        totals.append(counter.get_total_flops())
    return totals[1] - totals[0]


def main() -> None:
    warnings.simplefilter("ignore")
    for side in (ours, theirs):  # so that neither pays for imports
        side(trials("ssm", 2, 25))
    peak, ratios = peak_rate(), []
    print(f"A core multiplies large matrices at {peak / 1e9:.0f} GFLOP/s.\n")
    print("| Family | T | Baseline, ms | Ours, ms | Ratio | Share of the peak |")
    print("|---" * 6 + "|")
    for family in FAMILIES:
        for T in (2, 10):
            made = trials(family, T)
            rounds = [[cpu_seconds(side, made) for side in (theirs, ours)] for _ in range(REPEATS)]
            slow, fast = (min(times) / SEEDS / STEPS for times in zip(*rounds, strict=True))
            ratios.append(slow / fast)
            share = flops_per_step(family, T) / fast / peak
            row = f"{family} | {T} | {slow * 1e3:.2f} | {fast * 1e3:.2f} | {slow / fast:.1f}"
            print(f"| {row} | {share:.0%} |", flush=True)
    print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")
