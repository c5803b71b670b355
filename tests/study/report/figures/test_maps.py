"""The static map draws no failure that was not measured."""

import pytest

from study.report.figures.maps import map_figure
from tests.helpers import analysed, made_up_study

SOURCE = {"teacher.family": "ssm", "seeds": 1, "grid": {"data.train_length": [2, 3]}}


def panels(tmp_path, outcome):
    results = made_up_study(tmp_path, SOURCE, lambda *_: outcome)
    return map_figure(analysed(results).views[0]).axes[:3]


@pytest.mark.parametrize("outcome", ["failed", "diverged", "uninformative"])
def test_a_seed_that_cannot_be_judged_is_pale_and_hatched(tmp_path, outcome):
    stripes, _ = panels(tmp_path, outcome)[0].collections
    assert stripes.get_hatch() and stripes.get_facecolor()[0, 3] < 1


def test_the_errors_of_diverged_seeds_get_no_colour(tmp_path):
    _, fit, far = panels(tmp_path, "diverged")
    assert not fit.collections[0].get_paths() and not far.collections[0].get_paths()


def test_the_map_draws_an_unsettled_failure_unlike_a_proven_one(tmp_path):
    results = made_up_study(
        tmp_path,
        {"teacher.family": "ssm", "seeds": 2},
        lambda _, seed: ["fits_only", "unsettled"][seed],
    )
    figure = map_figure(analysed(results).views[0])
    proven, unsettled, _ = figure.axes[0].collections
    assert not proven.get_hatch() and unsettled.get_hatch()
    first, second = (text.get_text() for text in figure.legends[0].get_texts())
    assert first.endswith("(identification)") and second.endswith("(unsettled)")
