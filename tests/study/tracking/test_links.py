"""A report's links lead to its study's runs after mlflow.db is rebuilt."""

import json
import re
import shutil

import pytest
from mlflow import MlflowClient

from study.cli import ui
from study.outputs.update import write_report
from study.store.folder import Folder
from study.store.output_files import OutputFiles
from study.support.display import Display
from study.tracking.experiment import Experiment
from study.tracking.target import RunsPage, Target
from study.tracking.tracker import Tracker
from tests.helpers import analysed, made_up_study


def test_a_study_has_the_same_experiment_in_a_database_rebuilt_in_another_order(
    root, empty_database
):
    before = {name: Experiment(Target(root), name).id for name in "ab"}
    shutil.copy(empty_database, root)
    assert {name: Experiment(Target(root), name).id for name in "ba"} == before


@pytest.fixture
def reported(root, monkeypatch):
    """Write a report that links to experiment 1 at an address, and return its path."""
    monkeypatch.setattr("study.report.figures.catalog.render", lambda *_, only: [])

    def reported(address="http://127.0.0.1:5000"):
        results = made_up_study(root, {"teacher.family": "ssm", "seeds": 1}, lambda *_: "underfit")
        write_report(analysed(results), results.path, runs=RunsPage(address, "1"))
        return results.path / "report.html"

    return reported


def linked_after_ui(report):
    """Do what `ui` does before it serves, and return the experiment that the report links to."""
    folder = Folder(report.parent)
    tracker = Tracker(Target(report.parent.parent), folder, "study", [])
    ui._sync_study(folder, tracker, Display(quiet=True))
    data = re.search(r'type="application/json">(.*?)</script>', report.read_text())[1]
    return json.loads(data)["mlflow"]["experiment"]


def test_ui_mends_a_report_that_links_to_an_experiment_of_another_database(root, reported):
    experiment = linked_after_ui(report := reported())
    assert MlflowClient(Target(root).uri).get_experiment(experiment).name == "study"
    assert experiment != "1"
    assert not OutputFiles(report.parent, "report").foreign([report.name])
    (copy,) = root.glob("mlartifacts/**/report.html")
    assert copy.read_bytes() == report.read_bytes()


def test_ui_leaves_links_to_another_server_alone(reported):
    assert linked_after_ui(reported("http://127.0.0.1:9")) == "1"


def test_ui_leaves_an_edited_report_alone(reported):
    with (report := reported()).open("a") as file:
        file.write("<p>Mine.</p>")
    assert linked_after_ui(report) == "1"
