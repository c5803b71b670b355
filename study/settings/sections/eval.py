"""The `eval.*` settings, which only the test may read."""

import sys
from typing import Literal, get_args

from study.settings.catalog.tasks import default_test_length
from study.settings.kinds import Choice, Flag, Integer, positive
from study.settings.sections.data import COMPOSITION, DATA_SET, MAX_LENGTH, TEST_FILE
from study.settings.setting import When, declares, setting

Region = Literal["outside", "corners"]
_SAMPLED = When(lambda cell: not DATA_SET.holds(cell), "outside data sets, which are tested whole")


@declares("eval.")
class EvalSettings:
    length: int = setting(Integer(1, MAX_LENGTH), "Test length", default_test_length)
    """The test length. It must exceed T, or under composition may equal it.
    Default: 100; under composition, T."""
    region: Region | None = setting(Choice(get_args(Region)), "Test region", "outside", COMPOSITION)
    """Where the test's new combinations lie, under the composition split."""
    sequences: int = setting(
        Integer(16, 10**6), "Test sequences", 1024, _SAMPLED, absent=sys.maxsize
    )
    """The number of test sequences, on a token task at each length. Where mistakes are counted,
    more are drawn near the tolerance."""
    tolerance = setting(positive(1), "Tolerance", 0.01, in_id=False)
    """The largest normalized error that a verdict accepts. Changing it trains nothing."""
    control = setting(Flag(), "Control", False, in_id=False)
    """Whether each learner is also trained at the test length, as a control."""
    # These two count the test examples whose input is not new: left out, or tested all the same.
    left_out = setting(Integer(), "Test examples left out", 0, TEST_FILE, neutral=0, derived=True)
    overlap = setting(
        Integer(), "Test examples that are not new", 0, TEST_FILE, in_id=False, derived=True
    )
