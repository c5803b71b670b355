import pytest

from study import StudyError
from study.settings.study_file.study import read_study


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


def test_a_frontier_with_an_impossible_value_inside_its_range_is_refused():
    search = {"mode": "frontier", "learner.capacity": {"low": 2, "high": 16}}
    with pytest.raises(StudyError, match="2 heads do not divide a state of 3"):
        read_study({"teacher": {"family": "transformer", "heads": 2}, "search": search})


def test_an_override_replaces_or_drops_a_searched_setting():
    search = {"train.lr": {"low": 0.1, "high": 1}, "train.warmup": [0, 9]}

    def space(*overrides):
        study = read_study({"teacher.family": "ssm", "search": search}, overrides)
        return {key: dimension.ends for key, dimension in study.search.space.items()}

    swapped = space("search.train.lr=[2, 3, 4]", "search.train.warmup={low: 1, high: 5}")
    assert swapped == {"train.lr": [2, 3, 4], "train.warmup": [1, 5]}
    assert space("search.train.lr.high=2") == {"train.lr": [0.1, 2], "train.warmup": [0, 9]}
    assert space("search.train.lr=null") == {"train.warmup": [0, 9]}
