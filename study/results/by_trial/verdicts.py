"""The verdicts, with their wording, colours and meanings. outcomes.py decides which applies.

The colours are Okabe and Ito's, which colour-blind readers can tell apart.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Verdict:
    name: str  # in tables and in MLflow
    label: str  # in a legend
    one: str  # completes "1 learner ..."
    many: str  # completes "3 learners ..."
    colour: str
    meaning: str
    judged: bool = True  # whether it says anything of how the learner generalizes


_TABLE = (  # best first
    Verdict(
        "generalizes",
        label="generalizes",
        one="generalizes",
        many="generalize",
        colour="#0072B2",
        meaning="It fits, and the horizon is `eval.length`",
    ),
    Verdict(
        "fits_only",
        label="fits, but fails to extrapolate",
        one="fits but fails to extrapolate",
        many="fit but fail to extrapolate",
        colour="#E69F00",
        meaning="It fits, but the horizon falls short of `eval.length`",
    ),
    Verdict(
        "underfit",
        label="does not fit",
        one="does not fit",
        many="do not fit",
        colour="#C8C8C8",
        meaning="`fit_nmse` is above the tolerance",
    ),
    Verdict(
        "overfit",
        label="fits only its training set",
        one="fits only its training set",
        many="fit only their training set",
        colour="#CC79A7",
        meaning="`train_nmse` is within the tolerance, and `fit_nmse` is not",
    ),
    Verdict(
        "uninformative",
        label="labels nearly constant",
        one="has nearly constant labels, so shows nothing",
        many="have nearly constant labels, so show nothing",
        colour="#F0E442",
        meaning="The label variance at `eval.length` is under 1e-10, or under 1e-4 of that over "
        "1..T",
        judged=False,
    ),
    Verdict(
        "contaminated",
        label="test overlaps training",
        one="passed a test that overlaps training, so shows nothing",
        many="passed a test that overlaps training, so show nothing",
        colour="#8C8CFF",
        meaning="It passed a stored test that counted inputs of training. `run` leaves those out",
        judged=False,
    ),
    Verdict(
        "diverged",
        label="diverged",
        one="diverged",
        many="diverged",
        colour="#D55E00",
        meaning="Training gave non-finite values. Medians count it as an infinite error",
        judged=False,
    ),
    Verdict(
        "failed",
        label="ended in an error",
        one="ended in an error",
        many="ended in an error",
        colour="#000000",
        meaning="The trial crashed, or its learner broke a rule. It runs again next time",
        judged=False,
    ),
)
VERDICTS = {verdict.name: verdict for verdict in _TABLE}
JUDGED = tuple(verdict.name for verdict in _TABLE if verdict.judged)
TRIED = (*JUDGED, "diverged")  # of the learners that count in a share or an average
FITTED = ("generalizes", "fits_only")

COUNTEREXAMPLES = ("found", "near", "none")  # the values of the column `counterexample`
FOUND_COLOUR = "#9AD4F5"  # of a learner that generalizes and has a counterexample
