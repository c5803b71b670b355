"""Reports in a folder of the user's choice, of one study or of several."""

import pandas as pd
import pytest

from study import StudyError
from study.report.analysis import Analysis
from study.report.look import Look
from study.report.subject import Subject
from study.report.views import Request
from study.running.exports import export
from study.support.display import Display
from tests.helpers import made_up_study

T = "data.train_length"
SOURCE = {"teacher.family": "ssm", "grid": {T: [2, 3]}, "seeds": 2}


@pytest.fixture
def two(tmp_path):
    """They differ in their steps. The longer one diverges, and so gets few figures."""
    return [
        made_up_study(tmp_path, SOURCE | {"name": name, "train.steps": steps}, lambda *_, v=v: v)
        for name, steps, v in (("short", 100, "generalizes"), ("long", 900, "diverged"))
    ]


def exported(results, to, **request):
    export([one.path for one in results], to, Request(**request), Look(), Display(quiet=True))
    return {path.relative_to(to).as_posix() for path in to.rglob("*.*")} - {".written"}


def test_a_view_goes_to_its_own_folder_and_replaces_only_itself(two, tmp_path):
    before, to = sorted(two[1].path.rglob("*")), tmp_path / "paper"
    assert {"report.html", "figures/map.pdf", "frontier.csv"} <= exported(two[1:], to)
    (to / "notes.txt").write_text("mine")
    after = exported(two[1:], to, where=[f"{T}=2"])
    assert "notes.txt" in after and "frontier.csv" not in after
    assert sorted(two[1].path.rglob("*")) == before


def test_a_file_that_it_did_not_write_is_never_replaced(two, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(StudyError, match=r"summary\.csv was not written by `report`"):
        exported(two[1:], tmp_path)
    with pytest.raises(StudyError, match="is a study's own folder"):
        exported(two[1:], two[0].path)
    assert (tmp_path / "summary.csv").read_text() == "mine"
    assert not (tmp_path / "report.html").exists()


def test_several_studies_are_compared_along_an_axis_of_their_own(two, tmp_path):
    exported(two, tmp_path / "both")
    summary = pd.read_csv(tmp_path / "both" / "summary.csv")
    assert summary[["study", T, "train.steps", "generalizes"]].values.tolist() == [
        ["short", 2, 100, 2],
        ["short", 3, 100, 2],
        ["long", 2, 900, 0],
        ["long", 3, 900, 0],
    ]
    pairs = pd.read_csv(tmp_path / "both" / "comparisons.csv").query("setting == 'study'")
    assert pairs[["a", "b", "a_higher"]].values.tolist() == [["long", "short", 2]] * 2


def test_a_joint_report_says_how_its_studies_differ_and_can_hold_one(two):
    assert "Training steps changes along with study." in Analysis(Subject.joint(two)).findings
    assert len(Analysis(Subject.joint(two), Request(where=["study=long"])).cells) == 2
    with pytest.raises(StudyError, match="named twice"):
        Subject.joint([two[0], two[0]])
