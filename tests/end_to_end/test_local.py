"""The command line on a Ray of its own, with MLflow on sqlite."""

import os
import re
import shutil
import signal

import numpy as np
import pandas as pd
import pytest

import study
from data.streams import key
from tests.end_to_end.harness import (
    assert_whole,
    command_line,
    mlflow_runs,
    numbers,
    records,
    write_study,
)

WIDTHS = {"learner.width": [2, 3, 4, 5, 6, 7, 8, 9]}
SLOW = ("train.steps=1000", "seeds=2")


def test_a_study_survives_each_way_of_stopping_and_then_grows(cli, tmp_path):
    file, folder = write_study(tmp_path, grid=WIDTHS), tmp_path / "results" / "tiny"
    kept = {}

    def stop_after_a_record(how, code):
        run = cli("run", file, *SLOW)
        run.wait_until(lambda: len(records(folder)) > len(kept), "a new record")
        how(run.process.pid)
        output = run.finish(code)
        assert records(folder).items() >= kept.items()
        kept.update(records(folder))
        assert len(kept) < 16
        return output

    stop_after_a_record(lambda pid: os.kill(pid, signal.SIGKILL), -signal.SIGKILL)
    for how in (
        lambda pid: os.killpg(pid, signal.SIGINT),
        lambda pid: os.kill(pid, signal.SIGTERM),
    ):
        output = stop_after_a_record(how, 130)
        assert "the same command resumes" in output
        assert "Traceback" not in output
        assert "RUNNING" not in {run.info.status for run in mlflow_runs(folder)}

    truncated = folder / "records" / f"{kept.popitem()[0]}.json"
    truncated.write_bytes(truncated.read_bytes()[:100])
    output = cli("run", file, *SLOW).finish()
    assert f"{truncated.name} is damaged" in output
    assert len(list(folder.glob("damaged/*"))) == 1
    assert records(folder).items() >= kept.items()
    assert_whole(folder, 16)

    kept = records(folder)
    larger = ("train.steps=1000", "seeds=3", "learner.width=[2, 3, 10]")
    assert "Training 5 learners; the other 4 have records" in cli("run", file, *larger).finish()
    assert records(folder).items() >= kept.items()
    assert_whole(folder, 9)

    # Nothing is missing now, so it must not need Ray at all.
    (tmp_path / "ray.py").write_text("raise ImportError('Ray was imported')")
    cli("run", file, *SLOW, env={"PYTHONPATH": str(tmp_path)}).finish()
    assert_whole(folder, 16)


def test_two_studies_at_once_both_finish_with_the_same_numbers(cli, tmp_path):
    (tmp_path / "models.py").write_text("raise ImportError('the models of a user')")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "__init__.py").write_text("raise ImportError('the data of a user')")
    first, second = (tmp_path / "résultats 1" / name for name in ("a", "b"))
    short = ("smoke", "train.steps=60", "seeds=2", "--out", first.parent)
    runs = [cli("run", *short, f"name={name}") for name in "ab"]
    runs[0].wait_until((first / "manifest.json").exists, "its manifest")
    assert "already running" in cli("run", *short, "name=a").finish(2)
    for run in runs:
        assert not re.search(r"(?i)\bray\b|lightning|tune|warning", run.finish())
    assert_whole(first, 16)
    assert_whole(second, 16)
    pd.testing.assert_frame_equal(numbers(first), numbers(second), check_exact=True)

    again = study.evaluate(first, 20, quiet=True)
    stored = study.load(first).table
    for column in (
        "fit_nmse",
        "extrapolation_nmse",
        "test_mse",
        "r2",
        "r2_untrained",
        "r2_transfer",
    ):
        np.testing.assert_allclose(again[column], stored[column], rtol=1e-5)
    assert again.verdict.equals(stored.verdict)
    assert study.evaluate(first, 4, quiet=True).verdict.isna().all()  # nothing unseen was tested
    corners = study.evaluate(first, 4, region="corners", quiet=True)
    assert (corners.fit_nmse == again.fit_nmse).all()
    assert (first / "results_at_4_corners.csv").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_local_study_talks_only_to_loopback_and_outlasts_bad_trials(start, tmp_path):
    # Every process gets a NumPy that fails on seed 1's training stream.
    (tmp_path / "sitecustomize.py").write_text(
        "import numpy.random as r\n"
        f"r.SFC64 = lambda seed, real=r.SFC64: real(seed) if seed != {key(1, 'training')} else 1 / 0"
    )
    blocks = [{"train.lr": [0.01, 1e30]}, {"train.steps": 10**7}]
    file = write_study(tmp_path, grid=blocks, seeds=2, resources={"time_limit": 10})
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-s0",
        "-o",
        "trace",
    ]
    start([*trace, *command_line("run", file)], {"PYTHONPATH": str(tmp_path)}).finish(1)

    table = numbers(tmp_path / "results" / "tiny")
    assert table.verdict.tolist() == [
        "underfit",
        "failed",
        "diverged",
        "failed",
        "failed",
        "failed",
    ]
    assert "ZeroDivisionError" in table.error.iloc[1]
    assert "time_limit" in table.error.iloc[4]
    addresses = set(
        re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', (tmp_path / "trace").read_text())
    )
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
