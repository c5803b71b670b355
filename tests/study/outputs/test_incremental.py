"""An update from the caches gives what the records give in a folder that has nothing else."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from mlflow import MlflowClient

from study.outputs.update import update_outputs
from study.report.figures import catalog
from study.results import index, records
from study.results.index import Index
from study.store import cache
from study.store.folder import Folder
from study.store.formats import Record
from study.support.display import Display
from study.tracking.mirror import Mirror
from study.tracking.target import Target
from study.tracking.tracker import Tracker
from tests.helpers import made_up_record, made_up_study

SOURCE = {"teacher.family": "ssm", "eval.length": 40, "grid": {"data.train_length": [2, 3]}}
SOURCE |= {"seeds": 2}
VERDICTS = ("found", "diverged", "underfit")
VISIBLE = """select key, value, 0 from tags where run_uuid = :run and key != 'given_lines'
    union select key, value, 0 from params where run_uuid = :run
    union select key, value, step from metrics where run_uuid = :run"""


@pytest.fixture(autouse=True)
def _as_a_large_study_without_figures(monkeypatch):
    monkeypatch.setattr(catalog, "render", lambda *_, only: [])
    monkeypatch.setattr(index, "SETTLED_SECONDS", 0)
    monkeypatch.setattr(records, "HELD", 1)


def store(root, changes=None, written=True):
    verdicts = VERDICTS if written else [None] * len(VERDICTS)
    return made_up_study(root, SOURCE | (changes or {}), lambda _, seed: verdicts[seed])


def update(root, anew=False):
    folder = Folder(root / "study")
    tracker = Tracker(Target(root), folder, "study", folder.manifest().varied, thorough=anew)
    return update_outputs(Index(folder, anew), tracker, Display(quiet=True), anew=anew)


def outputs(root):
    """Return the files of the outputs, and what each visible run of MLflow holds."""
    files = (path for path in (root / "study").iterdir() if path.is_file())
    found = {path.name: path.read_bytes() for path in files if not path.name.startswith(".")}
    with closing(sqlite3.connect(root / "mlflow.db")) as database:
        active = "select run_uuid, name, status from runs where lifecycle_stage = 'active'"
        for run, name, status in database.execute(active).fetchall():
            artifacts = {x.name: x.read_bytes() for x in root.glob(f"mlartifacts/*/{run}/*/*.*")}
            held = set(database.execute(VISIBLE, {"run": run}))
            assert name not in found
            found[name] = status, artifacts, None if name == "summary" else held
    return found


@pytest.fixture
def assert_true_after_update(root, tmp_path, empty_database):
    def check():
        update(root)
        fresh = tmp_path / "fresh"
        shutil.copytree(root / "study" / "records", fresh / "study" / "records")
        shutil.copy(root / "study" / "manifest.json", fresh / "study")
        shutil.copy(empty_database, fresh)
        update(fresh)
        ours, theirs = outputs(root), outputs(fresh)
        assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []

    store(root)
    update(root)
    return check


def test_after_records_were_added_removed_replaced_and_edited(root, assert_true_after_update):
    results = store(root, {"seeds": 3})
    (replaced, _, _), (edited, removed, _) = (entry.trials() for entry in results.manifest.entries)
    other = made_up_record(replaced, far=0.3, teacher_parameters=77, versions={"torch": "other"})
    results.folder.write_record(other, b"other weights")
    results.folder.record_path(removed.id).unlink()
    fields = json.loads((path := results.folder.record_path(edited.id)).read_bytes())
    fields["loss"][-1] = 0.125  # No column of its row shows this.
    path.unlink()  # MLflow's copy is a link to it.
    path.write_text(json.dumps(fields))
    assert_true_after_update()


def test_after_the_tolerance_and_the_axes_have_changed(root, assert_true_after_update):
    store(root, {"eval.tolerance": 0.9, "grid": {"data.train_length": [2]}})
    assert_true_after_update()


def test_after_each_cache_was_damaged(root, assert_true_after_update):
    harms = {
        "curves": lambda content: content[:-8] + bytes(8),
        "outlines": lambda content: content.replace(b"[200,", b"[300,"),
        "page": lambda content: content[:-20],
        "runs": lambda content: b"",
    }
    for path in (root / "study" / cache.CACHE).iterdir():
        harmed = harms[path.name](path.read_bytes())
        assert harmed != path.read_bytes()
        path.write_bytes(harmed)
    store(root, {"seeds": 3})
    assert_true_after_update()


def test_after_runs_were_changed_in_mlflow(root, assert_true_after_update):
    client = MlflowClient(Target(root).uri)
    experiment = client.get_experiment_by_name("study").experiment_id
    runs = client.search_runs([experiment], "tags.role = 'map'")
    retagged, deleted, killed, emptied = (run.info.run_id for run in runs)
    client.set_tag(retagged, "verdict", "overfit")
    client.delete_run(deleted)
    client.set_terminated(killed, "KILLED")
    shutil.rmtree(next(root.glob(f"mlartifacts/*/{emptied}")))
    store(root, {"question": "Another?"}, written=False)
    assert_true_after_update()


def test_after_files_of_runs_were_deleted_or_moved(root, assert_true_after_update):
    first, second, *_ = root.glob("mlartifacts/*/*/*/*.safetensors")
    first.unlink()
    second.parents[1].rename(root / "moved")
    store(root, {"question": "Another?"}, written=False)
    assert_true_after_update()


def test_an_update_reads_only_the_new_records(root, monkeypatch):
    store(root)
    known = set(update(root).records)
    ids = set(store(root, {"seeds": 3}).records)
    parsed, parse = set(), Record.parse
    monkeypatch.setattr(Record, "parse", lambda *x: parsed.add((r := parse(*x)).id) or r)
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "complete", None)
        update(root)
    assert parsed == ids - known


def test_report_reads_no_cache(root):
    store(root)
    results, expected = update(root), outputs(root)
    page = cache.Cache(results.path, "page")
    for trial_id, (source, _) in page._entries.items():
        page.put(trial_id, source, b"{}")
    page.save(results.records)
    update(root, anew=True)
    assert outputs(root) == expected
