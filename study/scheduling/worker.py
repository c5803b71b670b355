"""The function that a Tune trial runs on a worker.

All that it needs comes in its configuration, and all that it makes travels to the driver in its
reports. So a worker needs no shared disk and no route to MLflow.
"""

import os
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from traceback import format_exc
from typing import Any, Self

import ray
from ray import tune

from study.scheduling.bundle import close_to_others
from study.scheduling.prints import captured
from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.store.formats import Finished
from study.support.copies import as_on_the_users_machine
from study.support.environment import collect_garbage_rarely, widen_path
from study.support.imports import postponed
from study.support.secrets import one_line, redact

USERS_HOME = "CAPACITY_STUDY_HOME"  # A local Ray runs with a home folder of its own.


@dataclass(repr=False, eq=False)
class Assignment:
    """A stack, as the one value of a Tune trial's configuration.

    Tune would search a plain value for distributions, spell it out in names, and keep copies of it
    until the study ends. This one it only passes on, and the driver can empty it afterwards.
    """

    trials: list[Trial]
    starts: dict[str, Start]
    threads: int
    on_gpu: bool
    checkpoint_seconds: float
    path: list[str]  # where the driver finds modules

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def take(self) -> tuple[list[Trial], dict[str, Start]]:
        """Leaves it empty."""
        taken, self.trials, self.starts = (self.trials, self.starts), [], {}
        return taken


@dataclass(repr=False)
class News:
    """What a worker reports. Tune formats each report for a debug log, weights and all, unless it
    has no `repr`.
    """

    kind: str
    details: tuple[Any, ...]


class _Stopped(BaseException):
    """Tune ends a trial by SystemExit, which must not be taken for one of the user's code."""


def _send(kind: str, *details: Any) -> None:
    try:
        tune.report({"news": News(kind, details)})
    except SystemExit:
        raise _Stopped from None


def train(config: dict[str, Assignment]) -> None:
    """Reports `News`: "started", what its observer hears, and then "finished" or "crashed".

    If it was granted a GPU that torch cannot use, it reports only "unusable".
    """
    assignment = config["assignment"]
    collect_garbage_rarely()
    close_to_others()
    if not assignment.on_gpu:  # Ray leaves every GPU in view of a worker that was granted none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if USERS_HOME in os.environ:
        os.environ["HOME"] = os.environ[USERS_HOME]
    try:
        _train(assignment)
    except _Stopped:
        sys.exit()
    except Exception as error:  # Caught, as a trial that raises loses its warm worker.
        _send("crashed", *map(as_on_the_users_machine, (one_line(error), redact(format_exc()))))
        if assignment.on_gpu:  # After a failed CUDA assert, every later call in the process fails.
            raise


def _train(assignment: Assignment) -> None:
    trials, starts = assignment.take()  # Otherwise each report would carry them back.
    # Only workers pay for importing torch. Lightning imports torchmetrics, which would spend a
    # second on each of these modules, for metrics that no trial uses.
    with (
        postponed("scipy.signal", hamming=None),
        postponed("transformers", AutoModel=None, AutoTokenizer=None),
    ):
        from study.trial import CPU, GPU, Observer, guarded, run_stack, why_no_gpu
    widen_path(assignment.path)
    if assignment.on_gpu and (cause := why_no_gpu()):
        return _send("unusable", cause)

    class Reporter(Observer):
        checkpoint_seconds, sent = assignment.checkpoint_seconds, ""

        def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
            self.pass_prints_on()
            _send("progressed", step, share, losses)

        def saved(self, checkpoints: list[Checkpoint]) -> None:
            _send("saved", checkpoints)

        def trained(self, untested: list[Finished]) -> None:
            self.pass_prints_on()
            _send("trained", _placed(untested))

        def warn(self, text: str) -> None:
            _send("warn", text)

        def pass_prints_on(self) -> None:
            if (text := printed()) != self.sent:
                self.sent = text
                _send("printed", as_on_the_users_machine(redact(text)))

    _send("started")
    reporter, device = Reporter(), GPU if assignment.on_gpu else CPU
    with captured() if trials[0].own_code else nullcontext(str) as printed, guarded(trials[0]):
        try:
            finished = run_stack(trials, starts, reporter, assignment.threads, device)
        except Exception:
            reporter.pass_prints_on()
            raise
        reporter.pass_prints_on()
    _send("finished", [(record.dump(), weights) for record, weights in _placed(finished)])


def _placed(finished: list[Finished]) -> list[Finished]:
    """A record names the machine that trained its learner."""
    for record, _ in finished:
        record.host.setdefault("node", ray.get_runtime_context().get_node_id()[:12])
    return finished
