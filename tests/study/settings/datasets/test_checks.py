"""The refusals of cells that a data set cannot serve, and the warnings about it."""

import pytest

from study import StudyError
from study.settings.study_file.study import read_study
from study.support.imports import ROOT
from tests.helpers import checked_trials
from tests.study.settings.datasets.data_sets import (
    ALONE,
    FILES,
    ROWS,
    TEST_ROWS,
    TESTED,
    VALIDATED,
    rows_of,
    tsv,
    warnings_of,
)


@pytest.mark.parametrize("held_out", [0, 0.5])
def test_a_test_with_nothing_new_is_refused(written, held_out):
    with pytest.raises(StudyError, match=r"data\.test_file: no test example is new"):
        written(FILES | {"test.tsv": tsv(ROWS[::3])}, TESTED, f"data.held_out={held_out}")


@pytest.mark.parametrize(
    ("rows", "changes", "cause"),
    [
        (ROWS[:9], [], "no validation example is new"),
        ([("d b", "d"), ("a b", "c")], [], "the validation file contradicts training: 1 of"),
        ([("d d", "c")], [], "the test contradicts training: 1 of .* set.tsv or dev.tsv"),
        (rows_of([7], "a"), [], "no input of dev.tsv is up to 5 tokens long"),
        ([("d b", "d")], ["data.held_out=0.1"], "applies only .* without data.validation_file"),
    ],
)
def test_a_validation_file_that_cannot_measure_the_fit_is_refused(written, rows, changes, cause):
    with pytest.raises(StudyError, match=cause):
        written(FILES | {"dev.tsv": tsv(rows)}, VALIDATED, *changes)


def test_the_rehearsal_meets_the_one_example_that_a_model_has_no_room_for(written):
    model = "import torch\nclass M(torch.nn.Embedding):\n def forward(self, x):\n"
    model += "  return super().forward(x) + torch.zeros(12, 1)[: x.shape[1]]"
    files = {"set.tsv": tsv([*ROWS * 50, ("a", "b " * 20)]), "m.py": model}
    with pytest.raises(StudyError, match=r"learner\.family: m\.py:M: RuntimeError.*\(23\)"):
        checked_trials(
            written(files, "data.file: set.tsv\nlearner.family: m.py:M\ndata.train_length: 4")
        )


@pytest.mark.parametrize(
    ("text", "change", "cause"),
    [
        (ALONE, "data.train_length=5", "no input of set.tsv is longer than 5 tokens"),
        (ALONE, "data.train_length=1", "too few different inputs of up to 1 tokens"),
        (ALONE, "data.file=gone.tsv", "data.file: gone.tsv cannot be read"),
        (TESTED, "eval.length=4", "the test is all of test.tsv"),
        (TESTED, "data.train_size=1000", "has only 363 examples"),
        (TESTED, "eval.sequences=64", "applies only outside data sets"),
        (TESTED, "eval.control=true", "would train on the very examples"),
        (TESTED, "data.file_symbols=3", "is computed from the file"),
        (ALONE + "data.train_length: 4", "eval.length=9", "the nearest length that it has is 5"),
        ("learner.family: gru", "data.task=file", "data.file: is required"),
    ],
)
def test_a_study_that_the_files_cannot_serve_is_refused(written, text, change, cause):
    with pytest.raises(StudyError, match=cause):
        written(FILES, text, change)


def test_a_model_that_looks_ahead_only_in_long_examples_is_refused(written):
    model = "import torch\nclass M(torch.nn.Embedding):\n def forward(self, x):\n"
    model += "  return super().forward(torch.cat([x[:, :12], x[:, 12:].flip(1)], 1))"
    files = {"set.tsv": tsv([*ROWS, *((a, a) for a, _ in rows_of([9], "ab"))]), "m.py": model}
    with pytest.raises(StudyError, match="it looks ahead"):
        checked_trials(
            written(files, "data.file: set.tsv\nlearner.family: m.py:M\ndata.train_length: 4")
        )


def test_a_test_that_contradicts_training_is_refused(written):
    files = {"set.tsv": tsv(ROWS), "test.tsv": tsv([("a " * 9, "a"), (ROWS[5][0], "other")])}
    with pytest.raises(StudyError, match=f"contradicts training: 1 of .* such as '{ROWS[5][0]}'"):
        written(files, TESTED)


@pytest.mark.parametrize("text", [ALONE, TESTED])
def test_inputs_without_spaces_are_refused_with_the_setting_that_splits_them(written, text):
    rows = {"set.tsv": ROWS, "test.tsv": TEST_ROWS}
    files = {name: tsv((a.replace(" ", ""), b) for a, b in rows[name]) for name in rows}
    with pytest.raises(StudyError, match=r"is one token; .* set data\.tokens: characters"):
        written(files, text)


def test_the_warnings_count_what_the_test_shares_with_training_and_what_it_alone_has(written):
    text = warnings_of(written(FILES, TESTED, "data.held_out=0"))
    assert "1 of the 68 test examples of test.tsv are left out of the test" in text
    assert "tokens that no training example has (1: 'd')" in text
    assert "The fit is measured on the training examples themselves" in text


def test_an_input_with_two_targets_gets_a_warning(written):
    read = written({"set.tsv": tsv([*ROWS, ("a", "c")])}, ALONE)
    assert "more than one target (1, such as 'a')" in warnings_of(read)


def test_the_example_of_a_data_set_gets_no_warning():
    assert not warnings_of(read_study(ROOT / "examples" / "own_data.yaml"))


def test_targets_that_are_spelt_otherwise_in_the_test_get_a_warning(written):
    files = {"set.tsv": tsv((a, f"{b[0]}.0") for a, b in ROWS), "test.tsv": tsv([("a " * 9, "c")])}
    assert "tokens that no training target has (1: 'c')" in warnings_of(written(files, TESTED))
