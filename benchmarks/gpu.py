"""Every family on the GPU against the CPU, and how fast the GPU trains."""

import gc
import math
import multiprocessing
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from threading import Barrier
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.cases import CPU, ROUND, Case, state_of, warm_descent
from benchmarks.timing import print_header, print_row
from data import Batch
from study.settings import catalog
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.starts import Checkpoint
from study.support.privacy.secrets import one_line
from study.trial import GPU, Observer, run_stack, why_no_gpu
from study.trial.host import describe, tuned_gpu, tuned_process
from study.trial.phases.descent import Descent
from study.trial.replay import replayer

Settings = dict[str, Any]

TOLERANCE = 1e-4  # of a member's norm. TF32 would miss it.
# Even on a CPU, float32 moves a bare DeltaNet's gradient by 5e-5. So that one is taken in float64.
FLOAT64_TOLERANCE = 1e-10
# The last of the three rounds is replayed from end to end.
SHORT = {"train.steps": 3 * ROUND, "train.batch_size": 16, "data.train_length": 4}
SHORT |= {"eval.length": 8, "eval.sequences": 16}
VECTORS = SHORT | {"teacher.state_dim": 4, "teacher.width": 4, "data.dim": 4}
TOKENS = SHORT | {"data.task": "unique_copy", "learner.capacity": 16}
POSITIONS = ("relative", "absolute", "rotary", "alibi", "hard_alibi", "learned", "randomized")

RATED = [Case("ssm", 2), Case("transformer", 10)]
RATED += [Case(family, 10, 64) for family in ("transformer", "mamba", "deltanet", "gru")]
STACK_SIZES = (1, 8, 64, 512)
# Stacks whose steps are timed, each a change to the first.
TIMED = Case("transformer", 50, 64)
COMMON = {"learner.blocks": 2, "train.optimizer": "adamw"}
STEPS: dict[str, tuple[int, Settings]] = {
    "Transformer": (3, {}),
    "With SOAP": (3, {"train.optimizer": "soap"}),
    "4 blocks": (3, {"learner.blocks": 4}),
    "Width 16, 1 block": (3, {"learner.capacity": 16, "learner.blocks": 1}),
    "T = 10": (3, {"data.train_length": 10}),
    "Stack of 1": (1, {}),
    "Stack of 12": (12, {}),
    "Stack of 48": (48, {}),
}
WORKERS, SHARED_SECONDS = (1, 4, 8, 16), 2.0  # that share the device, and for how long
SECONDS = 480  # after which no further stack is measured
LONGEST_STACK = 10  # seconds of one measurement, after which the case gets no larger stack


def checks() -> Iterator[tuple[str, Settings]]:
    for family in (name for name, entry in catalog.FAMILIES.items() if entry.teaches):
        yield f"{family}, bare", VECTORS | {"teacher.family": family, "train.recipe": "quick"}
        yield f"{family}, residual", TOKENS | {"learner.family": family}
    for scheme in POSITIONS:
        learner = {"learner.family": "transformer", "learner.heads": 2, "learner.positions": scheme}
        yield f"{scheme} positions", TOKENS | learner
    hybrid = {"learner.family": "mamba+transformer", "learner.window": 3, "learner.blocks": 2}
    yield (
        "hybrid",
        TOKENS | hybrid | {"learner.positions": "forgetting", "learner.log_scaling": True},
    )
    long = {"data.train_length": 30, "eval.length": 32, "learner.positions": "learned"}
    yield "long batches", TOKENS | long | {"learner.family": "transformer"}
    until_fit = {"train.steps": "auto", "train.max_steps": 2100, "train.curriculum": True}
    yield "until it fits", TOKENS | until_fit | {"learner.family": "transformer"}
    yield "rules", SHORT | {"data.task": "arithmetic", "learner.family": "rules"}
    exact = {"train.recipe": "exact", "train.steps": 400, "eval.worst_fit": False}
    for family in ("ssm", "transformer"):
        yield f"{family}, exact finish", VECTORS | exact | {"teacher.family": family}


def outputs_and_gradients(
    trials: list[Trial], device: torch.device, dtype: torch.dtype
) -> list[Tensor]:
    """Return both in a row for each member, from weights and a batch that are made on the CPU."""
    source, state = state_of(trials), state_of(trials, device)
    for each in (source, state):
        each.cast(dtype)
    drawn = source.task.sample(source.streams("check"), source.spec.data.train_length, 16)
    batch = Batch._make(None if x is None else x.to(device) for x in drawn)
    state.learner.uniform = state.streams("check").uniform
    y = state.learner(batch.tokens).y
    parameters = [p for p, _ in state.learner.stacked_parameters()]
    loss = state.task.loss(y, batch).sum()
    gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
    rows = y.detach().flatten(1), torch.cat([x.flatten(1) for x in gradients], 1)
    return [x.to(CPU, torch.float64) for x in rows]


class Saver(Observer):
    """An observer that keeps the checkpoints of every round."""

    checkpoint_seconds = 0

    def __init__(self) -> None:
        self.rounds: list[list[Checkpoint]] = []

    def saved(self, checkpoints: list[Checkpoint]) -> None:
        self.rounds.append(checkpoints)


def check(settings: Settings, device: torch.device) -> tuple[list[float], list[str]]:
    """Return how far the outputs and the gradients are from the CPU's, and all that is wrong."""
    (cell,) = read_study(settings).cells
    trials = [Trial(cell.settings, seed) for seed in range(2)]
    in_float64 = settings.get("teacher.family") == "deltanet"
    dtype, limit = (torch.float64, FLOAT64_TOLERANCE) if in_float64 else (torch.float32, TOLERANCE)
    pairs = zip(*(outputs_and_gradients(trials, x, dtype) for x in (CPU, device)), strict=True)
    distances = [float(((b - a).norm(dim=1) / a.norm(dim=1)).max()) for a, b in pairs]
    first = run_stack(trials, observer=(saver := Saver()), device=device)
    with patch.object(replayer, "as_graph", lambda tape: None):
        second = run_stack(trials, device=device)
    starts = {trial.id: x for trial, x in zip(trials, saver.rounds[0], strict=True)}
    resumed = run_stack(trials, starts, device=device)
    weights = [[x.weights for x in run] for run in (first, second, resumed)]
    finishes = [x.record.finish for x in first if x.record.finish]
    faults = {
        "differs from the CPU": not all(distance <= limit for distance in distances),
        "diverges": any(x.record.diverged for x in first),
        "does not repeat without its graph": weights[1] != weights[0],
        "does not resume": weights[2] != weights[0] or not resumed[0].record.resumed_at,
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


def timed_descent(size: int, changes: Settings, device: torch.device) -> Descent:
    settings = TIMED.trials(COMMON | changes)[0].settings
    return warm_descent([Trial(settings, seed) for seed in range(size)], device)


def step_milliseconds(descent: Descent) -> float:
    return 1e3 / ROUND * min(wall_seconds(partial(descent.round, ROUND)) for _ in range(2))


def time_steps(device: torch.device) -> None:
    print_header("Milliseconds for a stack's step", "As a graph", "From the tape")
    for name, (size, changes) in STEPS.items():
        descent = timed_descent(size, changes, device)
        as_graph = f"{step_milliseconds(descent):.2f}" if descent.replayer.graph else ""
        descent.replayer.graph = None
        print_row(name, as_graph, f"{step_milliseconds(descent):.2f}")


def steps_per_second(place: int, barrier: Barrier, device: torch.device) -> list[float]:
    """Train beside each number of `WORKERS` in turn, or rest while it leaves this one out."""
    with tuned(device):
        descent, rates = timed_descent(3, {}, device), []
        for workers in WORKERS:
            barrier.wait(SECONDS)
            start, steps = time.perf_counter(), 0
            while place < workers and time.perf_counter() < start + SHARED_SECONDS:
                descent.round(ROUND)
                steps += ROUND
            rates.append(steps / (time.perf_counter() - start) if steps else 0)
        barrier.wait(SECONDS)  # Ending a process would disturb the others.
    return rates


def time_sharing(device: torch.device) -> None:
    spawn, most = multiprocessing.get_context("spawn"), max(WORKERS)
    with spawn.Manager() as manager, ProcessPoolExecutor(most, spawn) as pool:
        work = partial(steps_per_second, barrier=manager.Barrier(most), device=device)
        totals = map(sum, zip(*pool.map(work, range(most)), strict=True))
    print_header("Workers on the device", *map(str, WORKERS))
    print_row("Steps in a second, of all their stacks", *(f"{x:,.0f}" for x in totals))


@contextmanager
def tuned(device: torch.device) -> Iterator[None]:
    with tuned_process(threads=1), tuned_gpu() if device.type == "cuda" else nullcontext():
        yield


def main(device: torch.device = GPU) -> None:
    if device.type == "cuda" and (why := why_no_gpu()):
        return print(f"Skipped, as there is no GPU to use: {why}")
    print(f"On {describe(device)['processor']}, with torch {torch.__version__}.\n")
    until = time.perf_counter() + SECONDS
    with tuned(device):
        failed = check_all(checks(), device)
        print()
        time_steps(device)
        print()
        rate_all(RATED, STACK_SIZES, device, until)
    if device.type == "cuda":
        print()
        time_sharing(device)
    if failed:
        raise SystemExit(f"These checks fail: {'; '.join(failed)}")
