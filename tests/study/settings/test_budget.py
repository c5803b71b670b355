"""`learner.parameters` gives each learner the width whose count comes nearest."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import StudyError
from study.settings.budget import nearest_width
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import SettingsConflict
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import parameter_count

COPY = {"data.task": "copy", "learner.family": "gru"}


def cell(changes, *overrides):
    (found,) = read_study(COPY | changes, overrides).cells
    return found.settings


@given(st.integers(1, 10**6), st.integers(1, 64))
def test_the_search_finds_what_trying_every_width_finds(budget, heads):
    def count(width):
        if width % heads:
            raise SettingsConflict("its heads do not divide it")
        return 7 * width**2 + 30 * width

    best = min(range(heads, 1000, heads), key=lambda width: abs(count(width) - budget))
    assert nearest_width(count, {"learner.parameters": budget}, strict=False) == best


@pytest.mark.parametrize("family", ["transformer", "mamba", "deltanet+transformer", "lstm"])
def test_no_neighbouring_width_has_a_nearer_true_count(family):
    chosen = cell({"learner.family": family, "learner.parameters": 50_000})
    step, width = chosen.get("learner.heads", 1), chosen["learner.width"]
    cells = [cell({"learner.family": family, "learner.capacity": width + x}) for x in (-step, step)]
    own, *others = (abs(parameter_count(Trial(x, 0)) - 50_000) for x in (chosen, *cells))
    assert own <= min(*others, 5000)


def test_a_budget_is_the_same_trial_as_its_width():
    chosen = cell({"learner.parameters": 50_000})
    assert Trial(chosen, 0).id == Trial(cell({"learner.width": chosen["learner.width"]}), 0).id


def test_a_given_state_stays_and_the_width_makes_up_the_budget():
    chosen = cell({"learner.parameters": 50_000, "learner.state_dim": 8})
    assert chosen["learner.state_dim"] == 8
    assert parameters(chosen) == pytest.approx(50_000, rel=0.02)


def test_a_budget_is_an_axis():
    study = read_study(COPY | {"grid": {"learner.parameters": [10_000, 40_000]}})
    assert study.axes == ["learner.parameters"]
    assert [round(parameters(x.settings), -4) for x in study.cells] == [10_000, 40_000]


@pytest.mark.parametrize("key", ["learner.capacity", "learner.width"])
def test_an_override_of_the_budget_or_of_a_width_replaces_the_other(key):
    budget = {"learner.parameters": 50_000}
    assert cell({key: 8}, "learner.parameters=50000") == cell(budget)
    assert cell(budget, f"{key}=8") == cell({key: 8})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"learner.parameters": 10},
            "no width of gru comes within a tenth of 10 parameters, as width 1",
        ),
        ({"learner.parameters": 10**10}, "within a tenth .* width 4096 has"),
        (
            {"learner.parameters": 15_000, "learner.family": "transformer", "learner.heads": 16},
            r"width 16 has 7,\d+ and width 32 has 26,\d+; change",
        ),
        ({"search.learner.parameters": {"low": 8000, "high": 9000}}, "so list the values"),
        ({"learner.parameters": 9000, "learner.width": 8}, "so leave out learner.width"),
        ({"learner.parameters": 9000, "learner.capacity": 8}, "so leave out learner.capacity"),
        (
            {"learner.parameters": 9000, "learner.family": "gru+rnn", "learner.blocks": 1},
            "learner.blocks: gru.rnn needs a block for each",
        ),
    ],
)
def test_a_budget_that_cannot_be_met_is_refused(changes, message):
    with pytest.raises(StudyError, match=message):
        cell(changes)
