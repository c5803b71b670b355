import numpy as np
import pytest

from study.results.causes import CAUSES
from study.results.tables import trial_row
from study.store.formats import Failure, FinishLog, Record
from study.support.imports import ROOT
from tests.helpers import made_up_record, trial

FALLING = {"loss": np.geomspace(1, 1e-3, 20)}
NARROW = {"learner.capacity": 2}  # so it is not realizable


def judged(changes, **fields):
    stored = Record.parse(made_up_record(trial("ssm", 0, changes), **fields).dump(), "record")
    row = trial_row("map", stored.settings, 0, stored)
    return row.get("convergence"), row["cause"]


def finish(ending, *errors):
    return {"finish": FinishLog(errors=errors, ending=ending)}


@pytest.mark.parametrize(
    ("changes", "fields", "expected"),
    [
        ({}, {}, ("stalled", None)),
        ({}, {"fit": 1e-17, "far": 0.5}, ("exact", "identification")),
        (NARROW, {"fit": 0, "far": 0.5}, ("exact", "identification")),
        ({}, {"fit": 1e-15, "far": 0.5}, ("stalled", "unsettled")),
        ({}, {"fit": 0.3}, ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3}, ("stalled", "approximation")),
        (NARROW, {"fit": 0.3} | FALLING, ("unfinished", "unsettled")),
        (NARROW, {"fit": 0.3, "train_nmse": 1e-3}, ("stalled", "estimation")),
        (NARROW, {"fit": 3e-4, "far": 0.5, "train_nmse": 0.0}, ("stalled", "unsettled")),
        (NARROW, {"fit": 3e-4, "far": 0.5, "train_nmse": 2e-4}, ("stalled", "approximation")),
        ({}, {"fit": 0, "far": 0.5, "variance": 1e-12}, ("exact", "unsettled")),
        (NARROW, {"diverged": True}, (None, "unsettled")),
    ],
)
def test_convergence_and_cause_follow_their_definitions(changes, fields, expected):
    assert judged(changes, **fields) == expected


@pytest.mark.parametrize(
    "loss",
    [[1, 0.3, 0.3], np.linspace(1, 0.999, 20), np.linspace(1, 2, 20)],
    ids=["too short to tell", "a rate too low to move it", "rising"],
)
def test_a_curve_that_never_came_to_rest_shows_no_stall(loss):
    assert judged(NARROW, fit=0.3, loss=loss) == ("unfinished", "unsettled")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (FALLING | finish("stalled", 1e-3, *[1e-9] * 7), "stalled"),
        (finish("stalled", 1e-3, *np.geomspace(1.8e-9, 1e-9, 7)), "unfinished"),
        (FALLING | finish("exact", 1e-3, 1e-30), "stalled"),
        (FALLING | finish("stalled", 0.1, 0.09, 0.09), "unfinished"),
        (FALLING | finish("skipped"), "unfinished"),
        (finish("stalled", 0.1, 0.09, 0.09), "stalled"),
        (finish("unfinished", 1e-3, 1e-9), "unfinished"),
    ],
)
def test_a_finish_decides_convergence_unless_it_gave_up_without_headway(fields, expected):
    assert judged({}, **fields)[0] == expected


def test_a_crash_settles_nothing():
    made = trial()
    assert (
        trial_row("map", made.settings, 0, Failure(id=made.id, cause="?"))["cause"] == "unsettled"
    )


def test_the_docs_give_each_cause_its_meaning():
    page = (ROOT / "docs" / "method.md").read_text()
    for cause in CAUSES.values():
        assert f"| `{cause.name}` | {cause.meaning} |" in page
