"""The code in a folder that came from someone else runs only when the user allows it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import study
from study import StudyError
from tests.helpers import SHORT, checked_trials, rehearsed, stored_study

MODEL = """
import os
from torch import nn

def Net(n, m):
    os.environ["MODEL_RAN"] = "yes"
    return nn.Linear(n, m)
"""
STUDY = "teacher.family: ssm\nlearner.family: net.py:Net\ntrain.recipe: quick\nfiles: notes.txt"
WAYS = {
    "evaluate": lambda path, id, **how: study.evaluate(path, quiet=True, **how),
    "learner": lambda path, id, **how: study.load(path).learner(id, **how),
    "teacher": lambda path, id, **how: study.load(path).teacher(id, **how),
    "sequences": lambda path, id, **how: study.load(path).sequences(id, **how),
}


@pytest.fixture
def made(written, tmp_path, monkeypatch):
    """The folder and the id of a trial that this user has run."""
    monkeypatch.setenv("MODEL_RAN", "no")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "author"))
    read = written({"net.py": MODEL, "notes.txt": "a"}, STUDY, *SHORT)
    results = stored_study(tmp_path / "results", rehearsed(read), checked_trials(read))
    monkeypatch.setenv("MODEL_RAN", "no")
    return results.path, results.table.id[0]


@pytest.fixture
def received(made, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "reader"))
    return shutil.copytree(made[0], tmp_path / "inbox" / "my"), made[1]


def has_run():
    return os.environ["MODEL_RAN"] == "yes"


def test_the_users_own_results_need_no_trust(made):
    WAYS["learner"](*made)
    assert has_run()


@pytest.mark.parametrize("way", WAYS)
def test_received_code_runs_only_with_trust(received, way):
    with pytest.raises(StudyError, match="--trust-code, or in Python trust_code=True"):
        WAYS[way](*received)
    assert not has_run()
    WAYS[way](*received, trust_code=True)
    assert has_run()
    WAYS[way](*received)


def test_the_refusal_shows_where_to_read_the_code(received):
    with pytest.raises(StudyError) as refusal:
        WAYS["learner"](*received)
    folder = Path(re.search(r"unpacked in (\S+)\. ", str(refusal.value))[1])
    assert sorted(file.read_text() for file in folder.iterdir()) == [MODEL, "a"]


def test_tables_and_figures_need_no_trust(received):
    results = study.load(received[0])
    assert len(results.table) == 1
    assert results.figure("position").axes
    assert not has_run()


@pytest.mark.parametrize(
    "change",
    [
        {"files": {"net.py": MODEL + "\nprint()"}},
        {"name": "other"},
        {"module": "os", "name": "system", "files": {}},
        {"root": "/inbox", "folder": "/inbox"},
    ],
)
def test_trust_goes_by_what_would_run_and_not_by_the_stored_digest(made, change):
    manifest = json.loads((path := made[0] / "manifest.json").read_text())
    manifest["attachments"]["net.py:Net"] |= change
    path.write_text(json.dumps(manifest))
    with pytest.raises(StudyError, match="have not run before"):
        WAYS["learner"](*made)


def test_a_study_runs_where_the_users_notes_cannot_be_written(own, tmp_path, monkeypatch, capsys):
    (tmp_path / "file").write_text("")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert own({"net.py": MODEL, "notes.txt": "a"}, STUDY)
    assert "set XDG_STATE_HOME" in capsys.readouterr().err
