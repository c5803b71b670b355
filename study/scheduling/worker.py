"""The function that a Tune trial runs on a worker.

All that it needs comes in its configuration, and all that it makes travels to the driver in its
reports. So a worker needs no shared disk and no route to MLflow.
"""

import os
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from traceback import format_exc
from typing import Any, NamedTuple, Self

import ray
from ray import tune

from study.scheduling.own_ray.departure import holding_unsaved_work, node_is_leaving
from study.scheduling.own_ray.preparation import USERS_HOME
from study.scheduling.runtime import make_job_folder_private
from study.scheduling.worker_imports import import_trial_package
from study.settings.trials import Trial
from study.store.formats import Finished
from study.store.starts import Checkpoint, Start
from study.support.errors import is_out_of_gpu_memory
from study.support.paths import with_original_paths
from study.support.privacy.secrets import one_line, redact
from study.support.processes.environment import (
    collect_garbage_rarely,
    extend_search_path,
    let_forks_be_terminated,
)

KEPT_BYTES = 32_000  # of the start of what the user's code prints, and as many of the end


@dataclass(repr=False, eq=False)
class Assignment:
    """A stack and how to run it, as the one value of a Tune trial's configuration.

    Tune would search a plain value for distributions, spell it out in names, and keep copies of it
    until the study ends. This one it only passes on, and the driver can empty it afterwards.
    """

    trials: list[Trial]
    starts: dict[str, Start]
    threads: int
    on_gpu: bool
    checkpoint_seconds: float
    path: list[str]  # where the driver finds modules
    user_code: bool  # whether any trial of the study has some
    only_measures: bool = False  # the GPU's free memory, by which the driver then sizes stacks

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def take(self) -> tuple[list[Trial], dict[str, Start]]:
        """Remove and return the trials and their starts."""
        taken, self.trials, self.starts = (self.trials, self.starts), [], {}
        return taken


@dataclass(repr=False)
class Message:
    """A worker's report. It has no `repr`, or Tune would format its weights for a debug log."""

    kind: str
    details: tuple[Any, ...]


class NodeName(NamedTuple):
    id: str
    host: str

    def __str__(self) -> str:
        return f"{self.host} ({self.id[:12]})"


class _Leaving(BaseException):
    """The node is about to end, and the driver has all of the stack's work."""


def _leave_if_due() -> None:
    if node_is_leaving():
        raise _Leaving


class _Stopped(BaseException):
    """The SystemExit by which Tune ends a trial, told apart from one of the user's code."""


def _send(kind: str, *details: Any) -> None:
    try:
        tune.report({"message": Message(kind, details)})
    except SystemExit:
        raise _Stopped from None


def train(config: dict[str, Assignment]) -> None:
    """Run a stack, and report "started", each call of its observer, and "finished" or "crashed".

    On a GPU it may instead end with "out_of_memory", or report only "measured" or "unusable". On a
    node that gives notice, it ends with "left".
    """
    assignment = config["assignment"]
    collect_garbage_rarely()
    let_forks_be_terminated()
    make_job_folder_private()
    if not assignment.on_gpu:  # Ray leaves every GPU in view of a worker that was granted none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if home := os.environ.get(USERS_HOME):
        os.environ["HOME"] = home
    try:
        _train_until_notice(assignment)
    except _Stopped:
        sys.exit()
    except Exception as error:  # Caught, as a trial that raises loses its warm worker.
        kind = "out_of_memory" if assignment.on_gpu and is_out_of_gpu_memory(error) else "crashed"
        _send(kind, *map(with_original_paths, (one_line(error), redact(format_exc()))))
        # A new process has all its memory back, and is not spoilt by a failed CUDA assert.
        if assignment.on_gpu:
            raise


def _train_until_notice(assignment: Assignment) -> None:
    with holding_unsaved_work():
        try:
            return _train(assignment)
        except _Leaving:
            _send("left")
    threading.Event().wait()  # It keeps its place, so that Tune sends no other stack here.


def _train(assignment: Assignment) -> None:
    trials, starts = assignment.take()  # Otherwise each report would carry them back.
    _leave_if_due()
    import_trial_package(assignment.user_code)  # Only workers pay for importing torch.
    from study.trial import (
        CPU,
        GPU,
        Observer,
        free_gpu_gigabytes,
        refusing_unknown_reads,
        run_stack,
        why_no_gpu,
    )

    extend_search_path(assignment.path)
    if assignment.on_gpu and (cause := why_no_gpu()):
        return _send("unusable", cause)
    if assignment.only_measures:
        return _send("measured", free_gpu_gigabytes())

    class Reporter(Observer):
        sent = ""

        @property
        def checkpoint_seconds(self) -> float:  # type: ignore[override]
            return 0 if node_is_leaving() else assignment.checkpoint_seconds

        def progressed(self, step: int, share: float, losses: dict[str, float]) -> None:
            self.send_prints()
            _send("progressed", step, share, losses)

        def saved(self, checkpoints: list[Checkpoint]) -> None:
            _send("saved", checkpoints)
            _leave_if_due()

        def trained(self, untested: list[Finished]) -> None:
            self.send_prints()
            _send("trained", _with_node(untested))

        def searched(self, so_far: Finished) -> None:
            _send("searched", so_far)
            _leave_if_due()

        def warn(self, text: str) -> None:
            _send("warn", text)

        def send_prints(self) -> None:
            if (text := printed()) != self.sent:
                self.sent = text
                _send("printed", with_original_paths(redact(text)))

    _send("started", NodeName(ray.get_runtime_context().get_node_id(), socket.gethostname()))
    reporter, device = Reporter(), GPU if assignment.on_gpu else CPU
    capture = captured_output() if trials[0].user_code else nullcontext(str)
    with capture as printed, refusing_unknown_reads(trials[0]):
        try:
            finished = run_stack(trials, starts, reporter, assignment.threads, device)
        except Exception:
            reporter.send_prints()
            raise
        reporter.send_prints()
    _send("finished", [(record.dump(), weights) for record, weights in _with_node(finished)])


def _with_node(finished: list[Finished]) -> list[Finished]:
    """Name this machine in each record, unless another one trained its learner."""
    for record, _ in finished:
        record.host.setdefault("node", ray.get_runtime_context().get_node_id()[:12])
    return finished


@contextmanager
def captured_output() -> Iterator[Callable[[], str]]:
    """Capture stdout and stderr, of compiled code too, and yield a function that reads them."""
    with tempfile.TemporaryFile("a+b", buffering=0) as file, ExitStack() as undo:
        _flush()
        for descriptor in (1, 2):
            undo.callback(os.close, original := os.dup(descriptor))
            undo.callback(os.dup2, original, descriptor)
            os.dup2(file.fileno(), descriptor)
        undo.callback(_flush)
        yield lambda: _start_and_end(file.fileno())


def _start_and_end(descriptor: int) -> str:
    _flush()
    size = os.fstat(descriptor).st_size
    start = os.pread(descriptor, KEPT_BYTES, 0)
    end = os.pread(descriptor, KEPT_BYTES, max(KEPT_BYTES, size - KEPT_BYTES))
    if (left_out := size - len(start) - len(end)) > 0:
        start += f"\n[{left_out:,} bytes are left out]\n".encode()
    return (start + end).decode(errors="replace")


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):  # Python's `exit()` closes streams.
            stream.flush()
