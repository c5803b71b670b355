"""mlflow.db on a network file system, which the table of mounts is made to show."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from mlflow import MlflowClient

from study.tracking import tracker as trackers
from study.tracking.target import Target, sqlite_uri
from study.tracking.tracker import Tracker
from study.tracking.working_copy import needs_copy, safely_opened
from tests.helpers import made_up_study


def mount(monkeypatch, folder, kind):
    mounts = [
        SimpleNamespace(mountpoint=str(x), fstype=t) for x, t in (("/", "ext4"), (folder, kind))
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)


def tracker_of(root, name):
    source = {"name": name, "teacher.family": "ssm", "seeds": 1}
    results = made_up_study(root, source, lambda *_: "fits_only")
    return Tracker(Target(root), results.folder, name, []), results


def names(file):
    with closing(sqlite3.connect(file)) as connection:
        return [name for (name,) in connection.execute("select name from notes")]


@pytest.mark.parametrize(("kind", "copied"), [("nfs4", True), ("lustre", True), ("xfs", False)])
def test_only_a_local_disk_is_left_to_sqlite(tmp_path, monkeypatch, kind, copied):
    mount(monkeypatch, tmp_path, kind)
    assert needs_copy(Target(tmp_path)) == copied
    assert needs_copy(Target(tmp_path.parent, sqlite_uri(tmp_path / "other.db"))) == copied
    assert not needs_copy(Target(tmp_path, "http://127.0.0.1:5000"))


def test_the_server_of_a_folder_follows_its_clients(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path, "nfs")
    with safely_opened(Target(tmp_path)):
        pass
    mount(monkeypatch, tmp_path, "ext4")
    assert needs_copy(Target(tmp_path))


def test_the_shared_file_changes_only_whole_and_only_when_saved(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path, "nfs")
    with safely_opened(Target(tmp_path)) as (target, save):
        assert not target.database.is_relative_to(tmp_path)
        with closing(sqlite3.connect(target.database)) as connection:
            connection.executescript("create table notes (name); insert into notes values ('a')")
            connection.execute("insert into notes values ('not committed yet')")
            save()
            connection.commit()
        assert names(tmp_path / "mlflow.db") == ["a"]
    assert names(tmp_path / "mlflow.db") == ["a", "not committed yet"]


def test_studies_take_turns_and_one_that_finds_it_open_says_so(tmp_path, monkeypatch):
    mount(monkeypatch, tmp_path, "lustre")
    monkeypatch.setattr(trackers, "LEASE_SECONDS", 0)
    (first, of_first), (second, of_second) = (tracker_of(tmp_path, name) for name in "ab")
    assert (page := first.page()) and first.sync(of_first, []) is None
    with safely_opened(Target(tmp_path)):
        assert "has it open" in second.sync(of_second, []).cause
    assert second.sync(of_second, []) is None
    client = MlflowClient(sqlite_uri(tmp_path / "mlflow.db"))
    ids = [client.get_experiment_by_name(name).experiment_id for name in "ab"]
    assert len(client.search_runs(ids)) == 4 and ids[0] == page.experiment
