"""A hybrid's step against the mean of its parents' steps, on one core."""

from functools import partial
from itertools import permutations, product
from statistics import mean

from benchmarks.cases import ROUND, Case, warm_descent
from benchmarks.timing import best_of_turns, cpu_seconds, print_header, print_row
from study.support.machine import processor_name
from study.trial.host import tuned_process

PARENTS = ("mamba", "deltanet", "gru")  # each with the transformer, in both orders


def main() -> None:
    print(f"One learner's step, on one core of {processor_name()}.\n")
    print_header("Case", "Mean of the parents, ms", "Hybrid, ms", "Ratio")
    for parent, width, T in product(PARENTS, (16, 64), (10, 50)):
        pair = parent, "transformer"
        cases = [Case(name, T, width) for name in (*pair, *map("+".join, permutations(pair)))]
        with tuned_process(threads=1):
            descents = [warm_descent(case.trials(_heads(case))) for case in cases]
            rounds = best_of_turns(*(partial(cpu_seconds, x.round, ROUND) for x in descents))
        times = [1e3 * seconds / ROUND for seconds in rounds]
        for case, time in zip(cases[2:], times[2:], strict=True):
            usual = mean(times[:2])
            print_row(case.name, f"{usual:.3g}", f"{time:.3g}", f"{time / usual:.2f}")


def _heads(case: Case) -> dict[str, int]:
    """Give a hybrid and both its parents the same heads, as its mixers share that setting."""
    return {} if case.family in ("mamba", "gru") else {"learner.heads": 4}
