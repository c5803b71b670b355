"""A step's share of the core's peak, and its time by kind of work, from a clock at each call."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any
from unittest.mock import patch

from benchmarks.cases import ROUND, Case, flops_per_step, our_round
from benchmarks.peak import peak_rate
from benchmarks.timing import best_of_turns, cpu_seconds, print_header, print_row
from models.compiler.kernel import Launch
from study.support.machine import processor_name
from study.trial.host import tuned_process
from study.trial.phases.optimizers import Soap
from study.trial.replay import calls

# Each kind of work, with words in the names of its kernels' modules. The first that fits counts.
KINDS = {
    "Products": ("product",),
    "Mixing over time": ("mixers", "recurrence", "convolution"),
    "Softmax and norms": ("softmax", "norms"),
    "Random bits and integers": ("random_bits", "scalars"),
    "Elementwise": ("",),
}
TORCH, BASES = "torch's calls", "SOAP's bases"
ROUNDS = 3


def shares(case: Case) -> list[float]:
    spent, bind, by_torch = Counter[str](), Launch.bind, calls._by_torch

    def clocked(kind: str, work: Callable[..., object]) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            start = perf_counter()
            work(*arguments)
            spent[kind] += perf_counter() - start

        return call

    def bind_with_clock(launch: Launch, *rest: Any) -> Callable[..., None]:
        fitting = (k for k, words in KINDS.items() if any(x in launch.module for x in words))
        return clocked(next(fitting), bind(launch, *rest))

    with (
        patch.object(Launch, "bind", bind_with_clock),
        patch.object(calls, "_by_torch", lambda *x: clocked(TORCH, by_torch(*x))),
        patch.object(Soap, "conclude", clocked(BASES, Soap.conclude)),
    ):
        run = clocked("all", our_round(case))
        spent.clear()
        for _ in range(ROUNDS):
            run()
    found = [spent[kind] / spent["all"] for kind in (*KINDS, TORCH, BASES)]
    return [*found, 1 - sum(found)]


def main(cases: list[Case]) -> None:
    peak = peak_rate()
    print(f"One core of {processor_name()} reaches {peak}.\n")
    print_header("Case", "GFLOP/s", "Share of the peak", *KINDS, TORCH, BASES, "Python")
    with tuned_process(threads=1):
        for case in cases:
            (seconds,) = best_of_turns(partial(cpu_seconds, our_round(case)))
            rate = flops_per_step(case) * ROUND * case.seeds / seconds
            parts = (f"{x:.0%}" for x in (rate / peak.flops, *shares(case)))
            print_row(case.name, f"{rate / 1e9:.0f}", *parts)
