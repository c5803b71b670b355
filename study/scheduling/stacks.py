"""Grouping trials into stacks, each of which one Tune trial trains, and fitting them in memory."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable

from study.settings import estimates
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial

# The most values in one layer of a whole stack, and the most learners in it. On a CPU, a larger
# stack would not fit in the cache. On a GPU, the queue splits it further by the free memory.
_CPU_LIMITS = (300_000, 16)
_GPU_LIMITS = (50_000_000, 4096)
# What the libraries take, in the driver together with Ray's own processes, and in each worker.
DRIVER_GIGABYTES, WORKER_GIGABYTES = 0.8, 0.5
NODE_GIGABYTES = 0.6  # for the processes of a worker node that we start, apart from its workers


def fit_in_memory(needs: list[float], slots: int, gigabytes: float) -> bool:
    """Return whether stacks with these needs fit, whichever `slots` of them Ray runs at once."""
    return sum(need + WORKER_GIGABYTES for need in heapq.nlargest(slots, needs)) <= gigabytes


def learners_within(gigabytes: float, cost: estimates.Cost) -> int:
    """Return the most learners whose stack fits in that memory, or 1 if not even one does."""
    return max(1, int((gigabytes - cost.stack_gigabytes) / cost.gigabytes))


def stack_size(trial: Trial, resources: Resources, on_gpu: bool, cost: estimates.Cost) -> int:
    if resources.cpus >= 2 and not on_gpu:
        return 1  # Threads split a sum by the stack's size, which would change its rounding.
    values, most = _GPU_LIMITS if on_gpu else _CPU_LIMITS
    size = resources.stack or min(most, values // estimates.activations(trial.settings))
    return max(1, min(size, learners_within(resources.memory_gb, cost)))


def group_into_stacks(
    trials: list[Trial],
    resources: Resources,
    on_gpu: bool,
    slots: int,
    stage: Callable[[Trial], Hashable] = lambda trial: None,
    cost: Callable[[Trial], estimates.Cost] = lambda trial: estimates.cost(trial.settings),
) -> list[list[Trial]]:
    """Group trials of one shape and stage into stacks, longest first, so that the last is short."""
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.shape, stage(trial)].append(trial)
    stacks, trial_seconds = [], dict[str, float]()
    for group in groups.values():
        each = cost(group[0])
        trial_seconds |= {trial.id: each.seconds for trial in group}
        size = stack_size(group[0], resources, on_gpu, each)
        stacks += split(group, math.ceil(len(group) / size))

    def seconds(stack: list[Trial]) -> float:
        return len(stack) * trial_seconds[stack[0].id]

    # Where there are fewer stacks than slots, the longest are split, so that no core idles.
    while len(stacks) < min(slots, len(trials)) and not resources.stack:
        longest = max((stack for stack in stacks if len(stack) > 1), key=seconds)
        stacks.remove(longest)
        stacks += split(longest, 2)
    return sorted(stacks, key=seconds, reverse=True)


def split(group: list[Trial], parts: int) -> list[list[Trial]]:
    return [group[len(group) * i // parts : len(group) * (i + 1) // parts] for i in range(parts)]
