"""The checks of a trained learner of the user's, as training can open a path that began closed."""

import torch

from data import Streams
from models.user_model.adapter import Adapter
from study.settings.estimates import EVAL_CHUNK
from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.formats import Measurements
from study.trial.checks.outputs import Probe, check_outputs
from study.trial.evaluations.measure import measure, scorers
from study.trial.state import State

FEW, SOME = 4, 16  # sequences at each length, and at least at the training and the test length
# Cuts beyond those take about this share of the tokens that a trial trains and tests on.
SHARE = 0.01


def check_trained(state: State, trial: Trial) -> None:
    """Raise `BrokenRule` if the learner's errors would mean nothing. It changes no state.

    A candidate of tuning is checked on the training distribution alone.
    """
    if isinstance(state.learner, Adapter):
        probes = _probes(state, EvalSpec.of(trial), trial.tuning)
        random = trial.settings["learner.random_at_test"]
        check_outputs(state.learner, state.task, probes, "the trained learner", random)


def check_and_test(state: State, trial: Trial) -> Measurements:
    """Check a trained learner that is alone in its state, and then test it."""
    check_trained(state, trial)
    return measure(state, EvalSpec.of(trial))[0]


@torch.no_grad()
def _probes(state: State, test: EvalSpec, only_fit: bool) -> list[Probe]:
    """Return sequences for every length that is scored, and more for the longest of each kind."""
    spec, probes = state.spec, dict[tuple[int, int], Probe]()
    # A step of training costs as much as three passes.
    trained = 3 * spec.train.steps * spec.train.batch_size * spec.data.train_length
    fit, far = (x.evaluation for x in scorers(state.task, spec.data, test, state.streams))
    for number, evaluation in enumerate([fit] if only_fit else [fit, far]):
        for length in evaluation.lengths:
            cuts = count = FEW
            if longest := length == evaluation.lengths[-1]:
                tested = evaluation.count(length, test.sequences)
                cuts = max(SOME, int(SHARE * (trained / length + tested)))
                count = min(max(SOME, length), cuts, EVAL_CHUNK)
            elif (length, 0) in probes or (length, number) in probes:
                continue
            streams = Streams([0], "checks", state.device, dtype=state.dtype)
            batch = evaluation.batch(streams, length, 0, evaluation.count(length, count))
            # Sequences repeat where a data set has too few of that length.
            batch = batch.picked(torch.arange(count) % batch.tokens.shape[3])
            probes[length, number] = Probe(batch, cuts, thorough=longest)
    return [probes[key] for key in sorted(probes)]
