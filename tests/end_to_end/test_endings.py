"""The command line under real signals, pipes and terminals."""

import hashlib
import itertools
import json
import os
import pty
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import study
from study.outputs.stale import STALE
from tests.end_to_end.harness import (
    TINY,
    WIDTHS,
    assert_whole,
    command_line,
    has_ended,
    numbers,
    recorded,
    records,
    write_study,
)
from tests.helpers import made_up_study

FEW_SECONDS = 10  # that a process may outlive its killed driver, on a busy machine
# Runs the rest of its arguments with the terminal that it is given as its own.
ON_A_TERMINAL = """
import os, sys
terminal = os.open(sys.argv[1], os.O_RDWR)
for stream in range(3):
    os.dup2(terminal, stream)
os.execv(sys.argv[2], sys.argv[2:])
"""
# Tune leaves Ray's references in cycles, and the threads of MLflow and of imports collect garbage.
COLLECTS_WHILE_RAY_ENDS = """
import threading, time, ray
from study.scheduling.runtime import connected

def make_garbage():
    while ray.is_initialized():
        time.sleep(0.001)
    while references:
        cycle = [references.pop()]
        cycle.append(cycle)
        del cycle
        enough_to_start_a_collection = [[] for _ in range(2000)]

with connected(None, user_code=False):
    references = [ray.put(0) for _ in range(5000)]
    (thread := threading.Thread(target=make_garbage)).start()
thread.join()
print("left:", len(references))
"""


@pytest.fixture(scope="module")
def finished(sandbox):
    """A made-up study of two seeds, run with `--out=~/home` and into a pipe that no one reads."""
    file = write_study(sandbox.path, grid=WIDTHS, seeds=2)
    folder = made_up_study(sandbox.path / "home", file, lambda *_: "fits_only").path
    piped = ["bash", "-o", "pipefail", "-c", '"$@" 2>&1 | head -0', "-"]
    command = [*piped, *command_line("run", file, "--out=~/home")]
    return file, folder, sandbox.start(command, {"HOME": str(sandbox.path)}).finish(0)


def test_a_run_into_head_goes_on_to_its_end(finished):
    _, folder, output = finished
    assert output == "" and (folder / "report.html").exists()
    assert_whole(folder, 20)


def test_a_tilde_makes_no_folder_of_that_name(sandbox, finished):
    assert not (sandbox.path / "~").exists()


def test_ctrl_c_while_the_report_is_drawn(sandbox, finished):
    file, folder, _ = finished
    run = sandbox.cli("run", file, "seeds=1", "--out", folder.parent)
    run.wait_until(lambda: len(numbers(folder)) == 10, "its tables")
    time.sleep(0.5)
    os.killpg(run.process.pid, signal.SIGINT)
    output = run.finish(130)
    assert "report.html and the figures are of an earlier run" in output
    assert "Traceback" not in output
    assert list(numbers(folder).index) == list(study.load(folder).table.id)


def test_a_closed_terminal(request, sandbox, gate, finished):
    file, folder, _ = finished
    ours, theirs = pty.openpty()
    screen = subprocess.Popen("cat", stdin=ours, stdout=subprocess.DEVNULL)
    request.addfinalizer(screen.kill)
    os.close(ours)
    before, new_trials = recorded(folder), "train.steps=60"
    on_it = [sys.executable, "-c", ON_A_TERMINAL, os.ttyname(theirs)]
    command = [*on_it, *command_line("run", file, new_trials, "--out", folder.parent)]
    with gate.closed():
        run = sandbox.start(command, gate.env)
        gate.let_through(run)
        run.wait_until(lambda: recorded(folder) - before, "a new record")
        screen.kill(), screen.wait(), os.close(theirs)
        time.sleep(0.1)
        run.process.send_signal(signal.SIGHUP)  # The shell passes on its own.
        run.finish(130)
    assert set(numbers(folder).index) == recorded(folder) - before
    assert (folder / STALE).read_text().startswith("report.html and the figures are")


def test_the_driver_outlives_a_garbage_collection_while_ray_shuts_down(sandbox):
    assert sandbox.start([sys.executable, "-c", COLLECTS_WHILE_RAY_ENDS]).finish() == "left: 0\n"


@pytest.fixture(scope="module")
def killed_again_and_again(sandbox):
    """Each kill comes a random time after a landmark, so that any machine meets every stage."""
    rng, folder, kept, kills = random.Random(0), sandbox.path / "results" / "hardy", {}, 0
    widths = {"learner.width": [2, 3, 4, 5]}
    file = write_study(sandbox.path, "hardy", grid=widths, train=TINY["train"] | {"steps": 600})

    def started(name):
        return lambda: any(x.name() == name for x in psutil.Process(run.process.pid).children())

    def stages():
        """The landmark, and the most seconds after it."""
        yield (folder / "manifest.json").exists, 1
        yield started("gcs_server"), 1
        yield started("raylet"), 1
        while len(kept) < 12:
            yield lambda: recorded(folder) - kept.keys(), 0.3
        yield (folder / "results.csv").exists, 1
        for seconds in itertools.count():
            yield (folder / "report.html").exists, 0.3 + 8 * seconds

    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        for landmark, seconds in stages():
            run = sandbox.cli("run", file, env={"TMPDIR": temporary})
            run.wait_until(landmark, "its landmark")
            time.sleep(rng.uniform(0, seconds))
            started_by_it = psutil.Process(run.process.pid).children(recursive=True)
            run.process.kill()
            code, deadline = run.process.wait(), time.monotonic() + FEW_SECONDS
            while alive := run.family() + [x for x in started_by_it if not has_ended(x)]:
                assert time.monotonic() < deadline, [x.cmdline() for x in alive]
                time.sleep(0.1)
            assert records(folder).items() >= kept.items()
            assert not [*Path(temporary).glob("cs*"), *folder.parent.glob("cs*")]
            kept |= records(folder)
            if code != -signal.SIGKILL:
                assert code == 0, run.output
                return folder, kills
            kills += 1


def test_after_many_kills_each_trial_has_one_record_and_one_run(killed_again_and_again):
    folder, kills = killed_again_and_again
    assert kills >= 6 and len(recorded(folder)) == 12
    assert_whole(folder, 12)


def test_after_many_kills_all_weights_are_sound(killed_again_and_again):
    folder, _ = killed_again_and_again
    for trial_id, record in records(folder).items():
        weights = (folder / "records" / f"{trial_id}.safetensors").read_bytes()
        assert json.loads(record)["weights_sha256"] == hashlib.sha256(weights).hexdigest()
    again = study.evaluate(folder, quiet=True)
    assert list(again.fit_nmse) == pytest.approx(list(numbers(folder).fit_nmse), rel=1e-4)


def test_after_many_kills_nothing_is_left_over_or_taken_for_an_edit(killed_again_and_again):
    folder, _ = killed_again_and_again
    for leftover in ("**/*.partial", "checkpoints/*", "damaged", "edited", STALE):
        assert not list(folder.glob(leftover))
