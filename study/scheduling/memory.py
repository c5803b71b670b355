"""Which stacks fit in one machine's memory together."""

import heapq

# What the libraries take, in the driver together with Ray's own processes, and in each worker.
DRIVER_GIGABYTES, WORKER_GIGABYTES = 0.8, 0.5


def room(gigabytes: float) -> float:
    """What a machine with that much memory has for its workers."""
    return gigabytes - DRIVER_GIGABYTES


def fits(needs: list[float], slots: int, gigabytes: float) -> bool:
    """Whether stacks with these needs fit, whichever `slots` of them Ray runs at once."""
    return sum(need + WORKER_GIGABYTES for need in heapq.nlargest(slots, needs)) <= gigabytes
