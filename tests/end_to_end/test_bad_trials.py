"""A local study with trials that crash, diverge and never end, traced by strace."""

import re
import shutil

import pytest

from data.streams import key
from tests.end_to_end.harness import command_line, numbers, write_study

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")

FAILS_ON_SEED_1 = f"""
import numpy.random as r
r.SFC64 = lambda s, real=r.SFC64: real(s) if s != {key(1, "training")} else 1 / 0
"""
TRACE = "strace -f --seccomp-bpf -e trace=connect,sendto,sendmsg,sendmmsg -s0 -o trace"


@pytest.fixture(scope="module")
def table(sandbox):
    """Two seeds each of a sound learner, of one that diverges, and of one that trains for hours."""
    blocks = [{"train.lr": [0.01, 1e30]}, {"train.steps": 10**7}]
    file = write_study(sandbox.path, grid=blocks, seeds=2, resources={"time_limit": 10})
    command = [*TRACE.split(), *command_line("run", file)]
    sandbox.start(command, sandbox.at_startup(FAILS_ON_SEED_1)).finish(1)
    return numbers(sandbox.path / "results" / "tiny")


def test_a_crash_takes_no_neighbour_in_its_stack_with_it(table):
    assert table.verdict.tolist()[:4] == ["underfit", "failed", "diverged", "failed"]


def test_a_crash_is_reported_with_its_cause(table):
    assert "ZeroDivisionError" in table.error.iloc[1]


def test_a_trial_past_its_time_limit_fails(table):
    assert table.verdict.tolist()[4:] == ["failed", "failed"]
    assert "time_limit" in table.error.iloc[4]


def test_a_local_study_talks_only_to_loopback(sandbox, table):
    trace = (sandbox.path / "trace").read_text()
    addresses = set(re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"', trace))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
