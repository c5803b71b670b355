"""The JSON Schema agrees with the reader of study files."""

import re

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from study import StudyError
from study.settings.study_file.json_schema import json_schema
from study.settings.study_file.study import read_study, shipped
from study.support.imports import ROOT


@pytest.fixture(scope="module")
def errors():
    Draft7Validator.check_schema(schema := json_schema())
    validator, yaml = Draft7Validator(schema), YAML(typ="safe")
    return lambda text: [error.message for error in validator.iter_errors(yaml.load(text))]


def test_the_schema_accepts_every_study_that_we_ship_or_show(errors):
    texts = [path.read_text() for path in (*shipped().values(), *ROOT.glob("examples/*.yaml"))]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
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
