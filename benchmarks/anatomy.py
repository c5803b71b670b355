"""A step's share of the core's peak, and its time by kind of work, from a clock at each call."""

from functools import partial
from unittest.mock import patch

import torch

from benchmarks.cases import ROUND, Case, our_round
from benchmarks.flops import flops_per_step
from benchmarks.peak import peak_rate
from benchmarks.timing import best_of_turns, cpu_seconds, print_header, print_row
from models.compiler.arrays import Array
from models.compiler.chain import chained
from models.compiler.kernel import BoundLaunch, Kernel
from models.compiler.values import Index, emit
from models.kernels import qr
from study.support.machine import processor_name
from study.trial.host import tuned_process
from study.trial.replay import tape
from study.trial.replay.calls import Call

# Each kind of work, with words in the names of its kernels' modules. The first that fits counts.
KINDS = {
    "Products": ("product",),
    "Mixing over time": ("mixers", "recurrence", "convolution"),
    "Softmax and norms": ("softmax", "norms"),
    "Random bits and integers": ("random_bits", "ranking", "scalars"),
    "Elementwise": ("",),
}
TORCH, BASES, PYTHON = "torch's calls", "SOAP's bases", "Python"
COLUMNS = [*KINDS, TORCH, BASES, PYTHON]
ROUNDS = 10


@Kernel
def _count_ticks(total: Array, last: Array) -> None:
    """Add the processor's ticks since the last count to a total."""
    now = Index(emit("call i64 @llvm.readcyclecounter()"))
    total[0], last[0] = total[0] + now - last[0], now


def _module(call: Call) -> str:
    return call.module if isinstance(call, BoundLaunch) else ""


def _kind(call: Call) -> str:
    if not (module := _module(call)):
        return TORCH
    return next(kind for kind, words in KINDS.items() if any(x in module for x in words))


def shares(case: Case) -> list[float]:
    """Return the share of each column. The clock is a kernel, so Python's part stays as it is."""
    ticks, last = torch.zeros(len(COLUMNS), 1).long(), torch.zeros(1).long()

    def clock(kind: str) -> Call:
        return _count_ticks.prepare(ticks[COLUMNS.index(kind)], last).bind()

    def chained_with_clocks(calls: list[Call]) -> list[Call]:
        refreshes = qr.__name__ in map(_module, calls)
        pairs = ((call, clock(BASES if refreshes else _kind(call))) for call in calls)
        return chained([clock(PYTHON), *(x for pair in pairs for x in pair)])

    with patch.object(tape, "chained", chained_with_clocks):
        run = our_round(case)
    run()
    ticks.zero_()
    for _ in range(ROUNDS):
        run()
    return (ticks[:, 0] / ticks.sum()).tolist()


def main(cases: list[Case]) -> None:
    peak = peak_rate()
    print(f"One core of {processor_name()} reaches {peak}.\n")
    print_header("Case", "GFLOP/s", "Share of the peak", *COLUMNS)
    with tuned_process(threads=1):
        for case in cases:
            (seconds,) = best_of_turns(partial(cpu_seconds, our_round(case)))
            rate = flops_per_step(case) * ROUND * case.seeds / seconds
            parts = (f"{x:.0%}" for x in (rate / peak.flops, *shares(case)))
            print_row(case.name, f"{rate / 1e9:.0f}", *parts)
