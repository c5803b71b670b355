"""`settings`, `schema` and `init`, and the docs' tables that are held to their source."""

import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from study import StudyError
from study.cli.init import write_starter
from study.cli.settings_help import markdown, print_settings
from study.settings.catalog import RECIPES
from study.settings.resolve import resolve
from study.settings.schema import SETTINGS
from study.settings.study_file.json_schema import json_schema
from study.settings.study_file.keys import all_keys, matching, spelt
from study.settings.study_file.meanings import DEFAULTS, MEANINGS
from study.settings.study_file.study import read_study, shipped
from study.support.display import Display
from study.support.imports import ROOT

DOCS = ROOT / "docs"


def test_the_page_of_settings_is_what_the_source_gives():
    hint = "run: capacity-study settings --markdown > docs/settings.md"
    assert (DOCS / "settings.md").read_text() == markdown(), hint


def test_every_key_has_a_meaning_and_no_meaning_is_left_over():
    names = {key.name for key in all_keys()}
    shared = {re.sub(r"^(teacher|learner)\.", "model.", name) for name in names}
    assert MEANINGS.keys() | DEFAULTS.keys() <= names | shared
    assert all(key.meaning in MEANINGS.values() for key in all_keys())
    assert not [key.name for key in all_keys() if "function" in key.default]
    assert names >= {key for key, setting in SETTINGS.items() if not setting.derived}


def test_the_table_of_recipes_is_what_they_give():
    text = (DOCS / "studies.md").read_text().partition("## Recipes")[2].partition("\n## ")[0]
    rows = [re.findall(r"[\w.]+", line) for line in text.splitlines() if line.startswith("| `")][1:]
    vectors = resolve({"teacher.family": "deepset"})
    tokens = resolve({"data.task": "copy", "learner.family": "gru"})
    columns = [RECIPES[name](vectors) for name in ("quick", "exact", "paper")]
    columns += [RECIPES[name](tokens) for name in ("quick", "published")]
    assert rows == [[key, *(spelt(recipe[key]) for recipe in columns)] for key in columns[0]]


@pytest.mark.parametrize(
    ("word", "first"),
    [
        ("LR", "train.lr"),
        ("T", "data.train_length"),
        ("learning rate", "train.lr"),
        ("state-dim", "teacher.state_dim"),
        ("rope", "teacher.positions"),
    ],
)
def test_a_key_is_found_by_its_name_its_meaning_or_a_value(word, first):
    assert matching(word)[0].name == first


def test_a_word_that_finds_nothing_gets_the_nearest_key():
    with pytest.raises(StudyError, match=r"did you mean train\.steps"):
        print_settings("train.stesp", Display(quiet=True))


@pytest.fixture(scope="module")
def errors():
    Draft7Validator.check_schema(schema := json_schema())
    validator, yaml = Draft7Validator(schema), YAML(typ="safe")
    return lambda text: [error.message for error in validator.iter_errors(yaml.load(text))]


def test_the_schema_accepts_every_study_that_we_ship_or_show(errors):
    texts = [path.read_text() for path in (*shipped().values(), *ROOT.glob("examples/*.yaml"))]
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        texts += re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
    assert len(texts) > 35
    assert [text for text in texts if errors(text)] == []


@pytest.mark.parametrize(
    "text",
    [
        "train: {stesp: 3}",
        "teacher.family: sms",
        "train.lr: 0",
        "data: {dim: [1, 2]}",
        "grid: [{learner.capacity: [1.5]}]",
        "search: {train.lr: {lo: 1}}",
        "learner.digest: abc",
    ],
)
def test_the_schema_refuses_what_the_reader_refuses(errors, text):
    assert errors(text)
    with pytest.raises(StudyError):
        read_study({"teacher.family": "ssm"} | YAML(typ="safe").load(text))


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: write_starter(name, Display(quiet=True))


@pytest.mark.parametrize("name", shipped())
def test_init_gives_a_shipped_study_with_comments_on_its_keys(init, name):
    init(name)
    text, yaml = Path(f"{name}.yaml").read_text(), YAML(typ="safe")
    assert yaml.load(text) == yaml.load(shipped()[name])
    assert "# question: " in text and re.search(r"# (teacher|data|learner)\.\w+: ", text)


def test_init_writes_a_study_under_a_new_name_and_never_over_a_file(init):
    init("mine.yaml")
    assert read_study("mine.yaml").size == 18
    Path("mine.yaml").write_text("edited")
    with pytest.raises(StudyError, match="already exists"):
        init("mine")
    assert Path("mine.yaml").read_text() == "edited"
