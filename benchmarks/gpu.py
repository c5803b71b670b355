"""Every family on the GPU against the CPU, and the learners that the GPU trains in a minute."""

import gc
import math
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from benchmarks.cases import CPU, ROUND, Case, state_of, warm_descent
from benchmarks.timing import print_header, print_row
from data import Batch
from study.settings import catalog
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.privacy.secrets import one_line
from study.trial import GPU, run_stack, why_no_gpu
from study.trial.host import describe, tuned_process

Settings = dict[str, Any]

TOLERANCE = 1e-4  # of a member's norm. TF32 would miss it.
# The last of the three rounds is replayed from end to end.
SHORT = {"train.steps": 3 * ROUND, "train.batch_size": 16, "data.train_length": 4}
SHORT |= {"eval.length": 8, "eval.sequences": 16}
VECTORS = SHORT | {"teacher.state_dim": 4, "teacher.width": 4, "data.dim": 4}
TOKENS = SHORT | {"data.task": "unique_copy", "learner.capacity": 16}
POSITIONS = ("relative", "absolute", "rotary", "alibi", "hard_alibi", "learned", "randomized")

RATED = [Case("ssm", 2), Case("transformer", 10)]
RATED += [Case(family, 10, 64) for family in ("transformer", "mamba", "deltanet", "gru")]
STACK_SIZES = (1, 8, 64, 512)
SECONDS = 480  # after which no further stack is measured
LONGEST_STACK = 10  # seconds of one measurement, after which the case gets no larger stack


def checks() -> Iterator[tuple[str, Settings]]:
    for family in (name for name, entry in catalog.FAMILIES.items() if entry.teaches):
        yield f"{family}, bare", VECTORS | {"teacher.family": family, "train.recipe": "quick"}
        yield f"{family}, residual", TOKENS | {"learner.family": family}
    for scheme in POSITIONS:
        learner = {"learner.family": "transformer", "learner.heads": 2, "learner.positions": scheme}
        yield f"{scheme} positions", TOKENS | learner
    yield "rules", SHORT | {"data.task": "arithmetic", "learner.family": "rules"}
    exact = {"train.recipe": "exact", "train.steps": 400, "eval.worst_fit": False}
    for family in ("ssm", "transformer"):
        yield f"{family}, exact finish", VECTORS | exact | {"teacher.family": family}


def outputs_and_gradients(trials: list[Trial], device: torch.device) -> list[Tensor]:
    """Return both in a row for each member, from weights and a batch that are made on the CPU."""
    source, state = state_of(trials), state_of(trials, device)
    drawn = source.task.sample(source.streams("check"), source.spec.data.train_length, 16)
    batch = Batch._make(None if x is None else x.to(device) for x in drawn)
    state.learner.uniform = state.streams("check").uniform
    y = state.learner(batch.tokens).y
    parameters = [p for p, _ in state.learner.stacked_parameters()]
    loss = state.task.loss(y, batch).sum()
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    rows = y.detach().flatten(1), torch.cat([x.flatten(1) for x in gradients], 1)
    return [x.to(CPU, torch.float64) for x in rows]


def check(settings: Settings, device: torch.device) -> tuple[list[float], list[str]]:
    """Return how far the outputs and the gradients are from the CPU's, and all that is wrong."""
    (cell,) = read_study(settings).cells
    trials = [Trial(cell.settings, seed) for seed in range(2)]
    pairs = zip(*(outputs_and_gradients(trials, x) for x in (CPU, device)), strict=True)
    distances = [float(((b - a).norm(dim=1) / a.norm(dim=1)).max()) for a, b in pairs]
    first, second = (run_stack(trials, device=device) for _ in range(2))
    finishes = [x.record.finish for x in first if x.record.finish]
    faults = {
        "differs from the CPU": not all(distance <= TOLERANCE for distance in distances),
        "diverges": any(x.record.diverged for x in first),
        "does not repeat": [x.weights for x in first] != [x.weights for x in second],
        "has no exact fit": finishes and all(finish.ending != "exact" for finish in finishes),
    }
    return distances, [fault for fault, found in faults.items() if found]


def check_all(wanted: Iterable[tuple[str, Settings]], device: torch.device) -> list[str]:
    """Print a row for each check, and return the names of those that fail."""
    print_header("Learner", "Outputs differ by", "Gradients differ by", "Verdict")
    failed = []
    for name, settings in wanted:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", "a training step cannot be replayed")
                distances, faults = check(settings, device)
        except Exception as error:  # One fault must not hide the others.
            traceback.print_exc()
            distances, faults = [math.nan] * 2, [one_line(error)]
        print_row(name, *(f"{x:.0e}" for x in distances), ", ".join(faults) or "passes")
        failed += [name] if faults else []
    return failed


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def learners_per_minute(case: Case, size: int, device: torch.device) -> float:
    """Time the start of a stack and two rounds, and extend that to the recipe's steps."""
    settings, start = case.trials()[0].settings, time.perf_counter()
    descent = warm_descent([Trial(settings, seed) for seed in range(size)], device)
    seconds, left = time.perf_counter() - start, descent.train.steps - descent.state.history.step
    # A round ends by reading its losses, and so waits for the device.
    seconds += left / ROUND * min(wall_seconds(partial(descent.round, ROUND)) for _ in range(2))
    return 60 * size / seconds


def rate_all(cases: list[Case], sizes: Iterable[int], device: torch.device, until: float) -> None:
    """Print the rates. A blank was left out for time, as `until` had come or the stack is slow."""
    print_header("Learners trained in a minute", *(f"Stack of {size}" for size in sizes))
    for case in cases:
        cells, slow = [], False
        for size in sizes:
            if slow or (start := time.perf_counter()) > until:
                cells.append("")
                continue
            try:
                cells.append(f"{learners_per_minute(case, size, device):,.1f}")
            except torch.OutOfMemoryError:
                cells.append("out of memory")
            slow = time.perf_counter() - start > LONGEST_STACK
            gc.collect()  # A descent is part of a cycle, and holds the device's memory.
        print_row(case.name, *cells)


def main(device: torch.device = GPU) -> None:
    if device.type == "cuda" and (why := why_no_gpu()):
        return print(f"Skipped, as there is no GPU to use: {why}")
    print(f"On {describe(device)['processor']}, with torch {torch.__version__}.\n")
    until = time.perf_counter() + SECONDS
    with tuned_process(threads=1):
        failed = check_all(checks(), device)
        print()
        rate_all(RATED, STACK_SIZES, device, until)
    if failed:
        raise SystemExit(f"These checks fail: {'; '.join(failed)}")
