"""Testing a stack of learners on fresh sequences with clean labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from data import Task
from data.evaluations import Scope
from data.tokens.exact_match import overall_chance
from study.scores.sampling import count_examples, counts_mistakes, undecided
from study.settings.spec import DataSpec, EvalSpec
from study.store.formats import Measurements
from study.trial.build import testing_region, training_region
from study.trial.evaluations.identification import identify
from study.trial.evaluations.scoring import Scorer, StreamsFor, of_member
from study.trial.evaluations.validation import eval_mode
from study.trial.state import State


def measure(state: State, test: EvalSpec, members: Iterable[int] = (0,)) -> list[Measurements]:
    """Test some members of a stack. For other weights than a state's own, see `load_weights`."""
    T, together = state.spec.data.train_length, list[Measurements]()
    # A CPU tests one member at a time: long sequences give it enough to do, and the hidden states
    # of a whole stack would take hundreds of megabytes.
    if state.device.type != "cpu":
        together = _measure(state, slice(0, state.size), replace(test, tolerances=()))
    return [
        together[i]
        if together and not undecided(together[i], T, test.tolerances)
        else _measure(state, slice(i, i + 1), test)[0]
        for i in members
    ]


def measure_like(state: State, test: EvalSpec, stored: Measurements) -> Measurements:
    """Test a learner on the very sequences of an earlier test, whatever they now decide."""
    return _measure(state, slice(0, 1), replace(test, tolerances=()), stored)[0]


def sample_sizes(measured: Measurements | None, test: Scorer) -> dict[int, int]:
    """Return the number of sequences that a test scored at each length, where that can grow."""
    if measured is None or not counts_mistakes(measured):
        return {}
    sizes = count_examples(measured.test)[-len(test.evaluation.lengths) :]
    return dict(zip(test.evaluation.lengths, map(int, sizes), strict=False))


def scorers(task: Task, data: DataSpec, test: EvalSpec, streams: StreamsFor) -> list[Scorer]:
    """Return the scorer of the fit, and that of the test."""
    scope = Scope(data.train_length, test.length, training_region(data), testing_region(data, test))
    return [Scorer(task, x, test.sequences, streams) for x in task.evaluations(scope)]


def _measure(
    state: State, part: slice, test: EvalSpec, like: Measurements | None = None
) -> list[Measurements]:
    """Test members together. Only one can draw more examples, so several get no tolerances."""
    (task, learner, untrained), seeds = state.members(part), state.seeds[part]
    near, far = scorers(task, state.spec.data, test, partial(state.streams, seeds=seeds))
    diagnostics, T = learner.diagnostics(), state.spec.data.train_length

    def undersampled() -> tuple[Sequence[int], Sequence[int]]:
        """Return the lengths of the fit and of the test whose samples must grow."""
        if like and counts_mistakes(like):
            fit = min(near.drawn.values()) < count_examples(like.fit).min()
            points = [n for n, size in sample_sizes(like, far).items() if far.drawn[n] < size]
        else:
            fit, points = undecided(_curves(near, far, 0), T, test.tolerances)
        if points and far.evaluation.axis == "position":
            points = list(far.evaluation.lengths)
        return near.evaluation.lengths if fit else (), points

    with eval_mode(state, learner), eval_mode(state, untrained):
        near.run(learner, untrained=None, diagnostics=())
        far.run(learner, untrained, diagnostics)
        while any(lengths := undersampled()):
            near.double(learner, lengths[0])
            far.double(learner, lengths[1])
    scores = {name: x for diagnostic in diagnostics for name, x in diagnostic.scores().items()}
    tables = {name: x for diagnostic in diagnostics for name, x in diagnostic.tables().items()}
    if odd := {*scores, *tables} ^ state.spec.learner.diagnosed:
        raise TypeError(
            f"the family's diagnostics and its entry in the catalog disagree on {min(odd)}"
        )
    measured = [_curves(near, far, i) for i in range(len(seeds))]
    for i, one in enumerate(measured):
        if far.states:
            one.scores = identify(near.states, far.states, i, state.spec.learner.permutes)
        one.scores |= {name: float(x[i]) for name, x in scores.items()}
        one.example, one.tables = of_member(far.example, i), of_member(tables, i)
        one.mistakes = far.some_mistakes(i)
    return measured


def _curves(near: Scorer, far: Scorer, member: int) -> Measurements:
    (fit, fit_at), (curves, test_at) = near.curves(member), far.curves(member)
    return Measurements(
        metric=far.task.meter.metric,
        axis=far.evaluation.axis,
        pooled=far.evaluation.pooled,
        fit=fit,
        fit_at=fit_at,
        test=curves,
        test_at=test_at,
        overall_chance=overall_chance(list(far.meters.values()), member),
        scores={},
        example={},
    )
