"""A real cluster of two nodes on loopback, through the real Jobs API."""

import json
import os
import secrets
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest

import study
from study.results.outcomes import outcome
from study.settings.study_file import read_study
from study.settings.trials import Trial
from study.support.imports import ROOT
from study.trial import run_stack
from tests.end_to_end.harness import answers, assert_whole, free_port, records, write_study

BIN = Path(sys.executable).parent


@pytest.fixture
def cluster(start, tmp_path):
    """The dashboard's address, the environment that holds its token, and its program."""
    home = tmp_path / "head"
    home.mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env = token | {
        "HOME": str(home),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_health_check_period_ms": "1000",
    }
    port = free_port()
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # Ray notes the address in RAY_TMPDIR/ray, and a job looks for it in the head's folder.
        env["RAY_TMPDIR"] = scratch
        ray = start([sys.executable, Path(__file__).with_name("two_nodes.py"), scratch, port], env)
        ray.wait_until(lambda: "ready" in ray.output and answers(port), "its dashboard")
        yield f"http://127.0.0.1:{port}", token, ray
        ray.kill()


def nodes(folder):
    return {json.loads(record)["host"]["node"] for record in records(folder).values()}


def test_a_submitted_study_outlasts_a_stop_and_a_lost_node_and_comes_home(cli, cluster, tmp_path):
    address, token, ray = cluster
    own = Path(shutil.copy(ROOT / "examples" / "gru.py", tmp_path))
    grid = [
        {"learner.width": list(range(2, 21)), "train.steps": 300},
        {"learner.family": f"{own.name}:GRU"},
    ]
    file, on_head = (
        write_study(tmp_path, grid=grid, seeds=2),
        tmp_path / "head/capacity-study/results/tiny",
    )

    def ask(*arguments, code=0):
        return cli(*arguments, "--address", address, env=token).finish(code)

    stranger = cli("submit", "smoke", "--address", address, env={"HOME": str(tmp_path)})
    assert "RAY_AUTH_TOKEN" in stranger.finish(2)
    assert "no node can give that" in ask("submit", "smoke", "resources.gpus=1", code=2)

    ask("submit", "smoke", "name=tiny", "train.steps=10000000", "--detach")
    assert "already running" in ask("submit", "smoke", "name=tiny", code=2)
    ray.wait_until(ray.workers, "a worker")
    assert "tiny: running" in ask("status")
    assert "tiny: stopped" in ask("stop", "tiny")

    submit = cli("submit", file, "--address", address, env=token)
    submit.wait_until(lambda: len(nodes(on_head)) == 2, "records from both nodes")
    ray.process.send_signal(signal.SIGUSR1)
    kept = records(on_head)
    assert len(kept) < 40
    assert "Of 40 learners" in submit.finish()
    assert_whole(on_head, 40)

    assert "40 new records" in ask("fetch", "tiny")
    home = tmp_path / "results" / "tiny"
    assert records(home) == records(on_head)
    assert records(home).items() >= kept.items()
    assert (home / "report.html").exists()
    assert_whole(home, 40)
    assert token["RAY_AUTH_TOKEN"] not in submit.output + (home / "report.html").read_text()

    fetched = study.load(home).table.set_index("id")
    plan = read_study(file)
    for cell in plan.cells[::-4]:
        ((record, _),) = run_stack([Trial(cell.settings, 1).carrying(plan.context.attachments)])
        local = outcome(record, cell.settings)
        for column in ("fit_nmse", "extrapolation_nmse", "r2"):
            assert fetched.loc[record.id, column] == pytest.approx(local[column], rel=1e-3)
