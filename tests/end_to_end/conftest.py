import pytest

from tests.end_to_end.harness import Program, command_line


@pytest.fixture
def start(tmp_path):
    """Starts programs in the test's folder, and ends whichever outlive the test."""
    started = []

    def start(command, env=None):
        started.append(Program(command, tmp_path, env))
        return started[-1]

    yield start
    for program in started:
        program.kill()


@pytest.fixture
def cli(start):
    return lambda *arguments, env=None: start(command_line(*arguments), env)
