"""Reports in a folder of the user's choice, of one study or of several."""

import shutil

import pandas as pd
import pytest

from study import StudyError, load
from study.outputs.report_command import export
from study.report.analysis import Analysis
from study.report.figures.common.theme import Theme
from study.report.scope import Scope
from study.report.views import Request, fullest_view_along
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
    export([one.path for one in results], to, Request(**request), Theme(), Display(quiet=True))
    return {path.relative_to(to).as_posix() for path in to.rglob("*.*")} - {".written"}


def test_a_view_goes_to_its_own_folder_where_no_other_view_or_edit_is_lost(two, tmp_path):
    before, to = sorted(two[1].path.rglob("*")), tmp_path / "paper"
    assert {"report.html", "figures/map.pdf", "frontier.csv"} <= exported(two[1:], to)
    with pytest.raises(StudyError, match=r"holds the report of \.\./long; delete it"):
        exported(two[1:], to, where=[f"{T}=2"])
    (to / "notes.txt").write_text("mine")
    assert "notes.txt" in exported(two[1:], to)
    (to / "summary.tex").write_text("with my caption")
    with pytest.raises(StudyError, match=r"summary\.tex was edited"):
        exported(two[1:], to)
    assert sorted(two[1].path.rglob("*")) == before


def test_a_study_of_the_same_name_does_not_replace_the_report_of_another(two, tmp_path):
    exported(two[1:], tmp_path / "paper")
    namesake = load(shutil.copytree(two[1].path, tmp_path / "elsewhere" / "long"))
    with pytest.raises(StudyError, match="holds the report of"):
        exported([namesake], tmp_path / "paper")


def test_a_file_that_it_did_not_write_is_never_replaced(two, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(StudyError, match=r"summary\.csv was edited, or not written by `report`"):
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
    assert pairs.also_changed.tolist() == ["train.steps"] * 2


def test_a_joint_report_says_how_its_studies_differ_and_can_hold_one(two):
    assert "Training steps changes along with study." in Analysis(Scope.joint(two)).findings
    assert len(Analysis(Scope.joint(two), Request(where=["study=long"])).cells) == 2
    with pytest.raises(StudyError, match="named twice"):
        Scope.joint([two[0], two[0]])


def joint(root, *sources):
    named = ({"name": "abc"[i], "seeds": 1} | source for i, source in enumerate(sources))
    return Analysis(Scope.joint([made_up_study(root, x, lambda *_: "underfit") for x in named]))


def test_studies_whose_grids_differ_are_drawn_together(tmp_path):
    grids = ({"teacher.family": "ssm", "grid": {"learner.width": x}} for x in ([3, 5], [4, 6]))
    found = joint(tmp_path, *grids)
    assert (
        len(found.views[0].cells)
        == len(fullest_view_along(found.options, ["learner.width"]).cells)
        == 4
    )


def test_an_axis_of_one_study_does_not_split_the_map_of_another(tmp_path):
    families = {"grid": {"teacher.family": ["ssm", "transformer"], T: [2, 3]}}
    tokens = {"data.task": "copy", "learner.family": "transformer"}
    found = joint(tmp_path, families, tokens | {"grid": {"learner.positions": ["none", "rope"]}})
    assert [len(view.cells) for view in found.views] == [4, 2]
    assert not [text for text in found.findings if "leaves out" in text]


@pytest.mark.parametrize(
    ("change", "name"),
    [({"eval.length": 30}, "test length"), ({"teacher.attention": "relu"}, "attention")],
)
def test_all_else_is_not_called_equal_where_the_studies_differ(tmp_path, change, name):
    """Attention applies to only some of the cells."""
    families = {"grid": {"teacher.family": ["ssm", "transformer"]}}
    found = joint(tmp_path, families, families | change)
    (sentence,) = (text for text in found.findings if text.startswith("By study"))
    assert name in sentence.partition(":")[0]
    assert change.keys() <= found.axes.tied_to.keys()


def test_a_setting_that_the_first_study_lacks_is_named_where_the_others_differ(tmp_path):
    softmax = {"teacher.family": "transformer"}
    found = joint(
        tmp_path, {"teacher.family": "ssm"}, softmax, softmax | {"teacher.attention": "relu"}
    )
    assert "Teacher attention moves with study: softmax at b; relu at c." in found.remarks
