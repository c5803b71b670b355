"""The count of parameters from the settings agrees with the built models."""

import pytest

from study.settings.catalog.parameter_count import parameters
from study.trial import parameter_count
from tests.helpers import FAMILIES, trial

ARITHMETIC = {"data.task": "arithmetic", "data.dim": ...}


def variants():
    for backbone in ("bare", "residual"):
        usual = {"learner.capacity": 6, "learner.blocks": 2, "learner.backbone": backbone}
        for family in FAMILIES:
            yield family, usual
            yield family, usual | {"learner.biases": False, "learner.hidden_layers": 2}
        for positions in ("relative", "absolute", "learned"):
            yield "transformer", usual | {"learner.positions": positions}
        yield None, ARITHMETIC | usual | {"learner.family": "gru", "learner.hidden_layers": 0}
    for exclusive in (True, False):
        yield None, ARITHMETIC | {"learner.family": "rules", "learner.exclusive_picks": exclusive}


@pytest.mark.parametrize(("family", "changes"), list(variants()))
def test_the_settings_give_the_true_number_of_parameters(family, changes):
    made = trial(family, 0, changes)
    assert parameters(made.settings) == parameter_count(made)
