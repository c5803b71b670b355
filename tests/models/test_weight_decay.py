"""Which weights decay."""

import warnings

import pytest

from study.settings.spec import Spec
from study.trial.host import CPU, trial_environment
from study.trial.phases.descent import Descent
from study.trial.state import State
from tests.helpers import on_tokens, trial
from tests.study.trial.user_code.nets import trial_of

EVERY_KIND = {"learner.positions": "relative", "train.optimizer": "adamw"}


def decayed(changes):
    family = "mamba+deltanet+transformer+gru"
    return moved_by_decay(trial(*on_tokens("copy", family, EVERY_KIND | changes)))


def moved_by_decay(made):
    """The names of the weights that a step without a gradient moves, and all the names."""
    with trial_environment(made):
        state = State([Spec.of(made)], CPU)
    optimizer = Descent(state, warnings.warn).optimizer
    optimizer.weights.fill_(1)
    optimizer.prepare()
    optimizer.update()
    weights = dict(state.learner.named_parameters())
    return {name for name, weight in weights.items() if (weight < 1).any()}, set(weights)


@pytest.mark.parametrize("changes", [{"train.recipe": ...}, {"train.decayed": "matrices"}], ids=str)
def test_by_default_only_matrices_and_convolutions_decay(changes):
    moved, names = decayed(changes)
    assert moved == {name for name in names if name.endswith(".weight")}
    kept = {name.rpartition(".")[2] for name in names - moved}
    assert kept == {"bias", "step_bias", "b", "gain", "log_rate", "D"}


@pytest.mark.parametrize("recipe", ["quick", "long", "published"])
def test_a_recipe_of_the_last_release_decays_every_weight(recipe):
    moved, names = decayed({"train.recipe": recipe})
    assert moved == names


def test_a_users_whole_model_is_spared_as_a_built_in_one_is(written):
    made = trial_of(written, "train.recipe=default", tokens=True)
    moved, names = moved_by_decay(made)
    assert (moved, names - moved) == (
        {"module.embed.weight", "module.out.weight"},
        {"module.out.bias"},
    )
