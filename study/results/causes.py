"""Whether training had converged, and what a failure can therefore be put down to."""

from dataclasses import dataclass

import numpy as np

from study.results.verdicts import JUDGED
from study.settings.training import EXACT_NMSE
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
        says="nothing follows, as the optimizer may be to blame or there was nothing to judge",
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
    if finish and finish.ending == "unfinished":
        return "unfinished"
    if finish and finish.errors and finish.errors[-1] * HEADWAY <= finish.errors[0]:
        return "stalled"
    # Far from an exact fit the finish is blind, so its giving up there shows nothing.
    return "stalled" if _levels_off(record) else "unfinished"


def _levels_off(record: Record) -> bool:
    if len(record.loss) < FEWEST_POINTS:
        return False
    _, _, middle, _, last = (float(part.mean()) for part in np.array_split(record.loss, 5))
    return bool(middle - last < STALL * min(last, record.loss[0] - last) and last < record.loss[0])


def cause(verdict: str | None, converged: str | None, realizable: bool) -> str | None:
    if verdict in (None, "generalizes"):
        return None
    if verdict not in JUDGED:
        return "unsettled"
    if verdict == "overfit":
        return "estimation"
    if converged == "exact":
        return "identification"
    return "approximation" if converged == "stalled" and not realizable else "unsettled"
