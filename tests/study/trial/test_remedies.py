"""The order of the remedies, and which attempt is kept."""

import math

import pytest

from study.settings.spec import Spec
from study.store.formats import AttemptLog
from study.trial.remedies import is_kept, next_plan
from tests.study.until_fit import trials


def attempts(losses, has_short=True, changes=None):
    """The logs of attempts that end unfitted with these losses, or else diverge."""
    spec, logs = Spec.of(*trials({"train.max_steps": 10**6} | (changes or {}))), []
    for loss in losses:
        plan = next_plan(spec, logs, has_short) if logs else spec.plan
        ending = "unfitted" if math.isfinite(loss) else "diverged"
        log = AttemptLog(**plan._asdict(), loss=loss, ending=ending)
        logs.append(log.model_copy(update={"kept": is_kept(log, logs)}))
    return logs


def test_a_learner_on_a_plateau_gets_each_remedy_in_turn_and_then_again():
    assert [(x.remedy, x.draw, x.rate, x.curriculum) for x in attempts([1] * 4 + [2] * 3)] == [
        ("none", 0, 1, False),
        ("more_steps", 0, 1, False),
        ("lower_rate", 0, 1 / 3, False),
        ("higher_rate", 0, 3, False),
        ("curriculum", 4, 1, True),
        ("new_draw", 5, 1, False),
        ("more_steps", 0, 1, False),
    ]


def test_a_remedy_goes_on_for_as_long_as_it_makes_progress():
    logs = attempts([1, 0.5, 0.45, 0.2, 0.17, 0.16, 0.16])
    assert [x.remedy for x in logs[1:]] == [*["more_steps"] * 2, *["lower_rate"] * 3, "higher_rate"]


def test_a_learner_that_nearly_fits_at_the_lower_rate_is_not_drawn_again():
    *logs, last = attempts([1, 1, 1])
    early = last.model_copy(update={"steps": 700})
    spec = Spec.of(*trials({"train.max_steps": 10**6}))
    assert next_plan(spec, [*logs, early], has_short=True).remedy == "lower_rate"


@pytest.mark.parametrize(("count", "expected"), [(4, ("higher_rate", 3)), (5, ("new_draw", 1))])
def test_after_a_dropped_attempt_that_nearly_fits_the_remedy_is_named_for_what_it_does(
    count, expected
):
    *logs, last = attempts([*[1] * (count - 1), 9])
    spec = Spec.of(*trials({"train.max_steps": 10**6}))
    plan = next_plan(spec, [*logs, last.model_copy(update={"steps": 700})], has_short=True)
    assert (plan.remedy, plan.rate) == expected


def test_a_divergence_after_the_fit_is_the_result_and_ends_training():
    fit, later = attempts([1, math.nan])
    fit = fit.model_copy(update={"ending": "fitted"})
    spec = Spec.of(*trials({"train.max_steps": 10**6, "train.overtrain": 4}))
    assert is_kept(later, [fit]) and next_plan(spec, [fit, later], has_short=True) is None


def test_a_new_draw_that_does_better_is_trained_on_without_its_curriculum():
    last = attempts([1, 1, 1, 1, 0.1, 0.05])[-1]
    assert (last.remedy, last.draw, last.curriculum) == ("curriculum", 4, False)


def test_an_attempt_that_diverges_or_sets_the_learner_back_is_dropped():
    assert [x.kept for x in attempts([1, 1.1, 1.3, math.nan, 1.1])] == [1, 1, 0, 0, 0]


@pytest.mark.parametrize(("has_short", "setting"), [(False, "auto"), (True, False)])
def test_the_curriculum_is_passed_over_where_it_cannot_work_or_is_turned_off(has_short, setting):
    logs = attempts([1] * 7, has_short, {"train.curriculum": setting})
    assert logs[4].remedy == "new_draw" and not any(x.curriculum for x in logs)
