"""Keeping weights at even steps, though the number of steps may not be known in advance."""

from collections.abc import Callable

from study.store.starts import SavedWeights


def with_snapshot(
    saved: SavedWeights, step: int, count: int, weights: Callable[[], bytes]
) -> SavedWeights:
    """Add the weights of this step if they are due, and thin the rest to at most twice `count`."""
    interval = 1 << (step // (2 * count)).bit_length()  # It doubles as training goes on.
    firsts: dict[int, tuple[int, bytes]] = {}
    for snapshot in saved:
        firsts.setdefault(snapshot[0] // interval, snapshot)
    if step // interval not in firsts:
        firsts[step // interval] = step, weights()
    return tuple(firsts.values())


def evenly_spaced(saved: SavedWeights, end: int, count: int) -> SavedWeights:
    """Pick the weights that, with those at the `end`, come nearest to `count` even steps."""
    left, picked = [x for x in saved if x[0] < end], []
    for i in range(1, min(count, len(left) + 1)):
        picked.append(min(left, key=lambda x: abs(x[0] - end * i / count)))
        left.remove(picked[-1])
    return tuple(sorted(picked))
