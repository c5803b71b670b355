"""The phase that lists a finite class, and picks the worst member that fits."""

from collections.abc import Callable

import torch

from data import Streams
from data.regions import EVERYWHERE
from data.teacher import TeacherTask
from models.stacking import member_of
from study.trial.build import weight_grid
from study.trial.phases.finite_class import FiniteClass, list_class
from study.trial.phases.phase import Phase

SEQUENCES = 64  # on which members are compared


class Listing(Phase):
    """It stands for the unluckiest optimizer: if its learner generalizes, so does every member that
    fits. So it looks past T on purpose, though at sequences of its own and not at the test's.
    """

    precision = torch.float64

    def run(self, pause: Callable[[], None]) -> None:
        state, spec, task = self.state, self.state.spec, self.state.task
        assert spec.learner.grid and isinstance(task, TeacherTask)
        template = member_of(state.learner, 0, state.size).eval()
        whole = FiniteClass(template, weight_grid(spec.learner.grid))
        streams = Streams([0], "listing", state.device, dtype=state.dtype)  # alike for all seeds
        tokens = task.tokens.draw(streams, spec.train.compared_length, SEQUENCES, EVERYWHERE)
        census, kinds, faithful = list_class(whole, task.f, tokens)
        T = spec.data.train_length
        picks = [
            census.worst[k][T - 1] if len(census.worst[k]) >= T else faithful[k] for k in kinds
        ]
        state.learner.load_state_dict(whole.members(torch.tensor(picks)).state_dict())
        state.census, state.teacher_kinds = census, dict(enumerate(kinds))
        with torch.no_grad():
            batch = state.feed().next(SEQUENCES)
            state.history.add_round(1, task.loss(state.learner(batch.tokens).y, batch))
