"""The warnings about a data set and its split."""

from study.settings.study_file.study import read_study
from study.support.imports import ROOT
from tests.study.settings.datasets.data_sets import ALONE, FILES, ROWS, TESTED, tsv, warnings_of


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
