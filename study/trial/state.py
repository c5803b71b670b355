"""The state of a stack in training, which each phase takes a stretch further."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from data import Task
from data.feeds import Feed, FiniteFeed
from data.streams import CPU
from models import Learner, member_state, stack
from models.adapter import Adapter
from models.layers import Linear
from models.stacking import M
from study.settings.spec import Spec
from study.settings.user_files.attachments import Attachment
from study.store.formats import ClassListing, FinishLog
from study.trial.build import build_learner, build_state_probe, build_task, training_region
from study.trial.checkpointing import Parts, Stateful, Tensors, Weights, shared
from study.trial.devices import forbid_tf32
from study.trial.user_code.global_generators import GlobalGenerators
from study.trial.user_code.loading import load
from study.trial.user_code.python_state.changes import Changes
from study.trial.user_code.python_state.isolation import code_as_it_is, reset_code
from study.trial.weights import as_real, cast


@dataclass
class History:
    """What training has given so far, over all its phases, in float64 on the CPU."""

    size: int  # of the stack
    steps: list[int] = field(default_factory=list)  # done by the end of each round
    losses: list[Tensor] = field(default_factory=list)  # the mean of each round, by member
    rungs: list[Tensor] = field(default_factory=list)  # validation errors of tuning, by member
    pruned_at: int | None = None  # Training ends there, so no checkpoint holds it.

    @property
    def step(self) -> int:
        return self.steps[-1] if self.steps else 0

    @property
    def stopped(self) -> bool:
        """Whether there is no point in going on: the stack was pruned, or all of it diverged."""
        lost = bool(self.losses) and not self.losses[-1].isfinite().any()
        return lost or self.pruned_at is not None

    def add_round(self, steps: int, losses: Tensor) -> None:
        self.steps.append(self.step + steps)
        self.losses.append(losses.to(CPU, torch.float64))

    def by_member(self, series: list[Tensor]) -> Tensor:
        """(stack, entries)."""
        return torch.stack(series, 1) if series else torch.empty(self.size, 0)

    def state_dict(self) -> Tensors:
        series = {"losses": self.by_member(self.losses), "rungs": self.by_member(self.rungs)}
        return series | {"steps": shared(self.steps, self.size)}

    def load_state_dict(self, state: Tensors) -> None:
        self.steps = state["steps"][0].tolist()
        self.losses, self.rungs = list(state["losses"].T), list(state["rungs"].T)


def trained_parameters(learner: Learner, probe: Linear | None) -> list[nn.Parameter]:
    return [p for p, _ in learner.stacked_parameters()] + list(probe.parameters() if probe else [])


class State:
    """A stack's weights and history. Each phase adds its optimizer, streams and callbacks."""

    def __init__(self, specs: list[Spec], device: torch.device) -> None:
        """As it is before training."""
        self.specs, self.device, self.dtype = specs, device, torch.float32
        self.spec = specs[0]  # Members differ only in seeds, learning rates, gaps and label noise.
        self.seeds, self.size = [spec.seed for spec in specs], len(specs)
        if self.spec.has_own_model:
            reset_code()
        self._tasks = [build_task(spec) for spec in specs]
        self._untrained = list(map(build_learner, specs, self._tasks))
        if self.spec.has_own_model:  # It is built anew, as many plain modules cannot be copied.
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
        forbid_tf32()  # Only now, as the user's code may allow it on being imported.
        self.history = History(self.size)
        # What training changes in a learner of the user's, outside its `state_dict`.
        self.changes: Changes | None = None
        if isinstance(self.learner, Adapter):
            self.changes = Changes(self.learner.module, device)
        # What the last phase leaves for the records, by member.
        self.finishes: dict[int, FinishLog] = {}
        self.teacher_kinds: dict[int, int] = {}
        self.census: ClassListing | None = None
        self._feed: Feed | FiniteFeed | None = None

    @property
    def parts(self) -> Parts:
        parts: dict[str, Stateful] = {
            "weights": Weights(self.modules, self.size),
            "history": self.history,
        }
        if self.spec.has_own_model:
            parts["generators"] = GlobalGenerators(self.device)
        if self.changes:
            parts["changes"] = self.changes
        return Parts(parts)

    def cast(self, dtype: torch.dtype) -> None:
        """For a phase of another precision. It cuts the weights loose from any optimizer."""
        if dtype != self.dtype:
            self.dtype, self._feed = dtype, None
            for module in (self.modules, *self._tasks, *self._untrained):
                cast(module, dtype)

    def code_as_it_is(self) -> Callable[[], None]:
        """Return a function that brings back the user's global variables and class attributes.

        A process has only one set of them, and making another state resets it.
        """
        teacher = self.spec.task.teacher
        builders = self.spec.learner.builder, teacher and teacher.model.builder
        return code_as_it_is([load(x) for x in builders if isinstance(x, Attachment)])

    def release_data(self) -> None:
        """Frees a finite training set. `feed` would make it again."""
        self._feed = None

    def feed(self) -> Feed | FiniteFeed:
        """The training data. They are made once for each precision, as a finite set is costly."""
        self._feed = self._feed or self._new_feed()
        return self._feed

    def _new_feed(self) -> Feed | FiniteFeed:
        data, noise = self.spec.data, [spec.data.label_noise for spec in self.specs]
        region, device = training_region(data), self.device
        feed = Feed(self.task, self.seeds, data.train_length, region, noise, device, self.dtype)
        return FiniteFeed(feed, data.train_size, self.seeds, device) if data.train_size else feed

    def member_weights(self, member: int) -> Tensors:
        """What a record keeps: the weights of the learner and of the task, on the CPU."""
        return {
            f"{name}.{key}": x
            for name, module in (("learner", self.learner), ("task", self.task))
            for key, x in member_state(module, member, self.size).items()
        }

    def trained(self) -> list[Tensor]:
        """All the weights that training moves, each (stack, ...). Writing to them sets them."""
        weights = trained_parameters(self.learner, self.probe)
        return [p.data if self.learner.stackable else as_real(p.data)[None] for p in weights]

    def members(self, part: slice) -> tuple[Task, Learner, Learner]:
        """The task, the trained learner and the untrained one, of some members of the stack."""
        if self.spec.has_own_model:
            # A copy would lose what training changed outside its weights, such as a temperature.
            for p in self.learner.parameters():
                p.data = p.data.clone()  # Inside the optimizer's buffer, it would round otherwise.
            return self.task, self.learner, self._joined(self._untrained)
        tasks, untrained = self._tasks[part], self._untrained[part]
        trained = [copy.deepcopy(learner) for learner in untrained]
        for member, (task, learner) in enumerate(zip(tasks, trained, strict=True), part.start):
            task.load_state_dict(member_state(self.task, member, self.size))
            learner.load_state_dict(member_state(self.learner, member, self.size))
        return self._joined(tasks), self._joined(trained), self._joined(untrained)

    def _joined(self, members: list[M]) -> M:
        return (stack(members) if len(members) > 1 else members[0]).to(self.device)
