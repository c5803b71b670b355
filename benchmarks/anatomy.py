"""The time of a training step by kind of work, from a clock around each call of the tape."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any
from unittest.mock import patch

from benchmarks.throughput import FAMILIES, ours, trials
from data import Streams
from study.trial.phases.optimizers import Soap
from study.trial.replay import tape
from study.trial.replay.tape import bind_call

STEPS = 2000
KINDS = ("Matrix products", "Other kernels", "Random bits", "SOAP's bases")


def row(family: str, T: int) -> str:
    spent = defaultdict[str, float](float)

    def clocked(kind: str, work: Callable[..., object]) -> Callable[..., None]:
        def call(*arguments: object) -> None:
            start = perf_counter()
            work(*arguments)
            spent[kind] += perf_counter() - start

        return call

    def prepared_with_clock(op: Any, *rest: Any) -> Callable[..., None]:
        return clocked(KINDS[0] if "mm" in op.name() else KINDS[1], bind_call(op, *rest))

    with (
        patch.object(tape, "bind_call", prepared_with_clock),
        patch.object(Streams, "redraw", clocked(KINDS[2], Streams.redraw)),
        patch.object(Soap, "conclude", clocked(KINDS[3], Soap.conclude)),
    ):
        clocked("all", ours)(trials(family, T, STEPS))
    shares = [spent[kind] / spent["all"] for kind in KINDS]
    return f"| {family} | {T} | " + " ".join(f"{s:.0%} |" for s in (*shares, 1 - sum(shares)))


def main() -> None:
    warnings.simplefilter("ignore")
    ours(trials("ssm", 2, 25))  # so that no row pays for imports
    print(f"| Family | T | {' | '.join(KINDS)} | The rest |")
    print("|---" * 7 + "|")
    for family in FAMILIES:
        for T in (2, 10):
            print(row(family, T), flush=True)
