"""What a user adds in MLflow outlives every update, and what is missing there comes back."""

import math
import shutil
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from study.outputs.update import write_tables
from study.tracking import content, mirror, tracker
from study.tracking.annotations import NAME, NOTE
from study.tracking.content import cell_name
from study.tracking.target import Target, sqlite_uri
from tests.helpers import made_up_study, trial

SOURCE = {"teacher.family": "ssm", "grid": {"data.train_length": [2, 3]}, "seeds": 1}


def sync(root, source=SOURCE, findings=("A finding.",), target=None):
    """The client, the summary, and the run of the first trial."""
    results = made_up_study(root, source, lambda *_: "fits_only")
    write_tables(results)
    target = target or Target(root)
    syncing = tracker.Tracker(target, results.folder, "study", results.manifest.axes, thorough=True)
    assert syncing.sync(results, list(findings)) is None
    client = MlflowClient(target.uri)
    runs = client.search_runs([syncing.experiment_id])
    by_id = {run.data.tags.get("trial_id"): run for run in runs}
    assert len(runs) == len(by_id) == 3
    return client, by_id[None], by_id[results.rows[0]["id"]]


def annotate(client, run):
    client.update_run(run.info.run_id, name="the odd one")
    client.set_tag(run.info.run_id, "paper", "figure 2")
    client.set_tag(run.info.run_id, NOTE, f"Ask about *this*.\n{run.data.tags.get(NOTE, '')}")


def assert_annotated(run):
    assert (run.info.run_name, run.data.tags["paper"]) == ("the odd one", "figure 2")
    assert run.data.tags[NOTE].startswith("Ask about *this*.")


def test_notes_tags_and_renames_survive_even_where_a_run_is_replaced(root):
    client, summary, run = sync(root)
    annotate(client, summary), annotate(client, run)
    client.rename_experiment(run.info.experiment_id, "for the paper")
    _, same_summary, same = sync(root)
    _, new_summary, new = sync(root, SOURCE | {"eval.tolerance": 0.9}, ["Another finding."])
    for found in (same_summary, same, new_summary, new):
        assert_annotated(found)
    assert same.info.run_id == run.info.run_id != new.info.run_id
    assert (new.data.tags["verdict"], new.data.tags.get("cause")) == ("generalizes", None)
    assert new_summary.data.tags[NOTE] == "Ask about *this*.\n\n- Another finding."
    assert client.get_experiment(new.info.experiment_id).name == "for the paper"


def test_runs_of_an_earlier_release_gain_the_logarithms_where_they_stand(root, monkeypatch):
    def as_released(row, record, axes):
        now = content.trial_content(row, record, axes)
        tags = now.tags | {NAME: f"ssm T={row['data.train_length']} seed=0"}
        params = {key: x for key, x in now.params.items() if key != "learner.backbone"}
        metrics = [
            (name, math.nextafter(x, 0) if name == "fit_nmse" else x, step)  # It rounded otherwise.
            for name, x, step in now.metrics
            if not name.startswith("log10")
        ]
        return replace(now, params=params, tags=tags, metrics=metrics)

    with monkeypatch.context() as patch:
        patch.setattr(mirror, "trial_content", as_released)
        patch.setattr(
            content, "as_markdown", lambda lines: "    Of 2 learners, none.\n\n    An old one."
        )
        patch.setattr(content, "keep_edits", lambda current, wanted, _: dict(wanted))
        client, summary, old = sync(root)
    mine = "\n\n    - nested.\n```\n    print(x)\n```"
    client.set_tag(summary.info.run_id, NOTE, f"Ask.\n{summary.data.tags[NOTE]}{mine}")
    client.delete_experiment_tag(old.info.experiment_id, "study_digest")
    client.rename_experiment(old.info.experiment_id, "renamed")
    (other,) = client.search_runs([old.info.experiment_id], "metrics.train_length = 3")
    client.update_run(other.info.run_id, name="ssm T=3 paper=fig3 seed=0")
    _, summary, run = sync(root)
    assert client.get_run(other.info.run_id).info.run_name == "ssm T=3 paper=fig3 seed=0"
    assert (run.info.run_id, run.info.run_name) == (old.info.run_id, "seed=0 T=2 ssm")
    assert summary.data.tags[NOTE] == f"Ask.\n{mine}\n\n- A finding."
    for name in ("extrapolation_nmse", "fit_nmse", "train_loss", "nmse_by_position"):
        plain, logs = (client.get_metric_history(run.info.run_id, x + name) for x in ("", "log10_"))
        assert plain and [(m.step, math.log10(m.value)) for m in plain] == [
            (m.step, pytest.approx(m.value)) for m in logs
        ]


@pytest.mark.parametrize("own", [True, False], ids=["own database", "another database"])
def test_missing_artifacts_are_restored(root, tmp_path, own):
    home = root if own else tmp_path / "results"
    target = Target.of(home, sqlite_uri(root / "mlflow.db"))
    sync(home, target=target)
    before = {path for path in (root / "mlartifacts").rglob("*") if path.is_file()}
    shutil.rmtree(root / "mlartifacts")
    sync(home, target=target)
    assert all(path.exists() for path in before)
    names = {path.name for path in before}
    assert names >= {"frontier.csv", "comparisons.csv", "summary.csv", "summary.tex"}
    assert sum(name.endswith(".safetensors") for name in names) == 2


@pytest.mark.parametrize(
    ("axes", "name"),
    [
        (["learner.width", "data.train_length"], "width=5 T=4"),
        (["learner.width", "teacher.family"], "ssm width=5"),
        (["teacher.family", "learner.family", "teacher.gap"], "ssm gap=0"),
    ],
)
def test_a_cell_is_named_for_what_varies(axes, name):
    assert cell_name(trial().settings, axes) == name


def test_a_link_into_a_server_holds_no_credentials(tmp_path):
    target = Target.of(tmp_path, "https://me:p@ss@127.0.0.1:9/mlflow?token=abc")
    assert target.ui_address == "https://127.0.0.1:9/mlflow"
