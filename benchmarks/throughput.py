"""Whole short trials against the baseline's on one core, and how near the core's peak ours are."""

import warnings
from functools import partial

from benchmarks.cases import CPU, Case, stacks_of
from benchmarks.flops import flops_per_step
from benchmarks.peak import peak_rate
from benchmarks.rivals import baseline
from benchmarks.timing import best_of_turns, cpu_seconds, print_header, print_means, print_row
from study.settings.trials import Trial
from study.trial import run_stack

STEPS = 200


def trials(family: str, T: int, steps: int = STEPS) -> list[Trial]:
    return Case(family, T).trials(
        {"train.steps": steps, "eval.length": T + 1, "eval.sequences": 16}
    )


def ours(made: list[Trial]) -> None:
    for stack in stacks_of(made):
        run_stack(stack, device=CPU)


def theirs(made: list[Trial]) -> None:
    for trial in made:
        baseline.train(trial.settings, trial.seed)


def main(cases: list[Case]) -> None:
    warnings.simplefilter("ignore")
    for side in (ours, theirs):  # so that neither pays for imports
        side(trials("ssm", 2, 25))
    peak, ratios = peak_rate(), []
    print(f"A core multiplies large matrices at {peak}.\n")
    print_header("Case", "Baseline, ms", "Ours, ms", "Ratio", "Share of the peak")
    for case in (case for case in cases if case.group == "teachers"):
        made = trials(case.family, case.T)
        best = best_of_turns(*(partial(cpu_seconds, side, made) for side in (theirs, ours)))
        slow, fast = (seconds / case.seeds / STEPS for seconds in best)
        ratios.append((case.group, slow / fast))
        times = f"{slow * 1e3:.2f}", f"{fast * 1e3:.2f}", f"{slow / fast:.1f}"
        print_row(case.name, *times, f"{flops_per_step(case) / fast / peak.flops:.0%}")
    print_means(ratios)
