"""The `init` command."""

import re
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from study import StudyError
from study.cli.starters import write_starter
from study.settings.study_file.study import read_study, shipped
from study.support.display import Display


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
