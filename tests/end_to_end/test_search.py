"""A search on real Ray, Optuna and MLflow. tests/study/running/search holds the finer points."""

import signal
from types import SimpleNamespace

import pytest

import study
from tests.end_to_end.gate import GATE_CODE
from tests.end_to_end.harness import mlflow_runs, recorded, records, write_study

# A local Ray has agents only in a job, whose runtime environment they install.
IN_A_JOB = {"RAY_JOB_CONFIG_JSON_ENV_VAR": '{"runtime_env": {"env_vars": {"SET_BY_JOB": "1"}}}'}
# The first start of Ray then times out, as it can on a busy machine.
AGENT_FAILS_ONCE = """
import os, pathlib, sys
mark = pathlib.Path(__file__).with_name("failed")
if any(word.endswith("dashboard/agent.py") for word in sys.orig_argv) and not mark.exists():
    mark.touch()
    os._exit(1)
"""


@pytest.fixture(scope="module")
def search(sandbox, gate):
    """It is killed after three candidates, and then run again with a larger budget."""
    space = {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}, "budget": 8, "batch": 2}
    file = write_study(sandbox.path, search=space, seeds=2, grid={"train.steps": [320]})
    folder = sandbox.path / "results" / "tiny"
    env = gate.env | sandbox.at_startup(GATE_CODE + AGENT_FAILS_ONCE) | IN_A_JOB
    with gate.closed():
        run = sandbox.cli("run", file, env=env)
        while (before := len(recorded(folder))) < 3:
            gate.let_through(run)
            run.wait_until(lambda before=before: len(recorded(folder)) > before, "a new record")
        assert (sandbox.path / "failed").exists()
        run.process.kill()
        run.finish(-signal.SIGKILL)
    kept = records(folder)
    assert len(kept) < 8
    sandbox.cli("run", file, "search.budget=12").finish()
    return SimpleNamespace(folder=folder, kept=kept, results=study.load(folder))


def test_ray_is_started_again_after_a_timeout(sandbox, search):
    assert (sandbox.path / "failed").exists()
    assert search.kept


def test_a_killed_search_repeats_no_candidate(search):
    assert records(search.folder).items() >= search.kept.items()
    assert set(search.results.candidates.id) >= search.kept.keys()


def test_a_search_goes_on_to_a_larger_budget(search):
    assert len(search.results.candidates) == 12


def test_weak_candidates_are_pruned(search):
    assert set(search.results.candidates.state) == {"complete", "pruned"}


def test_the_map_is_trained_at_the_best_candidates_rate(search):
    best = search.results.optuna_studies[0].best_params["train.lr"]
    assert set(search.results.table["train.lr"]) == {best}


def test_every_candidate_and_trial_has_one_finished_mlflow_run(search):
    runs = mlflow_runs(search.folder)
    assert len(runs) == len(records(search.folder)) + 1 == 15
    assert {run.info.status for run in runs} == {"FINISHED"}
