"""Study files as people write them, and files that no one should."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import StudyError
from study.settings.schema import SETTINGS
from study.settings.study_file.study import read_study
from study.settings.trials import Trial

CLEAN = """\
teacher:
  family: deepset
train:
  lr: 0.001
grid:
  learner.width: [8, 16]
  data.train_length: [3]
seeds: [0]
"""
AS_JSON = {
    "teacher": {"family": "deepset"},
    "train.lr": 1e-3,
    "grid": {"learner": {"width": [8, 16]}, "data.train_length": 3},
    "seeds": 1,
}
UNTIDY = {
    "exponent": CLEAN.replace("0.001", "1e-3").encode(),
    "quoted numbers": CLEAN.replace("0.001", "'0.001'").replace("16", '"16"').encode(),
    "whole floats": CLEAN.replace("16", "16.0").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, unmarked": CLEAN.encode("utf-16-le"),
    "JSON": json.dumps(AS_JSON).encode(),
    "JSON with tabs": json.dumps(AS_JSON, indent="\t").encode(),
    "no-break indents": CLEAN.replace("\n  ", "\n\xa0\xa0").encode(),
    "a list without spaces": CLEAN.replace("8, 16", "8,16").encode(),
    "a list with some spaces": CLEAN.replace("8, 16", "8,16, 8").encode(),
    "one value": CLEAN.replace("[3]", "3").encode(),
    "spelling": CLEAN.replace("deepset", "Deep_Set").encode(),
    "markers and comments": f"%YAML 1.1\n---\n# é\n{CLEAN}...\n".encode(),
    "dotted": CLEAN.replace("teacher:\n  family", "teacher.family").encode(),
    "anchors": b"x-base: &base {data.train_length: 3, learner.width: 8}\n"
    b"grid: [*base, {<<: *base, learner.width: 16}]\n"
    b"teacher.family: deepset\ntrain.lr: .001\nseeds: 1",
}


@pytest.fixture(scope="module")
def ids(tmp_path_factory):
    path = tmp_path_factory.mktemp("mes études") / "étude 1.yaml"

    def ids(content):
        path.write_bytes(content)
        study = read_study(path)
        return [Trial(cell.settings, seed).id for cell in study.cells for seed in study.seeds]

    return ids


@pytest.mark.parametrize("name", UNTIDY)
def test_an_untidy_file_gives_the_trials_of_the_clean_one(ids, name):
    assert ids(UNTIDY[name]) == ids(CLEAN.encode())


BOMB = "x-0: &a0 [1, 1]\n" + "".join(f"x-{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9))
HUNDRED = list(range(1, 101))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train.steps: 010", ":2: train.steps: .*leading zero is ambiguous"),
        ("train.steps: 2.000", ":2: train.steps: .*point is ambiguous"),
        ("train.lr: 0,01", ":2: train.lr: .*write decimals as 0.5"),
        ("grid: {train.steps: [500, 1,500]}", ":2: train.steps: '1,500' is ambiguous"),
        ("grid: {train.lr: [0,5, 0,25]}", ":2: train.lr: '0,5' is ambiguous"),
        ("seeds: [1,500, 2]", ":2: seeds: '1,500' is ambiguous"),
        ("seeds:\xa02\nname: a", ":2: not valid YAML: a no-break space"),
        ("question: a:\xa0b\nseeds: 1\ngrid: {a", ":4: not valid YAML: expected"),
        ("train: {steps:\xa03}", ":2: .*no-break space"),
        ("train.steps: 1\u202f000", ":2: train.steps: .*no-break space"),
        ("eval.control: true\nseeds: 50001", "controls: 100,002 trials, above the limit"),
        (
            "eval.control: true\nseeds: 50000\nsearch: {train.lr: [0.1, 0.2], budget: 2}",
            "search: 100,002 trials, above the limit",
        ),
        ("teacher: {family: rnn}", ":2: teacher.family: duplicate key"),
        ("---\nseeds: 1", ":3: a second document"),
        ("seeds: !!python/object:os.system 1", ":2: the tag"),
        ("name: ../outside", ":2: name: "),
        ("name: /outside", ":2: name: "),
        ("name: ..", ":2: name: "),
        ("#" * 70_000, "at most 64,000 bytes"),
        ("x-deep: " + "[" * 5000, ":2: nested more than 16 levels"),
        (BOMB, "aliases expand to more than 100,000"),
        (
            f"grid: {{learner.width: {HUNDRED}, train.steps: {HUNDRED}, data.dim: {HUNDRED}}}",
            "3,000,000 trials, above the limit of 100,000",
        ),
        ("train.batch_size: 1e6\nlearner.width: 4096", "memory_gb: a trial would need about"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_ambiguous_or_past_a_limit_is_refused(ids, text, message):
    with pytest.raises(StudyError, match=message):
        ids(f"teacher.family: ssm\n{text}".encode())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smoke", "train.steps=[1,500, 2,500]"], "train.steps: '1,500' is ambiguous"),
        (["smoke", "learner.width=[8,", "16]"], "not closed; a shell cuts .* quotes"),
        (["smoke", "learner.args.sizes=[[1,2],", "[3]]"], "not closed; a shell cuts"),
        (["smoke", "question=Why", "not?"], "'not\\?': expected key=value; a shell cuts"),
        (["smoke", "seeds=2\xa0train.steps=3"], "seeds: .*no-break space"),
        (["smoke\xa0seeds=2"], "no such file .*no-break space"),
    ],
    ids=ascii,
)
def test_a_misread_command_line_is_refused_with_its_cause(arguments, message):
    with pytest.raises(StudyError, match=message):
        read_study(arguments[0], arguments[1:])


def test_a_list_without_any_space_is_a_list():
    cells = read_study({"teacher.family": "ssm"}, ["train.steps=[100,200,300]"]).cells
    assert [cell.settings["train.steps"] for cell in cells] == [100, 200, 300]


WORDS = [
    *("ssm", "transformer", "composition", "corners", "relative", "rotary", "paper", "null", "~"),
    *("running_sum", "tune", "frontier", "capacity", "true", "1e-3", ".inf", ".nan", "1e999", "-0"),
]
KEYS = [*SETTINGS, "grid", "search", "seeds", "name", "mode", "low", "high", "log", "budget", "<<"]
keys = st.sampled_from(KEYS)
scalars = (
    st.sampled_from(WORDS) | st.integers(-1, 12) | st.floats() | st.none() | st.text(max_size=5)
)
trees = st.recursive(
    scalars, lambda x: st.lists(x, max_size=3) | st.dictionaries(keys, x, max_size=3), max_leaves=6
)
SYNTAX = [
    *"-:[]{},&*!|>'\"%#?\n\t\\ ",
    ": ",
    "\n  ",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "\x00",
    "\ufeff",
]
documents = st.one_of(
    st.dictionaries(keys, trees, max_size=3).map(
        lambda d: json.dumps({"teacher.family": "ssm"} | d)
    ),
    st.dictionaries(keys, trees, max_size=2).map(
        lambda d: json.dumps({"teacher.family": "ssm", "search": d})
    ),
    st.lists(st.sampled_from(SYNTAX) | st.sampled_from(WORDS) | keys, max_size=20).map("".join),
    st.tuples(st.integers(0, len(CLEAN)), st.sampled_from(SYNTAX)).map(
        lambda edit: CLEAN[: edit[0]] + edit[1] + CLEAN[edit[0] :]
    ),
)


@settings(max_examples=400)
@given(documents.map(str.encode) | st.binary(max_size=30))
def test_any_file_is_a_study_or_a_refusal_that_names_it(ids, content):
    try:
        outcome = len(ids(content)) > 0
    except StudyError as error:
        outcome = "étude 1.yaml" in str(error)
    assert outcome
