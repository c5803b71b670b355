"""The time that is left, where learners may stop early."""

import pytest

from study.running import progress
from study.support.display import Display


@pytest.fixture
def bar(monkeypatch):
    """Two trials of 100 s, each of which a fit could cut to 10 s. It gives its text at a time."""
    clock = [1.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    made = progress.Progress(Display(quiet=True))
    for trial_id in "ab":
        made.add(trial_id, 100, spared=90)
    made.begin()

    def at(seconds, act):
        clock[0] = 1 + seconds
        act(made)
        return made._bar.tasks[0].description

    return at


def test_the_time_left_runs_from_all_fitting_at_once_to_none_fitting(bar):
    assert bar(30, lambda x: x.advance("a", 0.3)) == "0/2 done, 0:00:10 to 0:02:50 left"


def test_steps_that_a_fit_has_spared_do_not_count_as_speed(bar):
    assert bar(20, lambda x: x.finish("a", unused=0.8)) == "1/2 done, 0:00:10 to 0:01:40 left"
