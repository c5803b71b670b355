"""The state of a stack in training, which each phase takes further."""

import copy
from collections.abc import Callable
from enum import IntEnum, auto
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from data import Streams, Task
from data.training_data import TrainingSet, TrainingStream
from models import Learner, member_state, stack
from models.layers import Linear
from models.stacking import M
from models.user_model.adapter import Adapter
from study.settings.spec import Spec
from study.settings.user_files.attachments import Attachment
from study.trial.build import build_learner, build_state_probe, build_task, training_region
from study.trial.host import forbid_tf32
from study.trial.tensors import (
    Parts,
    Tensors,
    Weights,
    as_real,
    as_rows,
    cast,
    from_rows,
    prefixed,
    unprefixed,
)
from study.trial.user_code.environment import GlobalGenerators, load
from study.trial.user_code.python_state.changes import Changes, reset_code, snapshot_code


class Stop(IntEnum):
    """The reasons for which a member stops before its last phase has ended."""

    RUNNING = 0
    DIVERGED = auto()
    PRUNED = auto()
    FITTED = auto()  # It has annealed, and is safely within the tolerance.
    UNFITTED = auto()  # It has annealed, and is not.


class History:
    """The course of training so far, over all its phases, on the CPU."""

    def __init__(self, size: int) -> None:
        self.size = size  # of the stack
        self.steps: list[int] = []  # done by the end of each round
        self.losses: list[Tensor] = []  # the mean of each round, by member
        self.rungs: list[Tensor] = []  # validation errors of tuning, by member; NaN once stopped
        # By member: the step after which it takes no more, and the `Stop` that says why.
        self.last_steps = torch.full((size,), torch.iinfo(torch.int64).max)
        self.reasons = torch.full((size,), Stop.RUNNING)
        self.scalars: dict[str, Tensor] = {}  # further columns of the results, each by member
        self.early_checksums: Tensor | None = None  # see `Record.early_checksum`

    @property
    def step(self) -> int:
        return self.steps[-1] if self.steps else 0

    @property
    def running(self) -> Tensor:
        """The members that have not stopped, as a mask."""
        return self.reasons == Stop.RUNNING

    @property
    def in_last_round(self) -> Tensor:
        """The members that took the latest steps, as a mask. Some may have stopped since."""
        return self.last_steps >= self.step

    def stop(self, members: Tensor, reason: Stop) -> None:
        """End the training of the members in a mask, each as if its stack ended with this round."""
        if members.any():
            members = members.cpu() & self.in_last_round
            self.last_steps[members], self.reasons[members] = self.step, reason

    def add_round(self, steps: int, losses: Tensor) -> None:
        self.steps.append(self.step + steps)
        self.losses.append(losses.to("cpu", torch.float64))
        self.stop(~self.losses[-1].isfinite(), Stop.DIVERGED)

    def by_member(self, series: list[Tensor]) -> Tensor:
        """Return the losses or the rungs as (stack, entries)."""
        return torch.stack(series, 1) if series else torch.empty(self.size, 0)

    def state_dict(self) -> Tensors:
        series = {"losses": self.by_member(self.losses), "rungs": self.by_member(self.rungs)}
        stops = {"last_steps": self.last_steps, "reasons": self.reasons}
        steps = {"steps": as_rows(self.steps, self.size)}
        if self.early_checksums is not None:
            series["early_checksums"] = self.early_checksums
        return series | stops | steps | prefixed("scalars", self.scalars)

    def load_state_dict(self, state: Tensors) -> None:
        self.steps = from_rows(state["steps"])
        self.losses, self.rungs = list(state["losses"].T), list(state["rungs"].T)
        self.last_steps, self.reasons = state["last_steps"], state["reasons"]
        self.scalars = unprefixed("scalars", state)
        self.early_checksums = state.get("early_checksums")


def trained_parameters(learner: Learner, probe: Linear | None) -> list[nn.Parameter]:
    return [p for p, _ in learner.stacked_parameters()] + list(probe.parameters() if probe else [])


class State(Parts):
    """A stack's weights and history, at first untrained. It holds nothing about the test."""

    def __init__(self, specs: list[Spec], device: torch.device) -> None:
        self.specs, self.device, self.dtype = specs, device, torch.float32
        self.spec = specs[0]  # Members differ only in seeds, draws, rates, gaps and label noise.
        self.seeds, self.size = [spec.seed for spec in specs], len(specs)
        if self.spec.has_user_model:
            reset_code()
        self._tasks = [build_task(spec) for spec in specs]
        self._untrained = list(map(build_learner, specs, self._tasks))
        if self.spec.has_user_model:  # It is built anew, as many plain modules cannot be copied.
            (self.task,) = self._tasks
            self.learner = build_learner(self.spec, self.task)
        else:
            self.task, self.learner = stack(self._tasks), stack(self._untrained)
        probes = list(filter(None, map(build_state_probe, specs, self._tasks, self._untrained)))
        self.probe: Linear | None = stack(probes) if probes else None
        self.modules = nn.ModuleDict({"task": self.task, "learner": self.learner})
        if self.probe is not None:
            self.modules["probe"] = self.probe
        self.modules.to(device)
        forbid_tf32()  # Only here, as the user's code may allow it on being imported.
        self.history = History(self.size)
        super().__init__({"weights": Weights(self.modules, self.size), "history": self.history})
        if self.spec.has_user_model:
            self.parts["generators"] = GlobalGenerators(device)
        # What training changes in a learner of the user's, outside its `state_dict`.
        self.changes: Changes | None = None
        if isinstance(self.learner, Adapter):
            self.changes = self.parts["changes"] = Changes(self.learner.module, device)
        # The fields that the last phase adds to each member's record.
        self.record_fields: list[dict[str, Any]] = [{} for _ in specs]

    def cast(self, dtype: torch.dtype) -> None:
        """Cast the weights to `dtype`. An optimizer built before the cast must be built again."""
        if dtype != self.dtype:
            self.dtype = dtype
            self.release_training_data()
            for module in (self.modules, *self._tasks, *self._untrained):
                cast(module, dtype)

    def save_user_code(self) -> Callable[[], None]:
        """Return a function that brings back the user's global variables and class attributes.

        A process has only one set of them, and making another state resets it.
        """
        teacher = self.spec.task.teacher
        builders = self.spec.learner.builder, teacher and teacher.model.builder
        return snapshot_code([load(x) for x in builders if isinstance(x, Attachment)])

    def save_stopped(self) -> Callable[[], None]:
        """Return a function that brings back the weights of the members that have stopped."""
        stopped = ~self.history.running
        weights = self.modules.state_dict().values() if self.size > 1 and stopped.any() else ()
        saved = [(x, x[stopped]) for x in weights]

        def restore() -> None:
            for x, rows in saved:
                x[stopped] = rows

        return restore

    def streams(self, purpose: str, seeds: list[int] | None = None) -> Streams:
        """Return new random streams, by default one for each member."""
        return Streams(seeds or self.seeds, purpose, self.device, dtype=self.dtype)

    @cached_property
    def training_data(self) -> TrainingStream | TrainingSet:
        """The training data, which are made once in each precision, as a finite set is slow."""
        # An attempt that trains on must not meet the batches of the one before it.
        later = self.spec.train.max_steps and self.spec.attempt
        draw = f", attempt {self.spec.attempt}" if later else ""
        if size := self.spec.data.train_size:
            source = self.training_stream(self.task, self.specs)
            return TrainingSet(source, size, self.seeds, self.device, draw)
        return self.training_stream(self.task, self.specs, draw)

    def release_training_data(self) -> None:
        vars(self).pop("training_data", None)

    def training_stream(self, task: Task, specs: list[Spec], draw: str = "") -> TrainingStream:
        """Return fresh training data for some members, of which `task` is the stack."""
        seeds, noise = [spec.seed for spec in specs], [spec.data.label_noise for spec in specs]
        length, region = self.spec.data.train_length, training_region(self.spec.data)
        return TrainingStream(task, seeds, length, region, noise, self.device, self.dtype, draw)

    def trained_weights(self) -> list[Tensor]:
        """Return views of all the weights that training moves, each (stack, ...)."""
        weights = trained_parameters(self.learner, self.probe)
        return [p.data if self.learner.stackable else as_real(p.data)[None] for p in weights]

    def checksums(self) -> Tensor:
        """Return a sum of the bits of each member's trained weights."""
        rows = (x.float().reshape(self.size, -1).contiguous() for x in self.trained_weights())
        return torch.stack([x.view(torch.int32).sum(1) for x in rows]).sum(0).cpu()

    def members(self, part: slice) -> tuple[Task, Learner, Learner]:
        """Return the task, the trained learner and the untrained one, of some members."""
        if self.spec.has_user_model:
            # A copy would lose what training changed outside its weights, such as a temperature.
            for p in self.learner.parameters():
                p.data = p.data.clone()  # Inside the optimizer's buffer, it would round otherwise.
            return self.task, self.learner, self._stacked(self._untrained)
        tasks, untrained = self._tasks[part], self._untrained[part]
        trained = [copy.deepcopy(learner) for learner in untrained]
        for member, (task, learner) in enumerate(zip(tasks, trained, strict=True), part.start):
            task.load_state_dict(member_state(self.task, member, self.size))
            learner.load_state_dict(member_state(self.learner, member, self.size))
        return self._stacked(tasks), self._stacked(trained), self._stacked(untrained)

    def _stacked(self, members: list[M]) -> M:
        return (stack(members) if len(members) > 1 else members[0]).to(self.device)
