"""The exact recipe is the default wherever it can serve, and nothing is refused for it."""

import pytest

from study.settings.catalog.parameter_count import parameters
from study.settings.study_file.study import read_study
from study.settings.training import MAX_FINISHED
from study.settings.trials import Trial
from study.trial import parameter_count
from tests.helpers import FAMILIES, checked_trials, trial

SSM = {"teacher.family": "ssm"}
ARITHMETIC = {"data.task": "arithmetic", "data.dim": ...}
NET = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim, size=4, plain=False):
        super().__init__()
        self.first, self.last = nn.Linear(input_dim, size), nn.Linear(size, output_dim)
        self.mix = torch.eye(size) if plain else None

    def forward(self, x):
        h = self.first(x)
        return self.last(h if self.mix is None else h @ self.mix)
"""


def cell_of(given):
    (cell,) = read_study(given).cells
    return cell.settings


@pytest.mark.parametrize(
    ("given", "recipe"),
    [
        (SSM, "exact"),
        (SSM | {"train.recipe": "default"}, "exact"),
        ({"data.task": "running_sum", "learner.family": "gru"}, "exact"),
        (SSM | {"learner.capacity": 45}, "exact"),
        (SSM | {"learner.capacity": 46}, "quick"),
        (SSM | {"teacher.weight_step": 0.5}, "quick"),
        (SSM | {"train.finish_steps": 0}, "quick"),
        (SSM | {"train.weight_decay": 0.1}, "quick"),
        (SSM | {"learner.family": "transformer", "learner.positions": "learned"}, "quick"),
        (SSM | {"learner.capacity": 45, "resources.memory_gb": 0.5}, "quick"),
        ({"data.task": "parity", "learner.family": "rnn"}, "quick"),
        ({"data.task": "copy", "learner.family": "gru", "learner.capacity": 4}, "quick"),
    ],
)
def test_a_study_without_a_recipe_has_the_trials_of_the_one_that_serves(given, recipe):
    found, named = cell_of(given), cell_of(given | {"train.recipe": recipe})
    assert found == named and Trial(found, 0).id == Trial(named, 0).id


def test_a_study_across_the_limit_says_so_before_it_trains(capsys):
    checked_trials(read_study(SSM | {"grid.learner.capacity": [45, 46]}))
    assert "get the recipe exact and others quick" in capsys.readouterr().err


def test_the_limit_lies_between_those_two_sizes():
    sizes = [parameter_count(Trial(cell_of(SSM | {"learner.capacity": n}), 0)) for n in (45, 46)]
    assert sizes[0] <= MAX_FINISHED < sizes[1]


@pytest.mark.parametrize(
    ("arguments", "recipe"),
    [("{}", "exact"), ("{plain: true}", "quick"), ("{size: 200}", "quick")],
    ids=["it can serve", "it cannot run in float64", "it has too many parameters"],
)
def test_a_users_model_gets_the_exact_recipe_only_if(own, arguments, recipe):
    study = f"teacher.family: ssm\nlearner: {{family: models.py:Net, args: {arguments}}}"
    (made,) = own({"models.py": NET}, study, "train.recipe=default")
    assert made.settings["train.recipe"] == recipe
    assert made.id == own({"models.py": NET}, study, f"train.recipe={recipe}")[0].id


def test_a_users_task_that_cannot_run_in_float64_gets_the_descent(own):
    files = {"task.py": "import torch\n\ndef label(x):\n    return x @ torch.ones(20, 2)"}
    (made,) = own(files, "data.task: task.py:label\nlearner.family: ssm", "train.recipe=default")
    assert made.settings["train.recipe"] == "quick"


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
