"""The recipes. The exact one is the default wherever it can serve, and refuses nothing."""

import re
from dataclasses import replace

import pytest

from study.settings.catalog import TASKS
from study.settings.schema import SETTINGS
from study.settings.sections.train import MAX_FINISHED, RECIPES
from study.settings.study_file.keys import as_text
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.errors import StudyError
from study.support.imports import ROOT
from study.trial import parameter_count
from tests.helpers import checked_trials

SSM = {"teacher.family": "ssm"}
LISTED = SSM | {"teacher.weight_step": 1, "train.recipe": "listed"}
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
        (SSM | {"train.weight_decay": 0.1}, "fixed"),
        (SSM | {"learner.family": "transformer", "learner.positions": "learned"}, "quick"),
        (SSM | {"learner.capacity": 45, "resources.memory_gb": 0.5}, "quick"),
        ({"data.task": "parity", "learner.family": "rnn"}, "until_fit"),
        ({"data.task": "copy", "learner.family": "gru", "learner.capacity": 4}, "until_fit"),
        ({"data.task": "copy", "learner.family": "gru", "train.steps": 9}, "fixed"),
        ({"data.task": "parity", "learner.family": "gru", "train.steps": 9}, "quick"),
    ],
)
def test_a_study_without_a_recipe_has_the_trials_of_the_one_that_serves(given, recipe):
    found, named = cell_of(given), cell_of(given | {"train.recipe": recipe})
    assert found == named and Trial(found, 0).id == Trial(named, 0).id


def test_a_study_across_the_limit_says_so_before_it_trains(capsys):
    checked_trials(read_study(SSM | {"grid.learner.capacity": [45, 46]}))
    assert "get the recipe exact and others quick" in capsys.readouterr().err


def test_a_study_in_which_weight_decay_rules_out_some_finishes_says_so(capsys):
    checked_trials(read_study(SSM | {"grid.train.weight_decay": [0, 0.1]}))
    assert "get the recipe exact and others fixed" in capsys.readouterr().err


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


def test_the_table_of_recipes_is_what_they_give():
    page = (ROOT / "docs" / "studies.md").read_text()
    text = page.partition("## Recipes")[2].partition("\n## ")[0]
    rows = [re.findall(r"[\w.]+", line) for line in text.splitlines() if line.startswith("| `")][1:]
    vectors, tokens = {"teacher.family": "deepset"}, {"data.task": "copy", "learner.family": "gru"}
    cells = [cell_of(vectors | {"train.recipe": name}) for name in ("quick", "exact", "paper")]
    cells += [cell_of(tokens | {"train.recipe": name}) for name in ("quick", "published")]
    changed = {f"train.{key}" for cell in cells for give in RECIPES.values() for key in give(cell)}
    assert rows == [
        [key.removeprefix("train."), *(as_text(cell.get(key, setting.neutral)) for cell in cells)]
        for key, setting in SETTINGS.items()
        if key in changed
    ]


def test_a_listing_ignores_the_settings_that_every_descent_has():
    assert cell_of(LISTED | {"train.steps": 5, "train.lr": 0.1}) == cell_of(LISTED)


def test_a_listing_refuses_a_setting_that_only_some_descents_have():
    with pytest.raises(StudyError, match=r"train\.restarts: applies only with train\.finish_steps"):
        cell_of(LISTED | {"train.restarts": 1})


def test_a_task_overrules_the_defaults_of_a_recipe(extend):
    extend(teacher=replace(TASKS["teacher"], defaults={"train.steps": 7}))
    assert cell_of(SSM | {"train.recipe": "long"})["train.steps"] == 7
