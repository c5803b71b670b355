"""The `resources.*` keys, which say how trials are run. None of them changes a trial's id."""

from study.settings.kinds import Integer, Real, positive
from study.settings.setting import declares, setting


@declares("resources.")
class Resources:
    cpus: float = setting(positive(4096), default=1.0)
    """The cores for each stack of learners."""
    gpus: float | None = setting(Real(0, 1))
    """The GPUs for each stack. A fraction shares one, and 0 means the CPU.
    Default: 1 where a running node has one that torch can use, or else 0."""
    concurrency: int | None = setting(Integer(1, 10**6))
    """The most stacks that run at a time. Default: no limit."""
    retries: int = setting(Integer(0, 100), default=2)
    """The number of retries after a lost worker, counted since the furthest checkpoint."""
    time_limit: float | None = setting(positive())
    """The most seconds for a trial, each time that it starts or resumes. A stack gets the sum for
    its learners."""
    check_seconds: float = setting(positive(), default=300.0)
    """The most seconds for the rehearsal of each cell that has code of yours."""
    checkpoint_seconds: float = setting(positive(), default=120.0)
    """Seconds between the checkpoints of a running trial."""
    memory_gb: float = setting(positive(), default=16.0)
    """The memory for each stack. A trial whose settings need more is refused, and a model of yours
    that is measured to need more gets a warning."""
    stack: int | None = setting(Integer(1, 4096))
    """How many learners train together as one Tune trial. Default: chosen for the device."""
