"""What a report says of a study as a whole, and of what its maps leave out."""

import re

import pytest

import study
from study.report.cell_tables import cell_tables
from study.report.web.page import render_page
from tests.study.report.made_up_teachers import CAPACITY, FIVE_AXES, T, analysis


def test_cells_that_no_map_shows_are_counted_aloud(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    assert len(found.views) == 6
    assert "cells lie outside these maps" in found.remarks[-1]


def test_a_setting_that_moves_with_an_axis_is_stated(tmp_path):
    blocks = [
        {"teacher.family": "ssm", "train.lr": 0.1},
        {"teacher.family": "rnn", "train.lr": 0.2},
    ]
    assert analysis(tmp_path, {"grid": blocks}).remarks == [
        "Learning rate moves with teacher family: 0.1 at SSM; 0.2 at RNN."
    ]


def test_findings_read_every_cell_of_an_axis_too_long_to_draw(tmp_path):
    source = {"teacher.family": "ssm", CAPACITY: 30, "grid": {T: range(1, 41)}, "seeds": 1}
    found = analysis(tmp_path, source)
    assert found.findings[-1] == "Its one seed generalizes from T = 4."
    assert "drawn at even steps" in found.remarks[-1]


def test_diverged_learners_and_controls_count_in_every_median(tmp_path):
    def verdict(settings, seed):
        return "diverged" if seed and settings[T] > 2 else "fits_only"

    source = {"teacher.family": "ssm", "eval.control": True, "grid": {T: [2, 4]}}
    short, long = (found := analysis(tmp_path, source, verdict)).cells
    assert (long.median("horizon").value, long.median("r2").value) == (0, float("-inf"))
    assert short.median("control_nmse").value == float("inf")
    assert any("Of 4 failing learners with a control, 2 come" in text for text in found.findings)
    assert "generalizes" not in study.load(tmp_path / "study").table.verdict.tolist()


@pytest.mark.parametrize("grid", [{}, {CAPACITY: [10, 20]}, {CAPACITY: [10, 30], T: [2, 4]}])
def test_one_seed_is_never_most_seeds_and_has_no_interval(tmp_path, grid):
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": grid, "seeds": 1})
    text = render_page(found, []).partition("<script>")[0] + cell_tables(found)["summary.tex"]
    assert "Each cell has one seed" in text and "most seeds" not in text.lower()
    assert not re.search(r"\[([^,\]]+), \1\]", text)
