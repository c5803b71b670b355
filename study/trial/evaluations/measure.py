"""Testing a stack of learners on fresh sequences with clean labels."""

from collections.abc import Iterable
from functools import partial

from data import Streams, Task
from data.evaluations import Scope
from study.settings.spec import DataSpec, EvalSpec
from study.store.formats import Measurements, WrongAnswer
from study.trial.build import testing_region, training_region
from study.trial.evaluations import identification
from study.trial.evaluations.sweep import Sweep, of_member
from study.trial.evaluations.validation import testing
from study.trial.state import State


def measure(state: State, test: EvalSpec, members: Iterable[int] = (0,)) -> list[Measurements]:
    """A CPU tests one member at a time: long sequences give it enough to do, and the hidden states
    of a whole stack would take hundreds of megabytes.
    """
    if state.device.type == "cpu":
        return [_measure(state, slice(i, i + 1), test)[0] for i in members]
    whole = _measure(state, slice(0, state.size), test)
    return [whole[i] for i in members]


def sweeps(task: Task, data: DataSpec, test: EvalSpec) -> list[Sweep]:
    """That of the fit, and that of the test."""
    scope = Scope(data.train_length, test.length, training_region(data), testing_region(data, test))
    return [Sweep(task, evaluation, test.sequences) for evaluation in task.evaluations(scope)]


def _measure(state: State, part: slice, test: EvalSpec) -> list[Measurements]:
    (task, learner, untrained), seeds = state.members(part), state.seeds[part]
    near, far = sweeps(task, state.spec.data, test)
    streams, gauges = (
        partial(Streams, seeds, device=state.device, dtype=state.dtype),
        learner.gauges(),
    )
    with testing(state, learner), testing(state, untrained):
        near.run(streams, learner)
        far.run(streams, learner, untrained, gauges)
    scores = {name: x for gauge in gauges for name, x in gauge.scores().items()}
    tables = {name: x for gauge in gauges for name, x in gauge.tables().items()}
    if odd := {*scores, *tables} ^ state.spec.learner.gauged:
        raise TypeError(f"the family's gauges and its entry in the catalog disagree on {min(odd)}")
    measured = []
    for i in range(len(seeds)):
        (fit, fit_at), (curves, test_at) = near.curves(i), far.curves(i)
        identified = _identify(near, far, i, state.spec.learner.permutes) if far.states else {}
        measured.append(
            Measurements(
                metric=task.meter.metric,
                axis=far.evaluation.axis,
                pooled=far.evaluation.pooled,
                fit=fit,
                fit_at=fit_at,
                test=curves,
                test_at=test_at,
                scores=identified | {name: float(x[i]) for name, x in scores.items()},
                example=of_member(far.example, i),
                tables=of_member(tables, i),
                mistakes=[
                    WrongAnswer(length=length, **mistake._asdict())
                    for length, mistake in far.some_mistakes(i).items()
                ],
            )
        )
    return measured


def _identify(fit: Sweep, test: Sweep, member: int, permutes: bool) -> dict[str, float]:
    near = {name: states[member] for name, states in fit.states.items()}
    far = {name: states[member] for name, states in test.states.items()}
    scores = {
        column: float(identification.r2_by_position(far[name], far["teacher"]).nanmean())
        for column, name in (("r2", "learner"), ("r2_untrained", "untrained"))
    }
    scores["r2_transfer"] = identification.r2_transfer(
        near["learner"], near["teacher"], far["learner"][:, -1:], far["teacher"][:, -1:]
    )
    if permutes:
        for column, name in (("mcc", "learner"), ("mcc_untrained", "untrained")):
            scores[column] = identification.matched_correlation(far[name], far["teacher"])
    return scores
