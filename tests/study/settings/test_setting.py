"""One declaration, in one file, adds a setting to study files, the spec, the ids and the help."""

import json
import shutil
import subprocess
import sys

import pytest

from study.settings.spec import EvalSpec, Spec
from study.support.imports import ROOT
from tests.helpers import trial

FIELD = '''\
    gain: float = setting(positive(10), "Gain", 1.0, neutral=1.0)
    """How much louder."""
'''
OPTION = '''
_BOOST = Option("boost", positive(10), "boost", 1.0, neutral=1.0)
"""How much louder."""
{entry} = replace({entry}, options=(*{entry}.options, _BOOST))
'''
# By key: the one file that declares it, the class or the entry there, and where code reads it.
ADDED = {
    "data.gain": ("sections/data.py", "DataSpec", "spec.data.gain"),
    "teacher.gain": ("sections/models.py", "TeacherSpec", "spec.task.teacher.gain"),
    "learner.gain": ("sections/models.py", "LearnerSpec", "spec.learner.gain"),
    "train.gain": ("sections/train.py", "TrainSpec", "spec.train.gain"),
    "eval.gain": ("sections/eval.py", "EvalSettings", "test.gain"),
    "resources.gain": ("study_file/resources.py", "Resources", "study.resources.gain"),
    "search.gain": ("study_file/search.py", "Search", "study.search.gain"),
    "learner.boost": ("catalog/families.py", "FAMILIES['ssm']", "spec.learner.options['boost']"),
    "data.boost": ("catalog/tasks.py", "TASKS['teacher']", "spec.task.options['boost']"),
}
SCRIPT = """
import json, sys
from study.settings.spec import EvalSpec, Spec
from study.settings.study_file.json_schema import json_schema
from study.settings.study_file.study import read_study
from study.settings.trials import Trial

def read(code, given):
    base = {"teacher.family": "ssm", "train.recipe": "quick", "search.train.lr": [0.1, 0.2]}
    study = read_study(base | given)
    trial = Trial(study.cells[0].settings, 0)
    names = {"study": study, "spec": Spec.of(trial), "test": EvalSpec.of(trial)}
    return {"value": eval(code, names), "id": trial.id}

described = json_schema()["definitions"]
print(json.dumps({
    key: {"default": read(code, {}), "given": read(code, {key: 2}), **described[key]}
    for key, (_, _, code) in json.loads(sys.argv[1]).items()
}))
"""


@pytest.fixture(scope="module")
def added(tmp_path_factory):
    """What a copy of the code with these declarations makes of each."""
    copy = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "study", copy / "study")
    imports = "from dataclasses import replace\nfrom study.settings.kinds import positive\n"
    for name, place, _ in ADDED.values():
        path = copy / "study" / "settings" / name
        text = path.read_text()
        if name.startswith("catalog/"):
            text += OPTION.format(entry=place)
        else:
            start = text.index("\n", text.index(f"class {place}")) + 1
            text = text[:start] + FIELD + text[start:]
        path.write_text(imports + text)
    command = [sys.executable, "-c", SCRIPT, json.dumps(ADDED)]
    done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.parametrize("key", ADDED)
def test_a_new_setting_reaches_the_code_with_its_default_or_as_given(added, key):
    assert (added[key]["default"]["value"], added[key]["given"]["value"]) == (1.0, 2.0)


@pytest.mark.parametrize("key", ADDED)
def test_a_new_setting_is_described_by_its_docstring(added, key):
    assert added[key]["description"].startswith("How much louder. It takes a number in (0, 10].")


@pytest.mark.parametrize("key", ADDED)
def test_a_new_setting_of_a_trial_changes_its_id_unless_it_is_neutral(added, key):
    assert added[key]["default"]["id"] == "33970e88c95d71d7"
    of_trials = not key.startswith(("resources.", "search."))
    assert (added[key]["given"]["id"] != added[key]["default"]["id"]) == of_trials


def test_a_declaration_without_an_annotation_is_no_attribute_of_the_spec():
    """Its default would pass for the trial's value."""
    assert not hasattr(EvalSpec.of(trial()), "tolerance")


def test_training_cannot_see_the_settings_of_the_test():
    changes = {"eval.length": 13, "eval.sequences": 17, "eval.tolerance": 0.5}
    assert Spec.of(trial(changes=changes)) == Spec.of(trial())
