"""The command line on a Ray of its own, with MLflow on sqlite."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import study
from data.streams import key
from tests.end_to_end.harness import (
    assert_whole,
    command_line,
    numbers,
    write_study,
)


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
    assert study.evaluate(first, 4, quiet=True).horizon.isna().all()  # nothing unseen was tested
    corners = study.evaluate(first, 4, region="corners", quiet=True)
    assert (corners.fit_nmse == again.fit_nmse).all()
    assert corners.horizon.isna().all()  # Without the composition split, training saw the corners.
    assert (first / "results_at_4_corners.csv").exists()


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_local_study_talks_only_to_loopback_and_outlasts_bad_trials(start, tmp_path):
    # Every process gets a NumPy that fails on seed 1's training stream.
    (tmp_path / "sitecustomize.py").write_text(
        "import numpy.random as r\n"
        f"r.SFC64 = lambda s, real=r.SFC64: real(s) if s != {key(1, 'training')} else 1 / 0"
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
