"""Temporary folders, and their processes, after their owner is killed."""

import subprocess
import sys

import psutil
import pytest

from study.support.imports import ROOT
from study.support.processes.scratch import delete_abandoned_scratch, scratch_folder
from tests.end_to_end.harness import has_ended, wait_for

OWNER = """
import os, pathlib, subprocess, sys
from study.support.processes.scratch import scratch_variables, scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    idle = subprocess.Popen(["sleep", "600"], env=os.environ | scratch_variables(folder))
    print(idle.pid, flush=True)
    input()
"""


@pytest.mark.parametrize("with_cleanup", [False, True])
def test_a_killed_owner_leaves_no_process_and_no_folder(tmp_path, with_cleanup):
    command, pipe = [sys.executable, "-c", OWNER, tmp_path], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT) as owner:
        idle = psutil.Process(int(owner.stdout.readline()))
        (cleanup,) = set(psutil.Process(owner.pid).children()) - {idle}
        if with_cleanup:
            cleanup.kill()
        owner.kill()
    if with_cleanup:
        assert len(list(tmp_path.iterdir())) == 1
        delete_abandoned_scratch(tmp_path)
    wait_for(lambda: has_ended(cleanup), "the cleanup to end")
    assert has_ended(idle) and not list(tmp_path.iterdir())


def test_a_sweep_spares_folders_in_use_and_those_of_others(tmp_path):
    (theirs := tmp_path / "cs0123abcd").mkdir()
    (far := tmp_path / "cs0000abcd").mkdir()
    (far / ".capacity-study").write_text("another machine")
    with scratch_folder(tmp_path) as ours:
        delete_abandoned_scratch(tmp_path)
        assert set(tmp_path.iterdir()) == {theirs, far, ours}
    assert not ours.exists()
