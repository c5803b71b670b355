"""Against a real MLflow database, with made-up records."""

import math
import shlex
import sqlite3
from contextlib import closing

import pytest
from mlflow import MlflowClient

from study import StudyError
from study.support.privacy.secrets import redact
from study.tracking.content import initial_content
from study.tracking.database import Database
from study.tracking.experiment import check_database
from study.tracking.mirror import Mirror
from study.tracking.target import Target, sqlite_uri
from study.tracking.tracker import Tracker
from tests.helpers import made_up_study

SOURCE = {"teacher.family": "ssm", "grid": {"learner.capacity": [10, 40]}, "seeds": 1}


def sync(root, source=SOURCE, verdict="fits_only"):
    results = made_up_study(root, source, lambda *_: verdict)
    tracker = Tracker(Target(root), results.folder, results.name, results.manifest.axes)
    assert tracker.sync(results, ["A finding."]) is None
    client = MlflowClient(sqlite_uri(root / "mlflow.db"))
    runs = client.search_runs([client.get_experiment_by_name(results.name).experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    return client, {run.info.run_name: run for run in runs}, results


def mirror_of(root, results):
    return Mirror(Target(root), results.folder, results.name, [], thorough=False)


def test_a_run_holds_its_settings_verdict_errors_curves_and_weights(root):
    client, runs, results = sync(root)
    assert runs.keys() == {"summary", "seed=0 capacity=10 ssm", "seed=0 capacity=40 ssm"}
    run = runs["seed=0 capacity=40 ssm"]
    assert run.info.status == "FINISHED"
    assert run.data.params["learner.width"] == "40"
    assert (
        run.data.tags.items()
        >= {"verdict": "fits_only", "family": "ssm", "trial_id": results.rows[1]["id"]}.items()
    )
    assert run.data.metrics["extrapolation_nmse"] == 0.5
    judged = run.data.tags["convergence"], run.data.tags["cause"], run.data.metrics["attempts"]
    assert judged == ("exact", "identification", 1)
    by_position = {
        m.step: m.value for m in client.get_metric_history(run.info.run_id, "nmse_by_position")
    }
    assert (by_position[10], by_position[11], by_position[100]) == (1e-30, 0.5, 0.5)
    assert [m.step for m in client.get_metric_history(run.info.run_id, "train_loss")] == list(
        range(10, 210, 10)
    )
    artifacts = root / "mlartifacts" / run.info.artifact_uri.removeprefix("mlflow-artifacts:/")
    assert (artifacts / f"{results.rows[1]['id']}.safetensors").read_bytes() == b"weights"
    found = client.search_runs(
        [run.info.experiment_id], "metrics.capacity > 20 and tags.verdict = 'fits_only'"
    )
    assert [match.info.run_id for match in found] == [run.info.run_id]


def test_syncing_again_changes_nothing(root):
    client, first, _ = sync(root)
    _, second, _ = sync(root)
    assert {n: r.to_dictionary() for n, r in first.items()} == {
        n: r.to_dictionary() for n, r in second.items()
    }
    assert len(client.get_metric_history(first["summary"].info.run_id, "count_fits_only")) == 1


def test_a_new_tolerance_shows_its_verdicts(root):
    sync(root)
    run = sync(root, SOURCE | {"eval.tolerance": 0.9})[1]["seed=0 capacity=10 ssm"]
    assert (run.data.tags["verdict"], run.data.metrics["horizon"]) == ("generalizes", 100)


def test_a_trial_that_leaves_the_study_is_hidden_and_comes_back_with_it(root):
    before = sync(root)[1]
    assert sync(root, SOURCE | {"grid": {"learner.capacity": 10}})[1].keys() == {
        "summary",
        "seed=0 ssm",
    }
    assert {n: r.info.run_id for n, r in sync(root)[1].items()} == {
        n: r.info.run_id for n, r in before.items()
    }


def test_a_failed_trial_keeps_its_run_when_it_later_succeeds(root):
    failed = sync(root, verdict="failed")[1]["seed=0 capacity=10 ssm"]
    mended = sync(root)[1]["seed=0 capacity=10 ssm"]
    assert (failed.info.status, mended.info.status) == ("FAILED", "FINISHED")
    assert mended.info.run_id == failed.info.run_id
    assert "error" not in mended.data.tags


def test_runs_left_running_or_made_twice_are_put_right(root):
    results = made_up_study(root, SOURCE, lambda *_: None)
    entry, seed, trial_id = next(results.manifest.trials())
    for mirror in [mirror_of(root, results) for _ in range(2)]:
        mirror.start(trial_id, initial_content(trial_id, entry.settings, seed, "map", []))
    runs = sync(root, verdict=None)[1]
    assert {name: run.info.status for name, run in runs.items()} == {
        "summary": "FINISHED",
        "seed=0 ssm": "KILLED",
    }


def test_the_live_loss_has_a_logarithm_that_stays_finite(root):
    results = made_up_study(root, SOURCE, lambda *_: None)
    entry, seed, trial_id = next(results.manifest.trials())
    mirror = mirror_of(root, results)
    mirror.start(trial_id, initial_content(trial_id, entry.settings, seed, "map", []))
    for step, loss in enumerate([1e-3, 0, math.nan, math.inf]):
        mirror.log_live_loss(trial_id, step, loss)
    run = mirror.experiment.runs[trial_id]
    logged = run.client.get_metric_history(run.id, "log10_live_loss")
    assert {m.step: m.value for m in logged} == pytest.approx({0: -3, 1: -32, 3: 30})


def test_long_names_keep_their_seed_and_tell_their_cells_apart(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text("class Net: ...")
    grid = {"learner.args.prompt": ["x" * 300 + end for end in "ab"]}
    source = {"teacher.family": "ssm", "learner.family": "net.py:Net", "grid": grid, "seeds": 2}
    runs = sync(root, source)[1]
    assert sorted(name[:7] for name in runs) == [*["seed=0 "] * 2, *["seed=1 "] * 2, "summary"]
    assert len({run.data.tags["cell"] for name, run in runs.items() if name != "summary"}) == 2


def test_the_file_store_is_refused_and_credentials_are_blanked(tmp_path, monkeypatch):
    with pytest.raises(StudyError, match="expected a server"):
        Target.of(tmp_path, "./mlruns")
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "s3cret-token")
    assert redact("https://me:p@ss@host/x s3cret-token") == "https://***@host/x ***"


def sync_failure(target):
    results = made_up_study(target.root, SOURCE, lambda *_: "fits_only")
    return Tracker(target, results.folder, results.name, []).sync(results, [])


@pytest.mark.parametrize("kept_bytes", [50, 20_000])
def test_a_torn_database_is_named_with_its_remedy(root, empty_database, kept_bytes):
    (root / "mlflow.db").write_bytes(empty_database.read_bytes()[:kept_bytes])
    assert "is damaged" in sync_failure(Target(root)).cause
    with pytest.raises(StudyError, match=r"is damaged.*move '.*mlflow\.db' away"):
        check_database(Target(root))


def test_a_database_of_another_version_is_sent_to_mlflows_upgrade(root):
    with closing(sqlite3.connect(root / "mlflow.db")) as database, database:
        database.execute("update alembic_version set version_num = '451aebb31d03'")
    advice = sync_failure(Target(root)).remedy
    assert f"mlflow db upgrade {shlex.quote(sqlite_uri(root / 'mlflow.db'))}" in advice


def test_a_database_given_by_its_uri_keeps_its_artifacts_beside_it(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert sync_failure(Target.of(tmp_path / "results", sqlite_uri(root / "mlflow.db"))) is None
    assert len(list(root.glob("mlartifacts/**/*.safetensors"))) == 2
    assert not (tmp_path / "mlruns").exists()
    assert Target.of(root, sqlite_uri(root / "mlflow.db")) == Target(root)


def test_databricks_gets_a_path_as_the_experiments_name(tmp_path):
    assert Target.of(tmp_path, "databricks://profile").experiment_name("map") == "/Shared/map"


def test_a_run_that_was_added_in_bulk_is_what_mlflows_client_would_write(root, monkeypatch):
    def described(client, run):
        found, run_id = run.to_dictionary(), run.info.run_id
        info = {k: x for k, x in found["info"].items() if not k.endswith(("_id", "_time", "_uri"))}
        location = client.get_experiment(run.info.experiment_id).artifact_location
        assert run.info.artifact_uri == f"{location}/{run_id}/artifacts" and run.info.end_time
        names = run.data.metrics
        series = {
            n: [(m.step, m.value) for m in client.get_metric_history(run_id, n)] for n in names
        }
        experiment = client.get_experiment(run.info.experiment_id)
        kind = experiment.lifecycle_stage, experiment.workspace, experiment.tags.keys()
        return info, found["data"], series, kind

    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "complete", None)
        client, in_bulk, _ = sync(root)
    monkeypatch.setattr("study.tracking.database.REVISION", "of an earlier MLflow")
    monkeypatch.setattr(Database, "add_runs", None)
    _, one_by_one, _ = sync(root, SOURCE | {"name": "other"})
    name = "seed=0 capacity=10 ssm"
    assert described(client, in_bulk[name]) == described(client, one_by_one[name])


def test_only_what_changed_is_sent(root, monkeypatch):
    before = sync(root)[1]
    for call in ("get_run", "log_batch", "set_terminated"):
        real = getattr(MlflowClient, call)

        def only_the_summary(client, run_id, *more, real=real, **options):
            assert run_id == before["summary"].info.run_id
            return real(client, run_id, *more, **options)

        monkeypatch.setattr(MlflowClient, call, only_the_summary)
    assert len(sync(root, SOURCE | {"seeds": 2})[1]) == 5


def test_a_run_that_was_cut_short_is_put_right_although_the_study_is_as_before(root):
    _, before, results = sync(root)
    stray = initial_content("0" * 16, results.cells[0].settings, 7, "map", [])
    mirror_of(root, results).start("0" * 16, stray)
    assert sync(root)[1].keys() == before.keys()
