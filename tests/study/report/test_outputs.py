"""A report as it is written to a study's folder: its page, figures and tables together."""

import html

import pandas as pd
import pytest

from study.outputs.update import write_report, write_tables
from study.report.cell_tables import escape_latex
from study.results.by_trial.verdicts import VERDICTS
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
    assert "At learner width 4 and 8, too many trials failed or have not run at every T" in page


@pytest.mark.parametrize(
    ("verdict", "phrase"),
    [
        ("failed", f"2 {VERDICTS['failed'].many}"),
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
    assert escape_latex(name) in (results.path / "summary.tex").read_text()
    assert (
        escape_latex("<$a_b$> 5% & \\x")
        == r"\textless{}\$a\_b\$\textgreater{} 5\% \& \textbackslash{}x"
    )


def test_the_tables_and_the_page_count_causes(tmp_path):
    results, page, _ = publish(tmp_path, SSM, lambda _, seed: ["fits_only", "unsettled"][seed])
    summary = pd.read_csv(results.path / "summary.csv").iloc[0]
    counted = ["identification", "unsettled", "approximation", "exact", "unfinished", "attempts"]
    assert summary[counted].tolist() == [1, 1, 0, 1, 1, 1]
    assert "1 identification, 1 unsettled" in (results.path / "summary.tex").read_text()
    assert ">1 identification<" in page and ">1 unsettled<" in page
