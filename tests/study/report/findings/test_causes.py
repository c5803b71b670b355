"""The advice on how to settle a failure."""

import pytest

from tests.study.report.made_up_teachers import CAPACITY, analysis


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"train.recipe": "quick"}, "run with train.recipe=exact"),
        ({}, "raise train.steps and train.finish_steps"),
        ({CAPACITY: 601}, "use learners of at most 6,000 parameters, which can fit exactly"),
        ({"data.label_noise": 0.1}, "set data.label_noise=0, as no fit to noisy labels is exact"),
        ({"teacher.weight_step": 1}, "list the class, if it is small, with train.recipe=listed"),
    ],
)
def test_the_findings_say_how_to_settle_what_is_open(tmp_path, changes, remedy):
    found = analysis(tmp_path, {"teacher.family": "ssm"} | changes, lambda *_: "unsettled")
    assert f"To settle what is unsettled, {remedy}." in found.findings
