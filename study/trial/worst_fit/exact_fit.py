"""A learner with an exact fit, as the count of directions and the search both see it."""

import torch

from data import Batch
from study.store.formats import OtherFit
from study.trial.least_squares.residuals import Residuals
from study.trial.least_squares.samples import Samples, variance_of
from study.trial.saved_weights import trained_arrays
from study.trial.state import State

# So many, as a steep unit can leave a fit exact on all but a few sequences in a thousand.
FRESH_SEQUENCES = 8192


class ExactFit:
    """A trained learner whose weights can be moved, with the training distribution.

    It takes over a state of one member. Nothing here gives a label beyond T.
    """

    def __init__(self, state: State) -> None:
        self.state, self.T = state, state.spec.data.train_length
        self.samples = Samples(state, 0, state.task, endless=True)
        self.residuals = Residuals(state.learner, state.probe, state.spec.train.hidden_weight)
        self.fresh = self.samples.draw("judging other fits", FRESH_SEQUENCES)
        self.variance = variance_of(self.fresh[0])
        if state.probe is not None:
            self._restore_probe()
        self.features = self.residuals(self.fresh[0].part(0, 1)).shape[1]
        self.weights = self.residuals.weights
        self.trained = self.weights.clone()
        self.norm = float(self.trained.norm())

    def error(self) -> float:
        """Return the normalized error of the present weights, on sequences that no step sees."""
        return self.residuals.loss(self.fresh) / self.variance

    def present(self) -> OtherFit:
        """Return a copy of the present weights, for the record."""
        return OtherFit(weights=trained_arrays(self.state), validation_nmse=self.error())

    @torch.no_grad()
    def unlabelled(self, name: str, length: int, count: int) -> Batch:
        """Return sequences of any length, with the trained learner's outputs as their labels.

        Each token comes from another training sequence, so the combinations are new too. The
        learner is left with its trained weights.
        """
        pool = self.fresh[0].tokens.flatten(2)
        tokens = pool[..., self.state.streams(name).integers(pool.shape[2], length, count)[0]]
        self.weights.copy_(self.trained)
        output, probe = self.state.learner(tokens), self.state.probe
        return Batch(tokens, output.y, output.hidden if probe is None else probe(output.hidden))

    @torch.no_grad()
    def _restore_probe(self) -> None:
        """Solve for the map to the teacher's state, which is not stored with the learner."""
        batch, probe = self.fresh[0], self.state.probe
        states = self.state.learner.hidden(batch.tokens)
        assert probe and probe.bias is not None and states is not None and batch.hidden is not None
        x = torch.nn.functional.pad(states[0].flatten(1).T, (0, 1), value=1)
        solution = (torch.linalg.pinv(x) @ batch.hidden[0].flatten(1).T).T
        probe.weight.copy_(solution[:, :-1])
        probe.bias.copy_(solution[:, -1])
