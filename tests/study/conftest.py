import math
import shutil

import pytest

from study.preflight.code_check import CodeCheck
from study.preflight.process import PreflightProcess
from study.results.results import Results
from study.reuse.finished import FinishedTrials
from study.settings.study_file.study import read_study
from study.store.folder import Folder
from study.support.display import Display
from study.tracking.experiment import create_database
from study.tracking.target import Target
from study.tracking.tracker import Tracker
from study.trial.phases.descent import Descent
from tests.study.in_process import SOURCE, InProcess


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    target = Target(tmp_path_factory.mktemp("empty"))
    create_database(target)
    return target.database


@pytest.fixture
def root(tmp_path, empty_database):
    (root := tmp_path / "résultats 100%").mkdir()
    shutil.copy(empty_database, root)
    return root


@pytest.fixture
def steps(monkeypatch):
    """The steps that the last run trained, a round at a time."""
    rounds, take = [], Descent.round
    monkeypatch.setattr(Descent, "round", lambda self, n: rounds.append(n) or take(self, n))
    return rounds


@pytest.fixture
def run(tmp_path, steps):
    def run(changes=None, root=tmp_path, until=math.inf, source=SOURCE):
        study = read_study(source, changes or {})
        folder = Folder(root / study.name)
        tracker = Tracker(Target(root), folder, study.name, study.axes)
        tracker._paused_until = math.inf
        preflight, display = PreflightProcess(300), Display()
        finished_trials = FinishedTrials(folder, CodeCheck(study, preflight, display).passes)
        executor = InProcess(study, finished_trials, tracker, preflight, display)
        executor.until = until
        steps.clear()
        executor.execute(None)
        return Results(Folder(folder.path))

    return run
