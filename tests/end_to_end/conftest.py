"""The tests of a module share one slow run through a fixture.

`make test` keeps them on one worker. Each test checks one thing that the run showed.
"""

import pytest

from tests.end_to_end import chromium
from tests.end_to_end.gate import Gate
from tests.end_to_end.harness import Sandbox


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    sandbox = Sandbox(tmp_path_factory.mktemp("sandbox"))
    yield sandbox
    for program in sandbox.started:
        program.kill()


@pytest.fixture(scope="module")
def gate(sandbox):
    return Gate(sandbox.path / "gate")


@pytest.fixture(scope="module")
def browser(sandbox):
    if not chromium.INSTALLED:
        pytest.skip("needs chromium and chromedriver (Debian: chromium-driver)")
    with chromium.started(sandbox.path / "profile") as driver:
        yield driver
