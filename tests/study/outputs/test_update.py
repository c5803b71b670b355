"""Whole runs of a study whose made-up records are all there, with a real MLflow database."""

import shutil

import pandas as pd
import pytest

import study
from study.cli.dry_run import preview
from study.outputs import update
from study.outputs.report_command import rebuild
from study.outputs.stale import STALE
from study.report.figures import catalog
from study.settings.study_file.study import read_study
from study.store.folder import studies_in
from study.support.display import Display
from study.tracking.experiment import Experiment
from study.tracking.target import results_root
from tests.end_to_end.harness import assert_whole
from tests.helpers import made_up_study

SOURCE = {"teacher.family": "ssm", "seeds": 2}


@pytest.fixture(autouse=True)
def _one_figure(monkeypatch):
    drawn = [catalog.Rendered("map", "", "", 8, b"png", b"pdf")]
    monkeypatch.setattr(catalog, "render", lambda *_, **only: drawn)


@pytest.fixture
def folder(root):
    made_up_study(root, SOURCE, lambda *_: "generalizes")
    return study.run(SOURCE, out=root, quiet=True).path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        "results.csv",
        "frontier.csv",
        "manifest.json",
        "figures/map.png",
        "records/a.json",
        "checkpoints/a.checkpoint",
    ],
)
def test_a_folder_of_the_users_is_refused_and_left_as_it_is(tmp_path, name):
    (theirs := tmp_path / "study" / name).parent.mkdir(parents=True)
    theirs.write_text('{"name": "mine"}')
    with pytest.raises(study.StudyError, match=f"files of yours, such as {name}, and no study"):
        study.run(SOURCE, out=tmp_path)
    with pytest.raises(study.StudyError, match="files of yours"):
        preview(read_study(SOURCE), tmp_path, Display())
    assert contents(tmp_path) == {theirs: b'{"name": "mine"}'}


def test_a_study_whose_manifest_is_damaged_is_still_ours_and_keeps_a_copy(folder):
    (folder / "manifest.json").write_text("{ oops")
    assert len(study.run(SOURCE, out=folder.parent, quiet=True).table) == 2
    assert [path.read_text() for path in folder.glob("damaged/*")] == ["{ oops"]


def test_edited_outputs_are_kept_and_written_anew(folder, capsys):
    names = ("results.csv", "report.html", "figures/map.pdf")
    before = [(folder / name).read_bytes() for name in names]
    for name in names:
        (folder / name).write_text("my notes")
    study.run(SOURCE, out=folder.parent, quiet=True)
    (place,) = folder.glob("edited/*")
    assert contents(place) == {place / name: b"my notes" for name in names}
    assert f"results.csv may hold changes of yours, and went to {place}" in capsys.readouterr().err
    assert [(folder / name).read_bytes() for name in names] == before


def test_a_run_with_nothing_due_writes_and_sends_nothing_and_says_the_same(
    folder, monkeypatch, capsys
):
    rebuild(folder, Display())
    said = capsys.readouterr().out
    for name in ("write_tables", "write_report", "Analysis"):
        monkeypatch.setattr(update, name, None)
    before = (folder.parent / "mlflow.db").read_bytes()
    monkeypatch.setattr(Experiment, "_all_runs", None)
    (folder / ".index").unlink()
    study.run(SOURCE, out=folder.parent)
    assert capsys.readouterr() == (said, "")
    assert (folder.parent / "mlflow.db").read_bytes() == before


def test_a_run_with_nothing_due_fills_a_database_that_was_replaced(folder, empty_database):
    shutil.copy(empty_database, folder.parent)
    study.run(SOURCE, out=folder.parent, quiet=True)
    assert_whole(folder, 2)


def test_report_names_damaged_weights(folder, capsys):
    (path := next(folder.glob("records/*.safetensors"))).write_text("weighty")
    rebuild(folder, Display(quiet=True))
    assert f"{path} is damaged. `run` replaces 1 trial" in capsys.readouterr().err


def interrupt(*arguments, **options):
    raise KeyboardInterrupt


def test_ctrl_c_while_drawing_leaves_true_tables_and_names_the_rest(folder, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(catalog, "render", interrupt)
        with pytest.raises(KeyboardInterrupt):
            study.run(SOURCE, {"seeds": 1}, out=folder.parent)
    assert len(pd.read_csv(folder / "results.csv")) == 1
    for said in (capsys.readouterr().err.splitlines()[-1], (folder / STALE).read_text()):
        assert "report.html and the figures are of an earlier" in said and "tables" not in said
    study.run(SOURCE, {"seeds": 1}, out=folder.parent)
    assert not (folder / STALE).exists()
    assert_whole(folder, 1)


def test_ctrl_c_among_the_tables_finishes_them(folder, monkeypatch):
    answers = iter([interrupt, update.cell_tables])
    monkeypatch.setattr(update, "cell_tables", lambda analysis: next(answers)(analysis))
    with pytest.raises(KeyboardInterrupt):
        study.run(SOURCE, {"seeds": 1}, out=folder.parent)
    assert pd.read_csv(folder / "summary.csv").seeds.tolist() == [1]


def test_a_second_ctrl_c_names_the_tables_too(folder, monkeypatch):
    monkeypatch.setattr(update, "cell_tables", interrupt)
    with pytest.raises(KeyboardInterrupt):
        study.run(SOURCE, {"seeds": 1}, out=folder.parent)
    assert "results.csv and the other tables, and report.html" in (folder / STALE).read_text()


def test_report_on_a_link_logs_to_the_studys_own_database(folder, tmp_path):
    (link := tmp_path / "study").symlink_to(folder)
    rebuild(link, Display(quiet=True))
    assert sorted(tmp_path.iterdir()) == sorted([folder.parent, link])


def test_a_root_that_links_to_its_study_keeps_its_database(root, tmp_path):
    far = made_up_study(tmp_path / "other disk", SOURCE, lambda *_: None).path
    for name in ("study", "latest"):
        (root / name).symlink_to(far)
    assert results_root(root / "study", "study") == root
    assert len(studies_in(root)) == 1


def test_a_tilde_is_the_home_folder(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.chdir(tmp_path)
    assert study.run(SOURCE, out="~", quiet=True).path == study.load("~/study").path == folder


def test_a_study_of_a_later_release_is_refused_and_left_as_it_is(folder):
    (folder / "manifest.json").write_text('{"format": 99}')
    before = contents(folder)
    with pytest.raises(study.StudyError, match="written in format 99"):
        study.run(SOURCE, out=folder.parent)
    after = contents(folder)
    assert after | {folder / ".index": b""} == before | {folder / ".index": b""}


def test_what_evaluate_wrote_is_named_once_the_trials_have_changed(folder, capsys):
    study.evaluate(folder, 30, quiet=True)
    study.run(SOURCE, {"question": "Another?"}, out=folder.parent, quiet=True)
    assert "_at_30" not in capsys.readouterr().err
    study.run(SOURCE, {"seeds": 1}, out=folder.parent, quiet=True)
    assert "results_at_30.csv and curves_at_30.parquet, with their" in capsys.readouterr().err


def test_mlflow_gets_the_weights_that_replace_damaged_ones(folder):
    copy = study.run(SOURCE, {"name": "copy"}, out=folder.parent, quiet=True).path
    (path := next(copy.glob("records/*.safetensors"))).write_text("weighty")
    study.run(SOURCE, {"name": "copy"}, out=folder.parent, quiet=True)
    stored = folder.parent.glob(f"mlartifacts/**/{path.name}")
    assert [x.read_bytes() for x in stored] == [b"weights"] * 2
