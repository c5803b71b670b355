"""Following docs/extending.md, in a copy of the code, adds a family and a task."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from study.support.imports import ROOT

# Under other names, so that it also passes in a checkout where someone has followed the page.
PAGE = re.sub(r"\b(leaky|delay)\b", r"\1_test", (ROOT / "docs" / "extending.md").read_text())
SCRIPT = """
import hashlib, json
from study.results.by_trial.tables import trial_row, trials_frame
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack

def rows(overrides):
    for cell in read_study("smoke", overrides | {"train.steps": 30, "learner.capacity": 4}).cells:
        ((record, weights),) = run_stack([Trial(cell.settings, 0)])
        (row,) = trials_frame([trial_row("map", cell.settings, 0, record)]).to_dict("records")
        yield row | {"weights": hashlib.sha256(weights).hexdigest()}

family = {"teacher.family": "leaky_test", "learner.decay": [0.5, 0.9]}
task = {"data.task": "delay_test", "data.lag": [1, 2], "learner.family": "leaky_test"}
print(json.dumps({"family": list(rows(family)), "task": list(rows(task))}, default=str))
"""


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    """The rows of two trials each, which differ in the new family's and the new task's option."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in ("study", "models", "data", "search_spaces"):
        shutil.copytree(ROOT / name, copy / name)
    blocks = re.findall(r"```python\n# (\S+\.py)\n(.*?)```", PAGE, re.DOTALL)
    edited = [name for name, _ in blocks if (copy / name).exists()]
    assert edited == [f"study/settings/catalog/{name}.py" for name in ("families", "tasks")]
    for name, code in blocks:
        with (copy / name).open("a") as file:
            file.write("from study.settings.kinds import Integer, Real\n" * (name in edited) + code)
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=copy, capture_output=True, text=True)
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("kind", "key", "values"),
    [("family", "learner.decay", [0.5, 0.9]), ("task", "data.lag", [1, 2])],
)
def test_a_new_option_is_a_column_of_the_results(added, kind, key, values):
    assert [row[key] for row in added[kind]] == values


@pytest.mark.parametrize("kind", ["family", "task"])
def test_a_new_option_changes_the_computation(added, kind):
    first, second = added[kind]
    assert first["weights"] != second["weights"]
    assert first["fit_nmse"] != second["fit_nmse"]


@pytest.mark.parametrize("kind", ["family", "task"])
def test_a_new_option_changes_the_trials_id(added, kind):
    assert len({row["id"] for row in added[kind]}) == 2


def test_the_new_family_is_realizable_by_its_own_rule(added):
    assert [row["realizable"] for row in added["family"]] == [False, True]
    assert [row["realizable"] for row in added["task"]] == [False, False]
