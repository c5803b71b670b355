import numpy as np
import pytest

from study.results.by_trial.causes import CAUSES, revise_causes
from study.results.by_trial.tables import trial_row
from study.store.formats import Failure, FinishLog, Record
from study.support.imports import ROOT
from tests.helpers import counted_record, made_up_record, on_tokens, stalled_at, trial

FALLING = {"loss": np.geomspace(1, 1e-3, 20)}
NARROW = {"learner.capacity": 2}  # so it is not realizable


def judged(changes, **fields):
    stored = Record.parse(made_up_record(trial("ssm", 0, changes), **fields).dump(), "record")
    row = trial_row("map", stored.settings, 0, stored)
    return row.get("convergence"), row["cause"]


def again(error, **fields):
    return {"discarded": [stalled_at(error, **fields)]}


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
        ({}, {"fit": 0.3} | again(0.3), ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3}, ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3} | again(0.31), ("stalled", "approximation")),
        (NARROW | {"train.weight_decay": 3}, {"fit": 0.3} | again(0.3), ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3} | again(0.5), ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3} | again(0.3, **FALLING), ("stalled", "unsettled")),
        (NARROW, {"fit": 1e-14, "far": 0.5} | again(1e-14), ("stalled", "unsettled")),
        (NARROW | {"data.label_noise": 1}, {"fit": 0.3} | again(0.3), ("stalled", "unsettled")),
        (NARROW, {"fit": 0.3} | FALLING | again(0.3), ("unfinished", "unsettled")),
        (NARROW, {"fit": 0.3, "train_nmse": 1e-3}, ("stalled", "estimation")),
        (
            NARROW,
            {"fit": 3e-4, "far": 0.5, "train_nmse": 0.0} | again(3e-4),
            ("stalled", "unsettled"),
        ),
        (
            NARROW,
            {"fit": 3e-4, "far": 0.5, "train_nmse": 2e-4} | again(3e-4),
            ("stalled", "approximation"),
        ),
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


HELD = NARROW | {"teacher.seed": 0}


def causes_of(*learners):
    """Each is its changes, its seed and the fields of its record."""
    cells = []
    for changes, seed, fields in learners:
        made = trial("ssm", seed, changes)
        row = trial_row("map", made.settings, seed, made_up_record(made, far=1, **fields))
        cells.append((made.settings, [row]))
    revise_causes(cells)
    return [row["cause"] for _, (row,) in cells]


def test_seeds_that_stall_alike_on_the_same_labels_show_approximation():
    found = causes_of((HELD, 0, {"fit": 0.3}), (HELD, 1, {"fit": 0.31}))
    assert found == ["approximation"] * 2


def test_seeds_with_teachers_of_their_own_say_nothing_of_each_other():
    assert causes_of((NARROW, 0, {"fit": 0.3}), (NARROW, 1, {"fit": 0.31})) == ["unsettled"] * 2
    found = causes_of((NARROW, 0, {"fit": 0.3} | again(0.3)), (NARROW, 1, {"fit": 1e-3}))
    assert found[0] == "approximation"


@pytest.mark.parametrize(
    "better",
    [(HELD, 2, {"fit": 1e-3}), (HELD, 2, {"fit": 0.1}), (HELD | {"train.lr": 1}, 0, {"fit": 1e-3})],
    ids=["a seed that fits", "a seed that does clearly better", "another rate that fits"],
)
def test_approximation_is_not_given_beside(better):
    stalled = [(HELD, seed, {"fit": 0.3 + seed / 100} | again(0.3)) for seed in (0, 1)]
    assert causes_of(*stalled, better)[:2] == ["unsettled"] * 2


def test_a_seed_whose_error_is_not_a_number_hides_no_better_one():
    stalled = [(HELD, seed, {"fit": 0.3 + seed / 100}) for seed in (0, 1)]
    lost, better = (HELD, 2, {"fit": np.nan}), (HELD, 3, {"fit": 0.1})
    assert causes_of(lost, *stalled)[1:] == ["approximation"] * 2
    assert causes_of(lost, *stalled, better)[1:3] == ["unsettled"] * 2


def test_one_learner_under_two_tests_is_one_start():
    twice = [(NARROW | {"eval.length": length}, 0, {"fit": 0.3}) for length in (12, 20)]
    assert causes_of(*twice) == ["unsettled"] * 2


@pytest.mark.parametrize(
    ("fit", "test", "fields", "expected"),
    [
        ((0, 4000), (400, 512), {}, ("fits_only", "exact", "identification")),
        ((1, 4000), (400, 512), {}, ("fits_only", "stalled", "identification")),
        ((0, 2), (400, 512), {}, ("fits_only", "stalled", "unsettled")),
        ((38, 4000), (400, 512), {}, ("fits_only", "stalled", "unsettled")),
        ((0, 4000), (90, 8192), {}, ("fits_only", "exact", "unsettled")),
        ((2000, 4000), (400, 512), again(1e-6), ("underfit", "stalled", "unsettled")),
        ((200, 400), (400, 512), {"train_nmse": 0.0}, ("overfit", "stalled", "estimation")),
        ((1, 2), (400, 512), {"train_nmse": 0.0}, ("overfit", "stalled", "unsettled")),
    ],
    ids=[
        "no mistake",
        "one stray mistake",
        "two clean examples",
        "a fit at the tolerance",
        "a test at the tolerance",
        "a plateau",
        "a sure overfit",
        "an overfit on two examples",
    ],
)
def test_where_mistakes_are_counted_a_cause_needs_bounds(fit, test, fields, expected):
    made = trial(*on_tokens())
    record = counted_record(made, {16: fit}, {16: (0, 512), 18: test}, **fields)
    row = trial_row("map", made.settings, 0, record)
    assert (row["verdict"], row["convergence"], row["cause"]) == expected


def test_a_learner_that_fails_at_a_training_length_shows_no_identification():
    made, fit = trial(*on_tokens()), {n: (51 * (n == 16), 512) for n in range(1, 17)}
    row = trial_row("map", made.settings, 0, counted_record(made, fit, fit | {18: (400, 512)}))
    assert (row["verdict"], row["cause"]) == ("fits_only", "unsettled")


@pytest.mark.parametrize("last", [(8, 400), (2, 40)])
def test_a_data_set_above_the_tolerance_at_a_length_does_not_generalize(last):
    made = trial(*on_tokens())
    record = counted_record(made, {16: (0, 900)}, {16: (0, 900), 18: last})
    row = trial_row("map", made.settings | {"data.file": "set.tsv"}, 0, record)
    assert (row["verdict"], row["cause"], row["decided"]) == ("fits_only", "unsettled", False)


def test_a_crash_settles_nothing():
    made = trial()
    assert (
        trial_row("map", made.settings, 0, Failure(id=made.id, cause="?"))["cause"] == "unsettled"
    )


def test_the_docs_give_each_cause_its_meaning():
    page = (ROOT / "docs" / "method.md").read_text()
    for cause in CAUSES.values():
        assert f"| `{cause.name}` | {cause.meaning} |" in page
