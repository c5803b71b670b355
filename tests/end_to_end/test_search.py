"""A search on real Ray, Optuna and MLflow. tests/study/search holds the finer points."""

import signal

import study
from tests.end_to_end.harness import mlflow_runs, records, write_study

# The first start of Ray then times out, as it can on a busy machine.
AGENT_FAILS_ONCE = """
import os, pathlib, sys
mark = pathlib.Path(__file__).with_name("failed")
if any(word.endswith("dashboard/agent.py") for word in sys.orig_argv) and not mark.exists():
    mark.touch()
    os._exit(1)
"""


def test_a_killed_search_goes_on_with_a_larger_budget_and_repeats_nothing(cli, tmp_path):
    search = {"train.lr": {"low": 1e-5, "high": 0.1, "log": True}, "budget": 8, "batch": 2}
    file = write_study(tmp_path, search=search, seeds=2, grid={"train.steps": [320]})
    folder = tmp_path / "results" / "tiny"
    (tmp_path / "sitecustomize.py").write_text(AGENT_FAILS_ONCE)
    run = cli("run", file, env={"PYTHONPATH": str(tmp_path)})
    run.wait_until(lambda: len(records(folder)) >= 3, "three candidates")
    run.process.kill()
    run.finish(-signal.SIGKILL)
    kept = records(folder)
    assert (tmp_path / "failed").exists()

    cli("run", file, "search.budget=12").finish()
    assert records(folder).items() >= kept.items()
    results = study.load(folder)
    candidates = results.candidates
    assert len(candidates) == 12
    assert set(candidates.id) >= kept.keys()
    assert set(candidates.state) == {"complete", "pruned"}
    assert set(results.table["train.lr"]) == {results.optuna_studies[0].best_params["train.lr"]}
    runs = mlflow_runs(folder)
    assert len(runs) == len(records(folder)) + 1 == 15
    assert {run.info.status for run in runs} == {"FINISHED"}
