"""The lock on a study. Another machine is played by another host name in the lease's file."""

import errno
import fcntl
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
from filelock._filesystem import _exchange

from study import StudyError
from study.store import lease as leases
from study.store.folder import Folder
from study.store.formats import Failure
from study.store.lease import LeaseHeld, lease
from study.support.imports import ROOT

KILLED_HOLDER = """
import os, pathlib, sys
from study.store.lease import lease
with lease(pathlib.Path(sys.argv[1])):
    os._exit(0)
"""


@pytest.fixture
def quick(monkeypatch):
    for name, seconds in {"TOUCH_SECONDS": 0.02, "_POLL_SECONDS": 0.02}.items():
        monkeypatch.setattr(leases, name, seconds)


def move_to_another_machine(file):
    with file.open("r+") as mark:
        text = mark.read().replace(socket.gethostname(), "another-node")
        mark.seek(0), mark.write(text), mark.truncate()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS, 524, None])
def test_two_writers_stay_apart_whether_locks_fail_or_are_granted_to_all(
    tmp_path, monkeypatch, quick, number
):
    def lock(*_):
        if number:
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", lock)
    with Folder(tmp_path).lock():
        move_to_another_machine(tmp_path / ".lease")
        refusal = rf"already running, in process {os.getpid()} on another-node;"
        with pytest.raises(StudyError, match=refusal), Folder(tmp_path).lock():
            pass
    assert not list(tmp_path.iterdir())


def test_the_lease_of_a_process_that_was_killed_here_is_taken(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED_HOLDER, file := tmp_path / "x"], cwd=ROOT)
    theirs = file.read_text()
    with lease(file):
        assert file.read_text() != theirs


def test_a_lease_that_no_one_touches_expires_also_where_names_cannot_be_swapped(
    tmp_path, monkeypatch, quick
):
    monkeypatch.setattr(leases, "EXPIRY_SECONDS", 0.2)
    with lease(file := tmp_path / "x"):
        theirs = file.read_text().replace(socket.gethostname(), "another-node")
    file.write_text(theirs)
    monkeypatch.setattr(_exchange, "_rename_call", lambda: (lambda *_: errno.EINVAL, 2))  # as NFS
    with lease(file):
        assert "another-node" not in file.read_text()


def test_a_patient_process_gets_the_lease_once_it_is_free(tmp_path, quick):
    (first := lease(file := tmp_path / "x")).__enter__()
    with pytest.raises(LeaseHeld), lease(file, patience=0.05):
        pass
    threading.Timer(0.1, first.__exit__, [None, None, None]).start()
    with lease(file, patience=60):
        assert file.exists()


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_writer_whose_lease_was_taken_over_writes_nothing_more(tmp_path, has_ended):
    with (folder := Folder(tmp_path)).lock(), ExitStack() as other:
        (tmp_path / ".lease").unlink()
        other.enter_context(Folder(tmp_path).lock())
        if has_ended:
            other.close()
        with pytest.raises(StudyError, match="another command has taken over"):
            folder.write_failure(Failure(id=16 * "0", cause="any"))
    assert not list(tmp_path.iterdir())
