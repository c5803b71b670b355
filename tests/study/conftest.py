import shutil
from functools import partial

import pytest

from study.settings.study_file.study import read_study
from study.tracking.experiment import create_database
from study.tracking.target import Target
from study.trial.phases.descent import Descent
from tests.study.in_process import SOURCE, run_in_process, train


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
    def run(changes=None, root=tmp_path, source=SOURCE, **deaths):
        steps.clear()
        return run_in_process(read_study(source, changes or {}), root, partial(train, **deaths))

    return run
