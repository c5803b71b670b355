"""The static map draws no failure that was not measured."""

import pytest

from study.report.figures.maps import map_plate
from tests.helpers import analysed, made_up_study

SOURCE = {"teacher.family": "ssm", "seeds": 1, "grid": {"data.train_length": [2, 3]}}


def panels(tmp_path, outcome):
    results = made_up_study(tmp_path, SOURCE, lambda *_: outcome)
    return map_plate(analysed(results).views[0], "map").figure.axes[:3]


@pytest.mark.parametrize("outcome", ["failed", "diverged", "uninformative"])
def test_a_seed_that_cannot_be_judged_is_pale_and_hatched(tmp_path, outcome):
    stripes, _ = panels(tmp_path, outcome)[0].collections
    assert stripes.get_hatch() and stripes.get_facecolor()[0, 3] < 1


def test_the_errors_of_diverged_seeds_get_no_colour(tmp_path):
    _, fit, far = panels(tmp_path, "diverged")
    assert not fit.collections[0].get_paths() and not far.collections[0].get_paths()
