"""How trials are run. None of it changes a trial's id."""

from dataclasses import dataclass

from study.settings.kinds import Integer, Kind, Real, positive


@dataclass(frozen=True)
class Resources:
    cpus: float = 1.0  # for each stack of learners
    gpus: float | None = None  # likewise; by default one, where torch can use it
    concurrency: int | None = None  # stacks at a time
    retries: int = 2  # of a trial whose worker was lost
    time_limit: float | None = None  # seconds for each trial
    check_seconds: float = 300.0  # for the rehearsal of one cell with code of the user's
    checkpoint_seconds: float = 120.0  # between a running trial's saves of its state
    memory_gb: float = 16.0  # the most that a trial, or a stack, may need
    stack: int | None = None  # learners trained together; by default chosen for the device


RESOURCE_KINDS: dict[str, Kind] = {
    "resources.cpus": positive(4096),
    "resources.gpus": Real(0, 1),
    "resources.concurrency": Integer(1, 10**6),
    "resources.retries": Integer(0, 100),
    "resources.time_limit": positive(),
    "resources.check_seconds": positive(),
    "resources.checkpoint_seconds": positive(),
    "resources.memory_gb": positive(),
    "resources.stack": Integer(1, 4096),
}
