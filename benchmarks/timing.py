"""Timing by the processor's clock, and comparing two sides that take turns."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import geometric_mean

FEWEST_TURNS, MOST_TURNS = 3, 30
ENOUGH_SECONDS = 2.0  # for all sides together, after which no further turn starts


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def best_of_turns(*sides: Callable[[], float]) -> list[float]:
    """Let the sides take turns, and return the fewest seconds that each reports."""
    turns: list[list[float]] = []
    while len(turns) < FEWEST_TURNS or (
        len(turns) < MOST_TURNS and sum(map(sum, turns)) < ENOUGH_SECONDS
    ):
        turns.append([side() for side in sides])
    return [min(seconds) for seconds in zip(*turns, strict=True)]


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*names: str) -> None:
    print_row(*names)
    print("|---" * len(names) + "|")


def print_means(ratios: Iterable[tuple[str, float]]) -> None:
    """Print the geometric mean and the lowest of each group's ratios."""
    groups = defaultdict[str, list[float]](list)
    for group, ratio in ratios:
        groups[group].append(ratio)
    print()
    print_header("Group", "Geometric mean of the ratios", "Lowest")
    for group, found in groups.items():
        print_row(group, f"{geometric_mean(found):.2f}", f"{min(found):.2f}")
