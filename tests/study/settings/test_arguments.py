"""Python takes 0 for False, and 1 for 1.0 and True. To a user's model they are different values."""

import pytest

from study import StudyError
from study.outputs.update import write_report, write_tables
from study.settings.realizability import realizable
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from tests.helpers import analysed, made_up_study

KEY, VALUES = "learner.args.bias", [0, False, 1, True, 1.0]
SOURCE = {"teacher.family": "torch.nn:Linear", "seeds": 1}


@pytest.fixture
def results(tmp_path):
    source = SOURCE | {"grid": {KEY: VALUES, "data.train_length": [2, 3]}, "eval.control": True}
    return made_up_study(
        tmp_path, source, lambda s, _: "generalizes" if s[KEY] is True else "underfit"
    )


def test_an_axis_keeps_each_value_once():
    study = read_study(SOURCE, [f"{KEY}=[0, false, 1, true, 1.0, 1, false]"])
    assert repr([cell.settings[KEY] for cell in study.cells]) == repr(VALUES)


def test_values_that_only_python_calls_equal_make_an_axis():
    assert read_study(SOURCE | {"grid": {KEY: [0, False]}}).axes == [KEY]


def test_grouping_the_table_merges_no_values(results):
    verdicts = results.table.query("role == 'map'").groupby(KEY).verdict.agg(set).to_dict()
    assert verdicts == {str(x): {"generalizes" if x is True else "underfit"} for x in VALUES}


def test_each_value_has_its_own_frontier_and_place_on_the_map(results):
    analysis = analysed(results)
    write_tables(results)
    write_report(analysis, results.path)
    assert [frontier.onset for frontier in analysis.frontiers] == [None, None, None, 2, None]
    assert len({cell.at([KEY]) for cell in analysis.views[0].cells}) == 5


def test_each_value_finds_its_own_control(results):
    errors = [cell.median("control_nmse").value for cell in results.cells[::2]]
    assert errors == [0.4, 0.4, 0.4, 1e-6, 0.4]


@pytest.mark.parametrize("value", VALUES)
def test_where_picks_one_value(results, value):
    cells = analysed(results, where=[f"{KEY}={value}"]).cells
    assert [cell.settings[KEY] for cell in cells] == [str(value)] * 2


def test_other_arguments_stay_numbers_in_the_table(tmp_path):
    results = made_up_study(tmp_path, SOURCE | {"grid": {KEY: [0, 0.5]}}, lambda *_: "underfit")
    assert results.table[KEY].tolist() == [0, 0.5]


def test_a_learner_is_realizable_only_with_the_teachers_very_argument():
    study = read_study(SOURCE | {"teacher.args.bias": 1, "grid": {KEY: VALUES}})
    assert [realizable(cell.settings) for cell in study.cells] == [False, False, True, False, False]


def test_a_search_refuses_choices_that_optuna_would_merge():
    with pytest.raises(StudyError, match=rf"search\.{KEY}: .*put these under grid"):
        read_study(SOURCE | {"search": {KEY: [0, False]}})


def arguments(read):
    trials = (Trial(c.settings, 0).with_attachments(read.context.attachments) for c in read.cells)
    return [Spec.of(trial).learner.options for trial in trials]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("learner.args.a: [8, 4]", [[8, 4]]),
        ("learner.args.a: '[8, 4]'", ["[8, 4]"]),
        ("learner.args.a: []", [[]]),
        ("learner.args.a: {}", [{}]),
        ("learner.args.a: {b: [1, x, null], c: {d: true}}", [{"b": [1, "x", None], "c": {"d": 1}}]),
        ("learner.args.a: {0: x, b-c: 1e-3}", [{0: "x", "b-c": 0.001}]),
        ("""learner.args.a: {'0': x, "'": y}""", [{"0": "x", "'": "y"}]),
        ("grid.learner.args.a: [8, 4]", [8, 4]),
        ("grid.learner.args.a: [[8, 4], [8], [8, 4], {b: 1}]", [[8, 4], [8], {"b": 1}]),
        (
            "learner.args.a: {b: 1}\ngrid.learner.args.a.c: [2, 3]",
            [{"b": 1, "c": c} for c in (2, 3)],
        ),
    ],
)
def test_an_argument_can_be_a_list_or_a_mapping(written, text, expected):
    read = written({}, f"teacher.family: torch.nn:Linear\n{text}")
    assert arguments(read) == [{"a": value} for value in expected]


def test_an_axis_of_lists_is_text_in_the_results_and_gets_a_map(tmp_path):
    source = SOURCE | {"grid": {KEY: [[8, 4], [8], {"a": 1}]}}
    results = made_up_study(tmp_path, source, lambda *_: "underfit")
    assert results.table[KEY].tolist() == ["[8, 4]", "[8]", "{'a': 1}"]
    assert analysed(results).views[0].x == KEY
    assert len(analysed(results, where=[f"{KEY}=[8, 4]"]).cells) == 1


def test_a_search_refuses_lists_as_choices():
    with pytest.raises(StudyError, match="cannot choose among lists or mappings"):
        read_study(SOURCE | {"search": {KEY: [[1], [2]]}})
