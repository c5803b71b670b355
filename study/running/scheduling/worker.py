"""The function that a Tune trial runs on a worker.

All that it needs comes in its configuration, and all that it makes travels to the driver in its
reports. So a worker needs no shared disk and no route to MLflow.
"""

import os
import traceback
from dataclasses import dataclass
from typing import Any, Self

import ray
from ray import tune

from study.settings.trials import Trial
from study.store.checkpoints import Checkpoint, Start
from study.support.environment import collect_garbage_rarely
from study.support.imports import postponed
from study.support.secrets import one_line, redact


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


def _send(kind: str, *details: Any) -> None:
    tune.report({"news": News(kind, details)})


def train(config: dict[str, Assignment]) -> None:
    """Reports `News`: "started", what its observer hears, and then "finished" or "crashed".

    If it was granted a GPU that torch cannot use, it reports only "unusable".
    """
    assignment = config["assignment"]
    trials, starts = assignment.take()  # Otherwise each report would carry them back.
    collect_garbage_rarely()
    if not assignment.on_gpu:  # Ray leaves every GPU in view of a worker that was granted none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    try:
        # Only workers pay for importing torch. Lightning imports torchmetrics, which would spend a
        # second on this module only to see whether it has that name.
        with postponed("scipy.signal", hamming=None):
            from study.trial import CPU, GPU, Observer, run_stack, why_no_gpu

        if assignment.on_gpu and (cause := why_no_gpu()):
            return _send("unusable", cause)

        class Reporter(Observer):
            checkpoint_seconds = assignment.checkpoint_seconds

            def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
                _send("progressed", step, share, losses)

            def saved(self, checkpoints: list[Checkpoint]) -> None:
                _send("saved", checkpoints)

            def warn(self, text: str) -> None:
                _send("warn", text)

        _send("started")
        device = GPU if assignment.on_gpu else CPU
        finished = run_stack(trials, starts, Reporter(), assignment.threads, device)
    except Exception as error:  # Caught, as a trial that raises loses its warm worker.
        _send("crashed", one_line(error), redact(traceback.format_exc()))
        if assignment.on_gpu:  # After a failed CUDA assert, every later call in the process fails.
            raise
        return
    for record, _ in finished:
        if not record.weights_from:  # A record names the machine that trained its learner.
            record.host["node"] = ray.get_runtime_context().get_node_id()[:12]
    _send("finished", [(record.dump(), weights) for record, weights in finished])
