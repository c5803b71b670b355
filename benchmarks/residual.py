"""A step of a residual model on unique copy, against the baseline's, on one core."""

import warnings
from collections.abc import Callable
from itertools import product
from statistics import geometric_mean

from benchmarks import residual_baseline
from benchmarks.throughput import CPU, cpu_seconds
from data import Streams
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import host
from study.trial.phases.descent import Descent
from study.trial.phases.optimizers import REFRESH_EVERY
from study.trial.state import State

LEARNERS = {
    "transformer": {"learner.heads": 1, "learner.positions": "learned"},
    "mamba": {},
    "deltanet": {},
}
WIDTHS, LENGTHS = (16, 64), (10, 50)
WARM_UP, REPEATS = 4, 2
STEPS = REFRESH_EVERY  # of a timed run, so that each holds one refresh of SOAP's bases

Steps = Callable[[int], None]  # takes that many


def sides(family: str, width: int, T: int) -> tuple[Steps, Steps]:
    """Return functions that take steps of the baseline and of our model, both warmed up."""
    given = {"data.task": "unique_copy", "data.train_length": T, "learner.capacity": width}
    (cell,) = read_study(given | {"learner.family": family} | LEARNERS[family]).cells
    state = State([Spec.of(Trial(cell.settings, 0))], CPU)
    descent = Descent(state, warnings.warn)
    model = residual_baseline.Model(cell.settings, state.task.input_dim)
    sizes = [sum(p.numel() for p in m.parameters()) for m in (model, state.learner)]
    assert sizes[0] == sizes[1], sizes
    step, streams, batches = residual_baseline.stepper(model, cell.settings), Streams([0], "b"), []
    for _ in range(STEPS):
        batch = state.task.sample(streams, T, cell.settings["train.batch_size"])
        longest = int(batch.tokens.any(3).sum())
        batches.append([x[0, 0, :longest].T.contiguous() for x in (batch.tokens, batch.labels)])

    def theirs(count: int) -> None:
        for tokens, labels in batches[:count]:
            step(tokens, labels)

    def ours(count: int) -> None:
        for _ in range(count):
            descent.step(replaying=descent.optimizer.steps_taken > 1)

    theirs(WARM_UP)
    ours(WARM_UP)
    return theirs, ours


def main(families: tuple[str, ...] = tuple(LEARNERS)) -> None:
    print("| Family | Width | T | Baseline, ms | Ours, ms | Ratio |\n" + "|---" * 6 + "|")
    with host.tuned_process(threads=1):  # for both sides
        for family in families:
            ratios = []
            for width, T in product(WIDTHS, LENGTHS):
                both = sides(family, width, T)
                rounds = [[cpu_seconds(side, STEPS) for side in both] for _ in range(REPEATS)]
                slow, fast = (1e3 * min(times) / STEPS for times in zip(*rounds, strict=True))
                ratios.append(slow / fast)
                row = f"{family} | {width} | {T} | {slow:.1f} | {fast:.1f} | {slow / fast:.2f}"
                print(f"| {row} |", flush=True)
            print(f"| {family} | Geometric mean | | | | {geometric_mean(ratios):.2f} |", flush=True)
