"""The options of `sbatch` for a study's jobs: the user's own, and default sizes."""

import argparse
import math
import shlex
from itertools import pairwise
from typing import NoReturn

from study.cluster.slurm.submission import JobOptions
from study.preflight.costs import Costs
from study.scheduling.stacks import NODE_GIGABYTES, WORKER_GIGABYTES, stack_size
from study.settings.dotted import Settings
from study.settings.estimates import search_cost
from study.settings.study_file.resources import Resources
from study.settings.study_file.study import Study
from study.settings.trials import Trial, has_user_code
from study.support.errors import StudyError

CUDA_GIGABYTES = 3.0  # of the main memory, for each process that uses a GPU
MARGIN = 1.5  # on a stack's estimated memory, as SLURM ends a job that takes more than it asked for
DRIVER_GIGABYTES, DRIVER_GIGABYTES_PER_TRIAL = 2.0, 4e-5
_CPUS = ("--cpus-per-task", "-c", "--cpus-per-gpu", "--mincpus")
_MEMORY = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
_GPUS = ("--gpus", "-G", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket")
# The options that say how large a job is, which are for the workers alone.
_SIZES = (
    *(*_CPUS, *_MEMORY, *_GPUS, "--gres", "--gres-flags", "--gpu-bind", "--gpu-freq"),
    *("--exclusive", "--tmp", "--ntasks-per-gpu"),
)
_START = ("--begin", "-b", "--hold", "-H", "--dependency", "-d")  # for the first driver alone
_COUNTS = ("--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node")
_OURS = (
    *("--array", "-a", "--job-name", "-J", "--output", "-o", "--error", "-e", "--open-mode"),
    *("--chdir", "-D", "--wrap", "--signal", "--wait", "-W", "--test-only", "--clusters", "-M"),
    *("--quiet", "-Q", "--help", "-h", "--usage", "--version", "-V"),
)
_KNOWN = (*_SIZES, *_COUNTS, *_OURS)


class SbatchOptions:
    """The options that a user has typed, as the value of `flag`."""

    def __init__(self, text: str, flag: str) -> None:
        self.flag = flag
        try:
            self.words = shlex.split(text)
        except ValueError as error:
            self.refuse(str(error).lower())
        for before, word in pairwise(["", *self.words]):
            if not word.startswith("-") and (not before.startswith("-") or "=" in before):
                self.refuse(f'{word!r} is no option; write them as in "--account=lab --time=60"')
        if ours := self.values(*_OURS):
            self.refuse(f"{min(ours)} cannot be given, as `submit` names and follows its jobs")
        for option, value in self.values(*_COUNTS).items():
            if value != "1":
                self.refuse(f"{option} must be 1. Use --workers for more jobs, and -c for cores")

    def refuse(self, cause: str) -> NoReturn:
        raise StudyError(f"{self.flag}: {cause}")

    def _take(self, options: tuple[str, ...]) -> tuple[argparse.Namespace, list[str]]:
        parser = argparse.ArgumentParser(add_help=False)
        parser.error = self.refuse  # type: ignore[method-assign, assignment]
        for option in options:
            parser.add_argument(option, dest=option, nargs="?", const="", default=argparse.SUPPRESS)
        return parser.parse_known_args(self.words)

    def values(self, *options: str) -> dict[str, str]:
        """Return those of the options that were typed, in any spelling, with their values."""
        return {k: x for k, x in vars(self._take(_KNOWN)[0]).items() if k in options}

    def without(self, *options: str) -> list[str]:
        return self._take(options)[1]

    @property
    def has_gpus(self) -> bool:
        return bool(self.values(*_GPUS)) or "gpu" in self.values("--gres").get("--gres", "")


def stack_gigabytes(study: Study, costs: Costs, given: SbatchOptions) -> float:
    """Return the memory that a worker's job needs for each stack that it runs."""
    resources, largest = study.resources, 0.0
    for cell in _cells(study):
        learners = stack_size(Trial(cell, 0), resources, False, cost := costs.of(cell))
        largest = max(largest, cost.peak(learners), search_cost(cell).peak())
    on_gpu = given.has_gpus if resources.gpus is None else resources.gpus > 0
    return MARGIN * largest + WORKER_GIGABYTES + (CUDA_GIGABYTES if on_gpu else 0)


def job_options(
    study: Study, costs: Costs, given: SbatchOptions, for_driver: SbatchOptions
) -> JobOptions:
    rehearsed = max((costs.of(x).peak() for x in _cells(study) if has_user_code(x)), default=0)
    memory = DRIVER_GIGABYTES + DRIVER_GIGABYTES_PER_TRIAL * study.size + MARGIN * rehearsed
    size = [] if for_driver.values(*_CPUS) else ["--cpus-per-task=1"]
    size += [] if for_driver.values(*_MEMORY) else [f"--mem={_megabytes(memory)}"]
    return JobOptions(
        [*size, *given.without(*_SIZES), *for_driver.words],
        [*size, *given.without(*_SIZES, *_START), *for_driver.without(*_START)],
        _worker_options(study.resources, stack_gigabytes(study, costs, given), given),
    )


def _worker_options(resources: Resources, gigabytes: float, given: SbatchOptions) -> list[str]:
    """By default, a worker has room for one stack, or for those that share one GPU."""
    for option, value in given.values("--cpus-per-task", "-c").items():
        if value.isdigit() and int(value) < resources.cpus:
            given.refuse(
                f"{option} is {value}, and a stack needs resources.cpus={resources.cpus:g}"
            )
    cpus = math.ceil(resources.cpus * (int(1 / resources.gpus + 1e-9) if resources.gpus else 1))
    memory = _megabytes(gigabytes / resources.cpus + NODE_GIGABYTES / cpus)
    options = [] if given.values(*_CPUS) else [f"--cpus-per-task={cpus}"]
    options += [] if given.values(*_MEMORY) else [f"--mem-per-cpu={memory}"]
    options += given.without(*_START, "--mail-type")
    if resources.gpus and not given.has_gpus:  # The last --gres counts, so it repeats any other.
        options.append(f"--gres={','.join([*given.values('--gres').values(), 'gpu:1'])}")
    return options


def _cells(study: Study) -> list[Settings]:
    return [cell for one in study.cells for cell in (one.settings, *study.search_ends(one))]


def _megabytes(gigabytes: float) -> str:
    return f"{100 * math.ceil(gigabytes * 1e9 / 2**20 / 100)}M"
