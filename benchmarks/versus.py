"""A learner's step against each rival's, on one core. A ratio above 1 means that ours is faster."""

from importlib.metadata import version
from importlib.util import find_spec

from benchmarks.cases import ROUND, Case
from benchmarks.side import Side
from benchmarks.timing import best_of_turns, print_header, print_means, print_row
from study.support.machine import processor_name

OURS = "benchmarks.as_worker:our_round"
WITHOUT_RIVAL = ("gru",)


def step_milliseconds(case: Case, *sides: Side) -> list[float]:
    """Return each side's time for one learner's step."""
    for side in sides:
        side.prepare(case)
    rounds = best_of_turns(*(side.round_seconds for side in sides))
    return [1e3 * seconds / ROUND / case.seeds for seconds in rounds]


def compare(rival: str, builder: str, cases: list[Case]) -> None:
    if not (cases := [case for case in cases if case.group not in WITHOUT_RIVAL]):
        return print(f"{rival} runs none of these cases.")
    print(f"One learner's step, on one core of {processor_name()}.\n")
    print_header("Case", f"{rival}, ms", "Ours, ms", "Ratio")
    ratios = []
    with Side(f"benchmarks.rivals.{builder}") as their_side, Side(OURS) as our_side:
        for case in cases:
            theirs, ours = step_milliseconds(case, their_side, our_side)
            ratios.append((case.group, theirs / ours))
            print_row(case.name, f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}")
    print_means(ratios)


def jax(cases: list[Case], builder: str = "fastest") -> None:
    if not find_spec("jax"):
        return print(
            "Skipped, as JAX is missing. `make bench` or `pip install '.[bench]'` adds it."
        )
    compare(f"JAX {version('jax')}", f"jax_training:{builder}", cases)


def jax_padded(cases: list[Case]) -> None:
    """Compare with JAX on batches that are padded to one length, as is usual."""
    jax([case for case in cases if case.width], "padded")


def eager(cases: list[Case]) -> None:
    compare("Eager torch", "torch_training:eager", [case for case in cases if case.width])


def compiled(cases: list[Case]) -> None:
    print("Mamba and DeltaNet are left out, as the compiler unrolls their loops over time.\n")
    quick = [case for case in cases if case.group in ("teachers", "transformer")]
    compare("torch.compile", "torch_training:compiled", quick)
