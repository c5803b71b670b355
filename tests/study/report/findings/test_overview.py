"""The order of the findings, and those that count a study's learners."""

import pytest

from study.report.findings.overview import rules_findings
from study.results.by_trial.verdicts import VERDICTS
from tests.study.report.made_up_teachers import CAPACITY, FIVE_AXES, T, analysis


def test_findings_state_the_known_answer(tmp_path):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [10, 20, 30, 40], T: [2, 4]}, "seeds": 2}
    assert analysis(tmp_path, source).findings == [
        "Of 16 learners, 8 generalize, 4 fit but fail to extrapolate and 4 do not fit. To "
        "generalize is to keep the normalized error within 0.01 from T up to position 100. T is "
        "the training length, and the best guess that ignores the input has a normalized error of "
        "1.",
        "The teacher has state size 20, width 20, 1 hidden layer and 200 parameters. Each cell has "
        "2 seeds.",
        "Of the learners that are sure to be able to represent the labels, 8 of 12 generalize; of "
        "the others, 0 of 4.",
        "Of those that do not generalize: in 4, the fit is sure and the test fails, so the "
        "training data leave the test open (identification); in 4, several starts stalled alike, "
        "so the learner probably cannot represent the labels (approximation).",
        "At learner capacity 10, it does not fit at any T tried (2 to 4); at 20, most seeds "
        "generalize at every T tried (2 to 4); at 30 and 40, from T = 4.",
    ]


def test_findings_tell_capacity_from_extrapolation_by_the_control(tmp_path):
    source = {"teacher.family": "ssm", T: 2, "eval.control": True, "grid": {CAPACITY: [10, 40]}}
    assert (
        "Of 6 failing learners with a control, 3 come within"
        in analysis(tmp_path, source).findings[4]
    )


@pytest.mark.parametrize(
    ("verdict", "phrase"),
    [
        ("failed", f"3 {VERDICTS['failed'].many}"),
        ("diverged", "3 diverged"),
        ("uninformative", "3 have nearly constant"),
    ],
)
def test_a_study_with_nothing_to_judge_claims_nothing(tmp_path, verdict, phrase):
    first, second = analysis(tmp_path, {"teacher.family": "ssm"}, lambda *_: verdict).findings
    assert phrase in first
    assert "says nothing on generalization" in second


def test_findings_name_every_axis_of_a_study_with_many(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    told = " ".join(text for text in found.findings if not text.startswith("What follows"))
    for phrase in ("SSM", "capacity", "T tried (2 to 4)", "hidden layers", "optimizer", "gap"):
        assert phrase in told


def test_a_rule_based_learner_that_failed_is_not_counted_as_unsegregated():
    rows = [{"learner.rules": 3, "segregation": 1.0}, {"learner.rules": 3, "verdict": "failed"}]
    assert next(rules_findings(rows)).startswith("In 1 of 1 rule-based learner,")
