"""Which slices of a study are drawn, by default and on request."""

import pytest

from study import StudyError
from study.settings.study_file.study import shipped
from tests.study.report.made_up_teachers import CAPACITY, FIVE_AXES, T, analysis


@pytest.mark.parametrize("name", shipped())
def test_each_place_on_a_map_is_one_cell_so_nothing_is_averaged(tmp_path, name):
    found = analysis(tmp_path, name, lambda *_: None)
    for view in found.views:
        drawn = [key for key in (view.x, view.y, view.panel) if key]
        assert len({cell.at(drawn) for cell in view.cells}) == len(view.cells)
        for key in set(found.axes.keys) - set(drawn):
            assert {cell.settings.get(key) for cell in view.cells} == {view.held.get(key)}
    assert len({cell for view in found.views for cell in view.cells}) == len(found.cells)


def test_the_first_map_is_capacity_by_T_for_each_family(tmp_path):
    view = analysis(tmp_path, "quickstart", lambda *_: None).views[0]
    assert (view.x, view.y, view.panel) == (T, CAPACITY, "teacher.family")
    assert view.held == {"learner.hidden_layers": 1, "teacher.gap": 0}


def test_a_request_picks_the_view(tmp_path):
    where = ["teacher.family=SSM", "train.optimizer=adamw", "teacher.gap=1e-1"]
    found = analysis(
        tmp_path, {"grid": FIVE_AXES, "seeds": 1}, x="learner.hidden_layers", y=T, where=where
    )
    (view,) = found.views
    assert (view.x, view.y, view.panel) == ("learner.hidden_layers", T, CAPACITY)
    assert view.held == {"teacher.family": "ssm", "train.optimizer": "adamw", "teacher.gap": 0.1}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"x": "train.steps"}, "--x: train.steps: does not vary"),
        ({"y": "capacity"}, "did you mean learner.capacity"),
        ({"x": CAPACITY, "y": "learner.width"}, "has one value for each"),
        ({"where": [f"{T}=3"]}, "no cell has 3; there is 2, 4"),
        ({"where": ["nonsense"]}, "expected KEY=VALUE"),
    ],
)
def test_a_view_that_does_not_exist_is_refused(tmp_path, request_, message):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [10, 20], T: [2, 4]}, "seeds": 1}
    with pytest.raises(StudyError, match=message):
        analysis(tmp_path, source, **request_)
