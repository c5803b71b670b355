import pytest

from study import StudyError
from study.settings.study_file import read_study


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("train.lr: {low: 1, high: 0.1}", "search.train.lr: low (1) is above high (0.1)"),
        ("train.weight_decay: {low: 0, high: 1, log: true}", "weight_decay: a log range must"),
        ("train.lr: {low: 0, high: 1, log: true}", "search.train.lr.low: expected a number in (0"),
        ("learner.width: {low: 2, high: 9}", "search.learner.width: is in both grid and search"),
        ("train.lr: {low: 0.1}", "search.train.lr: a range needs both low and high"),
        ("train.optimizer: {low: 1, high: 2}", "search.train.optimizer: a range needs numbers"),
        ("learner.state_dim: {low: 1.5, high: 4}", "learner.state_dim.low: expected a whole"),
        ("learner.state_dim: [2, 4], train.lr: [1, 2]", "search.train.lr: a capacity search"),
        ("learner.state_dim: [2, 4], eval.length: [20, 30]", "search.eval.length: a capacity"),
        ("teacher.gap: {low: 0, high: 1}", "search.teacher.gap: left free"),
        ("teacher.state_dim: [2, 4]", "search.teacher.state_dim: left free"),
        ("mode: tune, learner.state_dim: [2, 4]", "search.learner.state_dim: tuning searches"),
        ("data.train_length: {low: 2, high: 100}", "data.train_length: the test length"),
        ("learner.heads: [1, 2]", "learner.heads: applies only where"),
        ("train.lr: [1, 2], bugdet: 3", "search.bugdet: unknown key; did you mean search.budget?"),
        ("budget: 3", "search: names no setting"),
    ],
)
def test_a_bad_search_is_refused_by_name(tmp_path, search, message):
    path = tmp_path / "my.yaml"
    path.write_text(f"teacher.family: ssm\ngrid: {{learner.width: [3, 4]}}\nsearch: {{{search}}}")
    with pytest.raises(StudyError, match=r"my\.yaml:3: ") as refusal:
        read_study(path)
    assert message in str(refusal.value)


def test_the_gap_may_be_searched_as_an_objective_and_an_override_drops_a_search():
    search = {"teacher.gap": {"low": 0, "high": 0.1}, "maximize": "teacher.gap"}
    study = read_study({"teacher.family": "ssm", "search": search})
    assert study.search.objectives == {"extrapolation_nmse": "minimize", "teacher.gap": "maximize"}
    assert read_study("tuned_map", ["search=null"]).search is None
