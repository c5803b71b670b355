"""One side of a comparison, in a process of its own on one core.

The process may run another revision's code, so our packages are imported only after the builder.

    python -m benchmarks.side MODULE:FUNCTION
"""

import json
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Self

from benchmarks.timing import cpu_seconds

REPOSITORY = Path(__file__).parents[1]


def environment_for(tree: Path) -> dict[str, str]:
    """Return variables with which Python imports the tree's code, and today's benchmarks."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tree, REPOSITORY)))}


class Side:
    """A process that times rounds. `builder` names a function from a case to its warm `Round`."""

    def __init__(self, builder: str, tree: Path = REPOSITORY) -> None:
        self.builder = builder
        self.process = subprocess.Popen(
            [sys.executable, "-m", __name__, builder],
            cwd=tree,
            env=environment_for(tree),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if any(error):
            self.process.terminate()
        self.process.communicate()

    def prepare(self, case: tuple[Any, ...]) -> None:
        self._ask("prepare", *case)

    def round_seconds(self) -> float:
        return self._ask("round")

    def peak_megabytes(self) -> float:
        return self._ask("memory")

    def _ask(self, *request: object) -> float:
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise RuntimeError(f"{self.builder} failed, with the error above")
        return float(answer)


def _peak_megabytes() -> float:
    """Return the peak of the resident memory. `getrusage` would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def serve(builder: str) -> None:
    os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a library prints must not pass for an answer.
    build = pkgutil.resolve_name(builder)

    from benchmarks.cases import Case
    from study.trial.host import tuned_process

    # Only now, so that two sides can import at once. JAX starts its threads at its first call.
    core = max(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})
    with tuned_process(threads=1):  # A rival gains from it too.
        for request, *case in map(json.loads, sys.stdin):
            if request == "prepare":
                run, answer = build(Case(*case)), 0.0
            else:
                answer = cpu_seconds(run) if request == "round" else _peak_megabytes()
            print(answer, file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
