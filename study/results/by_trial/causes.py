"""Whether training had converged, and what a failure can therefore be put down to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.results.by_trial.verdicts import JUDGED
from study.scores.sampling import (
    FIT_WITHIN,
    counts_mistakes,
    counts_of_fit,
    counts_of_test,
    fails_in_training,
)
from study.settings.catalog import task
from study.settings.datasets.cells import fits_on_training
from study.settings.dotted import Settings
from study.settings.training import EXACT_NMSE, PATIENCE
from study.settings.trials import computed
from study.store.formats import Discarded, Measurements, Record

Row = dict[str, Any]

CONVERGENCES = ("exact", "stalled", "unfinished")
FEWEST_POINTS = 10  # of a training curve that can show a stall
# A descent has stalled if its loss fell by less than this share between the third and the last
# fifth of its steps. It is a share of the loss, or of its whole fall if that is less. On a plateau,
# the decay of the learning rate alone gives up to about 0.2.
STALL = 0.25
HEADWAY = 10  # A finish that has cut the error by this factor says more than the descent does.
ALIKE = 1.25  # Two starts stall at about the same error if it differs by at most this factor.
ROUNDING = 1e-10  # A stall at a lower normalized error may be that of float32.


@dataclass(frozen=True)
class Cause:
    name: str  # in tables and in MLflow
    says: str  # completes "In 3 learners, ..."
    meaning: str
    hatch: str = ""  # on the map, over the verdict's colour


_TABLE = (
    Cause(
        "identification",
        says="the fit is sure and the test fails, so the training data leave the test open",
        meaning="It surely fits, and it fails. The training data do not determine the test",
    ),
    Cause(
        "approximation",
        says="several starts stalled alike, so the learner probably cannot represent the labels",
        meaning="Two or more starts stalled at about the same squared error. It probably cannot "
        "represent the labels",
        hatch="....",
    ),
    Cause(
        "estimation",
        says="there were too few training sequences",
        meaning="The verdict is `overfit`. It had too few training sequences",
    ),
    Cause(
        "unsettled",
        says="nothing follows, as the optimizer or too small a sample may be to blame",
        meaning="Any other case, and any learner that cannot be judged. The optimizer or too small "
        "a sample may be to blame, so conclude nothing",
        hatch="//////",
    ),
)
CAUSES = {cause.name: cause for cause in _TABLE}


def convergence(record: Record, fit_nmse: float, tolerance: float) -> str:
    """Judge by the training distribution alone. A few right examples are no exact fit."""
    measured = record.measurements
    assert measured
    exact = not measured.fit["error"].any() or fit_nmse <= EXACT_NMSE
    if exact and (not counts_mistakes(measured) or _surely_fits(measured, tolerance)):
        return "exact"
    return "stalled" if _stalled(record) else "unfinished"


def _stalled(attempt: Record | Discarded) -> bool:
    finish = attempt.finish
    if finish and finish.ending in ("exact", "unfinished"):
        return finish.ending == "exact"  # It is exact on a finite set alone.
    if finish and (errors := finish.errors) and errors[-1] * HEADWAY <= errors[0]:
        # A finish also gives up when it only crawls, and that is no stall.
        return errors[-1 - PATIENCE :][0] - errors[-1] < STALL * errors[-1]
    # Far from an exact fit the finish is blind, so its giving up there shows nothing.
    if len(loss := attempt.loss) < FEWEST_POINTS:
        return False
    _, _, middle, _, last = (float(part.mean()) for part in np.array_split(loss, 5))
    return bool(middle - last < STALL * min(last, loss[0] - last) and last < loss[0])


def _surely_fits(measured: Measurements, tolerance: float) -> bool:
    return bool(counts_of_fit(measured, tolerance).surely_within(FIT_WITHIN).all())


def cause(row: Row, settings: Settings, record: Record | None) -> str | None:
    """Return the cause that a trial shows by itself. `among_seeds` may then correct it."""
    verdict = row.get("verdict")
    if verdict in (None, "generalizes"):
        return None
    if verdict not in JUDGED or not (record and record.measurements):
        return "unsettled"
    # A fit to the training examples alone may be memory, and a test that repeats them is no test.
    if fits_on_training(settings) or settings.get("eval.overlap"):
        return "unsettled"
    if counts_mistakes(record.measurements):
        return _from_counts(verdict, record.measurements, settings)
    if verdict == "overfit":
        return "estimation"
    if row["convergence"] == "exact":
        return "identification"
    stalls = [other.validation_nmse for other in record.discarded if _stalled(other)]
    return "approximation" if _is_limited(row, settings, stalls) else "unsettled"


def _from_counts(verdict: str, measured: Measurements, settings: Settings) -> str:
    """Long plateaus are normal where mistakes are counted, so no stall shows a limit."""
    tolerance = settings["eval.tolerance"]
    if verdict == "overfit" and counts_of_fit(measured, tolerance).surely_above().all():
        return "estimation"
    fits = _surely_fits(measured, tolerance) and not fails_in_training(measured, tolerance)
    if verdict != "fits_only" or not fits:
        return "unsettled"
    unseen = (measured.points > settings["data.train_length"]) | measured.pooled
    test = counts_of_test(measured, tolerance).at(unseen)
    fails = test.surely_above().any()
    if measured.axis == "length":  # Its lengths have independent examples.
        fails |= test.pooled().surely_above().all()
    return "identification" if fails else "unsettled"


def _is_limited(row: Row, settings: Settings, stalls: Iterable[float]) -> bool:
    """Return whether a learner stalled where another start did, with nothing else to blame."""
    error, noise = row["validation_nmse"], settings.get("data.label_noise", 0)
    return (
        row["convergence"] == "stalled"
        and task(settings).least_squares
        and not (row["realizable"] or short_of_data(row) or settings.get("train.weight_decay"))
        and error > max(ROUNDING, noise**2)
        and any(error / ALIKE <= other <= error * ALIKE for other in stalls)
    )


def short_of_data(row: Mapping[str, Any]) -> bool:
    """Whether it fits its finite training set far better than fresh sequences."""
    return row["train_nmse"] is not None and bool(10 * row["train_nmse"] < row["fit_nmse"])


def among_seeds(cells: Iterable[tuple[Settings, list[Row]]]) -> None:
    """Replace the rows whose cause changes in view of other learners with the same labels.

    A learner of the same class, in any cell, is a further start. If it fits, or does clearly
    better, the class is not what holds this one back.
    """
    cells = [cell for cell in cells if task(cell[0]).least_squares]
    if not any(_may_be_limited(row) for _, rows in cells for row in rows):
        return
    groups = defaultdict[object, list[tuple[Settings, list[Row], int]]](list)
    for settings, rows in cells:
        for i, problem in enumerate(_problems(settings, rows)):
            if "fit_nmse" in rows[i]:
                groups[problem].append((settings, rows, i))
    for group in (group for group in groups.values() if len(group) > 1):
        starts = [rows[i] for _, rows, i in group]
        for settings, rows, i in group:
            if _may_be_limited(rows[i]):
                rows[i] = rows[i] | {"cause": _in_view_of(starts, rows[i], settings)}


def _may_be_limited(row: Row) -> bool:
    stalled = row.get("convergence") == "stalled" and not row["realizable"]
    return stalled and row["verdict"] in ("underfit", "fits_only")


def _problems(settings: Settings, rows: list[Row]) -> Iterator[object]:
    """Yield for each row what it shares with all that have its labels and its class of learners."""
    problem = {k: x for k, x in settings.items() if k.startswith(("data.", "teacher.", "learner."))}
    shared = repr(computed(problem))
    drawn = "teacher.family" in settings or settings.get("data.vocabulary")
    by_seed = drawn and settings.get("teacher.seed") is None
    return ((shared, row["seed"] if by_seed else None) for row in rows)


def _in_view_of(starts: list[Row], row: Row, settings: Settings) -> str:
    # A trial that differs only in its test has the very same learner, and so the same error.
    others = [x for x in starts if x["validation_nmse"] != row["validation_nmse"]]
    if any(
        x["fit_nmse"] <= settings["eval.tolerance"]
        or x["validation_nmse"] * ALIKE < row["validation_nmse"]
        for x in others
    ):
        return "unsettled"
    drawn_anew = (x for x in others if x["seed"] != row["seed"])
    stalls = (x["validation_nmse"] for x in drawn_anew if x["convergence"] == "stalled")
    return "approximation" if _is_limited(row, settings, stalls) else str(row["cause"])
