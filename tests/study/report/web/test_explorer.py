"""The data of the interactive page. tests/end_to_end/test_page.py drives the page itself."""

import numpy as np
import pytest

from study.report.web import explorer, packed_curves
from tests.helpers import analysed, made_up_study

SOURCE = {"teacher.family": "ssm", "data.train_length": 7, "eval.length": 5000, "seeds": 1}


def curve(data, name):
    grid, values = data["cells"][0]["seeds"][0][name]
    return dict(zip(data["grids"][grid], 10 ** (np.array(values) / 100), strict=True))


def test_a_thinned_curve_keeps_a_spike_its_end_and_the_step_after_T(tmp_path, monkeypatch):
    monkeypatch.setattr(packed_curves, "ALL_POINTS", 1)
    results = made_up_study(tmp_path, SOURCE, lambda *_: "fits_only")
    (record,) = results.records.values()
    record.measurements.test["error"][3210] = 900
    errors = curve(explorer.explorer_data(analysed(results)), "nmse")
    assert len(errors) <= packed_curves.FEWEST_POINTS + 2
    found = [errors[7], errors[8], errors[5000], max(errors.values())]
    assert found == pytest.approx([1e-30, 0.5, 0.5, 900], rel=0.02, abs=0)


def test_curves_stay_within_the_pages_points_and_are_seldom_thinned_anew():
    points = {n: packed_curves.PackedCurves(n).points for n in range(1, 10_001)}
    assert all(n * each <= 300_000 for n, each in points.items())
    assert (points[1000], points[10_000], len(set(points.values()))) == (300, 30, 7)


def test_a_cell_that_failed_and_missing_seeds_could_tip_has_no_colour(tmp_path):
    verdicts = ["generalizes", "failed", None, None]
    results = made_up_study(tmp_path, SOURCE | {"seeds": 4}, lambda _, seed: verdicts[seed])
    (cell,) = explorer.explorer_data(analysed(results))["cells"]
    assert (cell["shown"][0], cell["waiting"]) == ([None, "1/4?"], 2)
    assert "made up" in cell["seeds"][1]["error"]


@pytest.mark.parametrize(
    ("verdicts", "shown"),
    [
        (["generalizes", "generalizes", "failed"], [1, "2/3?"]),
        (["fits_only", "fits_only", "diverged"], [0, "0/3?"]),
        (["generalizes", "fits_only", "fits_only"], [0.333, "1/3"]),
    ],
)
def test_a_decided_cell_takes_its_colour_from_its_judged_seeds(tmp_path, verdicts, shown):
    results = made_up_study(tmp_path, SOURCE | {"seeds": 3}, lambda _, seed: verdicts[seed])
    assert explorer.explorer_data(analysed(results))["cells"][0]["shown"][0] == shown
