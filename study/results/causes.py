"""Whether training had converged, and what a failure can therefore be put down to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.results.verdicts import JUDGED
from study.settings.training import EXACT_NMSE, PATIENCE
from study.store.formats import Record

CONVERGENCES = ("exact", "stalled", "unfinished")
FEWEST_POINTS = 10  # of a training curve that can show a stall
# A descent has stalled if its loss fell by less than this share between the third and the last
# fifth of its steps. It is a share of the loss, or of its whole fall if that is less. On a plateau,
# the decay of the learning rate alone gives up to about 0.2.
STALL = 0.25
HEADWAY = 10  # A finish that has cut the error by this factor says more than the descent does.


@dataclass(frozen=True)
class Cause:
    name: str  # in tables and in MLflow
    says: str  # completes "In 3 learners, ..."
    meaning: str
    hatch: str = ""  # on the map, over the verdict's colour


_TABLE = (
    Cause(
        "identification",
        says="the fit is exact, so the training data leave the test open",
        meaning="Its fit is exact, and it fails. The training data do not determine the test",
    ),
    Cause(
        "approximation",
        says="training stalled, and the learner probably cannot represent the labels",
        meaning="It stalled, and is not known to be realizable. It probably cannot represent the "
        "labels",
        hatch="....",
    ),
    Cause(
        "estimation",
        says="there were too few training sequences",
        meaning="The verdict is `overfit`. It had too few training sequences",
    ),
    Cause(
        "unsettled",
        says="nothing follows, as the optimizer may be to blame or the learner cannot be judged",
        meaning="Any other case, and any learner that cannot be judged. The optimizer may be to "
        "blame, so conclude nothing",
        hatch="//////",
    ),
)
CAUSES = {cause.name: cause for cause in _TABLE}


def convergence(record: Record, fit_error: float, fit_nmse: float) -> str:
    """It reads only the training distribution. Where errors are counted, an exact fit has none."""
    if fit_error == 0 or fit_nmse <= EXACT_NMSE:
        return "exact"
    finish = record.finish
    if finish and finish.ending in (
        "exact",
        "unfinished",
    ):  # It may be exact on a finite set alone.
        return "stalled" if finish.ending == "exact" else "unfinished"
    if finish and (errors := finish.errors) and errors[-1] * HEADWAY <= errors[0]:
        # A finish also gives up when it only crawls, and that is no stall.
        fall = errors[-1 - PATIENCE :][0] - errors[-1]
        return "stalled" if fall < STALL * errors[-1] else "unfinished"
    # Far from an exact fit the finish is blind, so its giving up there shows nothing.
    return "stalled" if _levels_off(record) else "unfinished"


def _levels_off(record: Record) -> bool:
    if len(record.loss) < FEWEST_POINTS:
        return False
    _, _, middle, _, last = (float(part.mean()) for part in np.array_split(record.loss, 5))
    return bool(middle - last < STALL * min(last, record.loss[0] - last) and last < record.loss[0])


def cause(row: Mapping[str, Any]) -> str | None:
    """From a trial's row of the results."""
    verdict, converged = row.get("verdict"), row.get("convergence")
    if verdict in (None, "generalizes"):
        return None
    if verdict not in JUDGED:
        return "unsettled"
    if verdict == "overfit":
        return "estimation"
    if converged == "exact":
        return "identification"
    limited = converged == "stalled" and not row["realizable"] and not short_of_data(row)
    return "approximation" if limited else "unsettled"


def short_of_data(row: Mapping[str, Any]) -> bool:
    """Whether it fits its finite training set far better than fresh sequences."""
    return row["train_nmse"] is not None and bool(10 * row["train_nmse"] < row["fit_nmse"])
