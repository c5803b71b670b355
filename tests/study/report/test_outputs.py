import html
import re

import numpy as np
import pandas as pd
import pytest

from study.outputs.update import write_report, write_tables
from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.colours import ErrorScale
from study.report.figures.maps import map_plate
from study.report.latex import escape
from study.report.web.page import page
from tests.helpers import analysed, made_up_study

HOSTILE = """=<script>alert("x")<b> $\\nope^$ 'a_b' 5% &"""
SSM = {"teacher.family": "ssm", "eval.length": 20, "seeds": 2}


def publish(root, source, verdict):
    results = made_up_study(root, source, verdict)
    write_tables(results)
    write_report(analysed(results), results.path)
    figures = {path.stem for path in (results.path / "figures").glob("*.pdf")}
    assert figures == {path.stem for path in (results.path / "figures").glob("*.png")}
    return results, (results.path / "report.html").read_text(), figures


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ({}, set()),
        ({"train.optimizer": ["soap", "adamw"]}, {"errors", "horizon"}),
        ({"learner.width": [4, 8], "teacher.gap": [0, 0.1]}, {"parameters", "horizon", "gap"}),
    ],
    ids=["no axis", "named values", "two axes"],
)
def test_a_study_gets_the_figures_that_its_axes_allow(tmp_path, grid, expected):
    _, page, figures = publish(
        tmp_path, SSM | {"grid": grid}, lambda _, s: ["fits_only", "diverged"][s]
    )
    assert figures == {"map", "position", "identification", "sequence"} | expected
    assert (markup := page.partition("<script>")[0]).count("src=") == len(figures)
    assert markup.count('src="data:image/png') == len(figures)


def test_a_half_run_study_says_so(tmp_path):
    source = SSM | {"grid": {"learner.width": [4, 8], "data.train_length": [2, 3]}}
    _, page, _ = publish(
        tmp_path, source, lambda s, seed: None if seed or s["learner.width"] == 8 else "generalizes"
    )
    assert "6 of 8 trials have not run yet" in page
    assert "At learner width 4 and 8, too many seeds crashed or have not run at every T" in page


@pytest.mark.parametrize(
    ("verdict", "phrase"),
    [
        ("failed", "2 crashed"),
        ("diverged", "2 diverged"),
        ("uninformative", "nearly constant"),
        (None, "No trial of the map has finished"),
    ],
)
def test_a_study_without_results_still_gets_a_truthful_report(tmp_path, verdict, phrase):
    results, page, _ = publish(tmp_path, SSM, lambda *_: verdict)
    assert phrase in page
    assert "<b>made up" not in page
    assert len((results.path / "results.csv").read_text().splitlines()) == (3 if verdict else 1)


def test_figures_of_an_earlier_view_go_and_the_users_own_files_stay(tmp_path):
    results, _, _ = publish(
        tmp_path, SSM | {"grid": {"teacher.gap": [0, 0.5]}}, lambda *_: "underfit"
    )
    (results.path / "figures" / "mine.svg").write_text("mine")
    assert publish(tmp_path, SSM | {"teacher.gap": 0.2}, lambda *_: "failed")[2] == {"map"}
    assert (results.path / "figures" / "mine.svg").exists()


def test_users_text_stays_text(tmp_path):
    name = HOSTILE.replace("\\", "")
    results, page, _ = publish(
        tmp_path, SSM | {"name": name, "question": HOSTILE}, lambda *_: "failed"
    )
    assert 'alert("x")' not in page
    assert "<b>" not in page.partition("<script>")[0]
    assert HOSTILE in html.unescape(page)
    assert escape(name) in (results.path / "summary.tex").read_text()
    assert (
        escape("<$a_b$> 5% & \\x") == r"\textless{}\$a\_b\$\textgreater{} 5\% \& \textbackslash{}x"
    )


def test_the_map_draws_an_unsettled_failure_unlike_a_proven_one(tmp_path):
    results = made_up_study(tmp_path, SSM, lambda _, seed: ["fits_only", "unsettled"][seed])
    figure = map_plate(analysed(results).views[0], "map").figure
    proven, unsettled, _ = figure.axes[0].collections
    assert not proven.get_hatch() and unsettled.get_hatch()
    first, second = (text.get_text() for text in figure.legends[0].get_texts())
    assert first.endswith("(identification)") and second.endswith("(unsettled)")


def test_the_tables_and_the_page_count_causes(tmp_path):
    results, page, _ = publish(tmp_path, SSM, lambda _, seed: ["fits_only", "unsettled"][seed])
    summary = pd.read_csv(results.path / "summary.csv").iloc[0]
    counted = ["identification", "unsettled", "approximation", "exact", "unfinished", "attempts"]
    assert summary[counted].tolist() == [1, 1, 0, 1, 1, 1]
    assert "1 identification, 1 unsettled" in (results.path / "summary.tex").read_text()
    assert ">1 identification<" in page and ">1 unsettled<" in page


def test_the_colour_scale_tells_errors_apart_from_1e_30_to_1():
    shade = ErrorScale.of([]).shade
    shades = [shade(error) for error in (0, 1e-30, 1e-24, 1e-16, 1e-8, 1e-3, 1e-2, 0.1, 1, np.inf)]
    assert shades[:2] == [0, 0] and shades[-2:] == [1, 1]
    assert min(np.diff(shades[1:-1])) > 0.08


@pytest.mark.parametrize(
    ("errors", "lowest", "label"),
    [([3e-31, 0.5], 1e-31, "10⁻³⁰"), ([0, 2e-3, 0.5], 1e-4, "≤ 10⁻⁴")],
    ids=["exact fits", "errors of zero"],
)
def test_an_axis_of_errors_reaches_as_far_down_as_they_need(errors, lowest, label):
    _, ((ax,),) = layout.panels(1, 1, 3, 3)
    (line,) = ax.plot(scales.clipped(errors))
    scales.log_scale([ax], "y")
    assert lowest / 10 < ax.get_ylim()[0] < lowest <= line.get_ydata().min()
    assert ax.get_yticklabels()[-1].get_text() == label


def test_the_page_shows_corrected_p_values_and_none_across_tasks(tmp_path):
    def verdict(settings, seed):
        return "fits_only" if seed < settings["learner.width"] // 4 - 1 else "generalizes"

    grid = {"teacher.family": ["ssm", "rnn"], "learner.width": [4, 20]}
    found = analysed(made_up_study(tmp_path, {"grid": grid, "seeds": 5}, verdict))
    table = page(found, []).partition('id="comparisons"')[2].partition("</table>")[0]
    shown = [re.findall(r"<td>(.*?)</td>", row)[3] for row in table.split("<tr>")[2:]]
    assert shown == [labels.error(2 * found.neighbours[0].comparison.p_value)] * 2 + ["–"] * 2
