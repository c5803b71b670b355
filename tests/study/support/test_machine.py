import os
import subprocess
import sys

import pytest

from study import StudyError
from study.support import machine
from study.support.imports import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")


@pytest.fixture
def limited(tmp_path, monkeypatch):
    """Puts this process on a machine of 64 cores, and in the given cgroups."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64)))
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def limited(files, **variables):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        for name, value in variables.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return machine.cores(), machine.gigabytes()

    return limited


def test_the_tightest_cgroup_above_the_process_counts(limited):
    files = {
        "membership": "0::/job/step",
        "job/cpu.max": "350000 100000",
        "job/memory.max": 500_000_000,
        "job/step/cpu.max": "max 100000",
        "job/step/memory.max": "max",
    }
    assert limited(files) == (3, 0.5)


def test_a_container_with_older_cgroups_sees_its_own_as_the_root(limited):
    files = {
        "membership": "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc",
        "cpu/cpu.cfs_quota_us": 50_000,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": 250_000_000,
    }
    assert limited(files) == (1, 0.25)
    assert limited({"cpu/cpu.cfs_quota_us": -1})[0] == 64


def test_a_slurm_allocation_counts_where_nothing_enforces_it(limited):
    assert limited({}, CPUS_ON_NODE=4, MEM_PER_CPU=100) == (4, 400 * 2**20 / 1e9)
    assert limited({}, MEM_PER_NODE=300) == (4, 300 * 2**20 / 1e9)
    with pytest.raises(StudyError, match="SLURM_MEM_PER_NODE=4G: expected a whole number"):
        limited({}, MEM_PER_NODE="4G")


def test_windows_gets_one_line_that_points_to_wsl():
    script = """
import signal, sys, typer
del signal.SIGHUP
from study.cli import main
sys.platform = "win32"
main()
"""
    command = [sys.executable, "-c", script, "run", "smoke"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "WSL" in done.stderr
