"""Each module has a SLURM of its own, and compares one small study with a local run of it."""

import pytest

from tests.end_to_end.harness import numbers, write_study
from tests.end_to_end.slurm.cluster import slurm


@pytest.fixture(scope="module")
def cluster(sandbox):
    with slurm(sandbox) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def file(sandbox):
    return write_study(sandbox.path, grid={"learner.width": [2, 3, 4]}, seeds=2)


@pytest.fixture(scope="module")
def local(sandbox, cluster, file):
    sandbox.cli("run", file, "--out", "local").finish()
    return numbers(sandbox.path / "local" / "tiny")
