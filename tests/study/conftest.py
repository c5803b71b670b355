import shutil

import pytest

from study.tracking.experiment import create_database
from study.tracking.target import Target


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
