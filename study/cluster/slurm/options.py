"""The options of `sbatch` for a study's jobs: the user's own, and default sizes."""

import argparse
import math
import shlex
from itertools import pairwise
from typing import NamedTuple, NoReturn

from study.preflight.costs import Costs
from study.scheduling.stacks import NODE_GIGABYTES, WORKER_GIGABYTES, stack_size
from study.settings.estimates import search_cost
from study.settings.study_file.study import Study
from study.settings.trials import Trial, has_user_code
from study.support.errors import StudyError

CUDA_GIGABYTES = 3.0  # of the main memory, for each process that uses a GPU
MARGIN = 1.5  # on a stack's estimated memory, as SLURM ends a job that takes more than it asked for
DRIVER_GIGABYTES, DRIVER_GIGABYTES_PER_TRIAL = 2.0, 4e-5
# The options that say how large a job is, by what they are about. They are for the workers alone.
_SIZES = {
    "cpus": ("--cpus-per-task", "-c", "--cpus-per-gpu", "--mincpus"),
    "memory": ("--mem", "--mem-per-cpu", "--mem-per-gpu"),
    "gpus": ("--gres", "--gpus", "-G", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket"),
    "other": ("--exclusive", "--tmp", "--gres-flags", "--gpu-bind", "--gpu-freq"),
}
_COUNTS = ("--nodes", "-N", "--ntasks", "-n", "--ntasks-per-node", "--ntasks-per-gpu")
_OURS = (
    *("--array", "-a", "--job-name", "-J", "--output", "-o", "--error", "-e", "--open-mode"),
    *("--chdir", "-D", "--wrap", "--signal", "--wait", "-W", "--test-only", "--clusters", "-M"),
    *("--quiet", "-Q", "--help", "-h", "--usage", "--version", "-V"),
)


class Given(NamedTuple):
    """The options that a user has typed."""

    words: list[str]
    sizes: set[str]  # the keys of `_SIZES` that they settle
    site_words: list[str]  # the others, such as an account or a time limit

    @classmethod
    def read(cls, text: str, flag: str) -> "Given":
        def refuse(cause: str) -> NoReturn:
            raise StudyError(f"{flag}: {cause}")

        try:
            words = shlex.split(text)
        except ValueError as error:
            refuse(str(error).lower())
        for before, word in pairwise(["", *words]):
            if not word.startswith("-") and (not before.startswith("-") or "=" in before):
                refuse(f'{word!r} is no option; write them as in "--account=lab --time=4:00:00"')
        parser = argparse.ArgumentParser(add_help=False)
        parser.error = refuse  # type: ignore[method-assign, assignment]
        for option in (*(x for kind in _SIZES.values() for x in kind), *_COUNTS, *_OURS):
            parser.add_argument(option, dest=option, nargs="?", default=argparse.SUPPRESS)
        parsed, site_words = parser.parse_known_args(words)
        for option, value in vars(parsed).items():
            if option in _OURS:
                refuse(f"{option} cannot be given, as `submit` names, places and follows its jobs")
            if option in _COUNTS and value != "1":
                refuse(f"{option} must be 1. Use --workers for more jobs, and -c for more cores")
        sizes = {kind for kind, options in _SIZES.items() if vars(parsed).keys() & options}
        return cls(words, sizes, site_words)


class JobSizes(NamedTuple):
    driver: list[str]  # options
    worker: list[str]
    stack_gigabytes: float  # that a worker job needs for each stack that it runs


def job_sizes(study: Study, costs: Costs, given: Given, for_driver: Given) -> JobSizes:
    """Return the options of both kinds of job. By default, a worker fits one stack or one GPU."""
    asked, gpus = study.resources, study.resources.gpus or 0
    largest = rehearsed = 0.0
    for cell in (x for one in study.cells for x in (one.settings, *study.search_ends(one))):
        cost = costs.of(cell)
        learners = stack_size(Trial(cell, 0), asked, False, cost)
        largest = max(largest, cost.peak(learners), search_cost(cell).peak())
        rehearsed = max(rehearsed, cost.peak() if has_user_code(cell) else 0)
    may_use_gpu = asked.gpus != 0 and (gpus or "gpus" in given.sizes)
    stack = MARGIN * largest + WORKER_GIGABYTES + (CUDA_GIGABYTES if may_use_gpu else 0)
    stacks = int(1 / gpus + 1e-9) if gpus else 1
    cpus = math.ceil(asked.cpus * stacks)
    worker = {
        "cpus": f"--cpus-per-task={cpus}",
        "memory": f"--mem-per-cpu={_megabytes(stack / asked.cpus + NODE_GIGABYTES / cpus)}",
    } | ({"gpus": "--gres=gpu:1"} if gpus else {})
    memory = DRIVER_GIGABYTES + DRIVER_GIGABYTES_PER_TRIAL * study.size + MARGIN * rehearsed
    driver = {"cpus": "--cpus-per-task=1", "memory": f"--mem={_megabytes(memory)}"}
    return JobSizes(
        [*_left_open(driver, for_driver), *given.site_words, *for_driver.words],
        [*_left_open(worker, given), *given.words],
        stack,
    )


def _left_open(defaults: dict[str, str], given: Given) -> list[str]:
    return [option for kind, option in defaults.items() if kind not in given.sizes]


def _megabytes(gigabytes: float) -> str:
    return f"{100 * math.ceil(gigabytes * 1e9 / 2**20 / 100)}M"
