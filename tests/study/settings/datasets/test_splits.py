"""A data set's split, and the settings that a cell takes from it."""

import itertools

import pytest

from study.report.findings.effects import on_shared_lengths
from study.results.by_cell.cells import Cell
from study.results.by_cell.confounders import same_test
from study.settings import estimates
from study.settings.trials import Trial
from tests.study.settings.datasets.data_sets import (
    ALONE,
    FILES,
    NEW_ROWS,
    ROWS,
    TESTED,
    VALIDATED,
    rows_of,
    splits_of,
    tsv,
    warnings_of,
)


def test_short_inputs_train_or_measure_the_fit_and_the_longer_ones_test(written):
    (split,) = splits_of(written(FILES, ALONE, "data.train_length=4"))
    assert sorted(split.training + split.fit) == sorted(rows_of(range(1, 5)))
    assert len(split.fit) == 11  # a tenth of 120, but for the shortest example of each token
    assert sorted(split.test) == sorted(split.fit + rows_of([5]))


def test_a_longer_T_only_adds_examples(written):
    short, long = splits_of(written(FILES, ALONE, "data.train_length=[3, 4]"))
    assert set(short.training) < set(long.training) and set(short.fit) < set(long.fit)


def test_an_input_that_is_repeated_is_never_on_both_sides(written):
    (split,) = splits_of(written({"set.tsv": tsv(ROWS * 3)}, ALONE, "data.train_length=4"))
    assert split.fit and not set(split.fit) & set(split.training)


def test_what_a_compositional_split_rests_on_is_never_held_out(written):
    new = [(f"new{i}", "a") for i in range(20)]
    stressed = [(" ".join(word), "b") for word in itertools.product("ab", repeat=6)]
    files = {"set.tsv": tsv(ROWS + new + stressed * 10), "test.tsv": tsv([("a " * 7, "a")])}
    (split,) = splits_of(written(files, TESTED, "data.held_out=0.5"))
    assert set(split.training) > {*new, *stressed}


def test_a_smaller_training_set_is_a_part_of_a_larger_one(written):
    small, large = splits_of(
        written(FILES, TESTED, "data.train_size=[20, 100]", "data.held_out=0.1")
    )
    assert (len(set(small.training)), len(set(large.training))) == (20, 100)
    assert set(small.training) < set(large.training) and small.fit == large.fit


def test_with_a_test_file_every_row_trains_and_measures_the_fit(written):
    (split,) = splits_of(written(FILES, TESTED))
    assert sorted(split.training) == sorted(split.fit) == sorted(ROWS)


def test_a_row_that_is_too_long_to_train_is_new_to_the_test(written):
    files = FILES | {"test.tsv": tsv(rows_of([4, 5]))}
    (split,) = splits_of(written(files, TESTED, "data.train_length=4"))
    assert sorted(split.test) == sorted(rows_of([5]))


def test_a_validation_file_measures_the_fit_on_its_new_inputs_up_to_T(written):
    new = [("d b", "d"), ("d d", "d")]
    read = written(FILES | {"dev.tsv": tsv(new + ROWS[:3] + rows_of([7], "a"))}, VALIDATED)
    (split,), settings = splits_of(read), read.cells[0].settings
    assert (sorted(split.training), split.fit) == (sorted(ROWS), new)
    assert sorted(split.test) == sorted(set(NEW_ROWS) - set(new))
    assert (settings["data.validation_left_out"], settings["eval.left_out"]) == (3, 2)
    assert "3 of the 6 validation examples of dev.tsv are left out" in warnings_of(read)
    assert "1 of the 6 validation examples of dev.tsv are left out" in warnings_of(read)


@pytest.mark.parametrize(("text", "lengths"), [(ALONE, (3, 5)), (TESTED, (5, 6))])
def test_the_lengths_follow_from_the_files(written, text, lengths):
    (cell,) = written(FILES | {"set.tsv": tsv(ROWS[3:])}, text).cells
    assert (cell.settings["data.train_length"], cell.settings["eval.length"]) == lengths


def test_samples_that_leave_out_other_examples_are_not_compared_as_one_test(written):
    files = FILES | {"test.tsv": tsv(rows_of(range(1, 7)))}
    read = written(files, TESTED, "data.train_size=10", "data.train_length=[3, 4]")
    short, long = (split.seen_test for split in splits_of(read))
    assert len(short) == len(long) and short != long
    assert not same_test([Cell(cell.settings, 1, []) for cell in read.cells])


def test_a_test_file_is_not_said_to_be_scored_on_unseen_lengths(written):
    for text, said in ((TESTED, False), (ALONE, True)):
        cells = written(FILES, text, "data.train_length=[3, 4]").cells
        assert on_shared_lengths([[Cell(cell.settings, 1, []) for cell in cells]]) == said


def test_a_vocabulary_of_10_000_is_estimated_by_its_logits_and_not_by_its_square(written):
    rows = [(" ".join(f"w{i + k}" for k in range(10 + i % 11)), "x") for i in range(0, 10_000, 10)]
    (cell,) = written({"set.tsv": tsv(rows)}, ALONE, "data.held_out=0").cells
    logits = 4 * 64 * 23 * 10_000 / 1e9  # of one step, in gigabytes
    assert 4 * logits < estimates.gigabytes(cell.settings) < 1


@pytest.mark.parametrize("name", FILES)
def test_editing_a_file_makes_new_trials(written, name):
    edits = (FILES, FILES | {name: FILES[name] + "a\ta a\n"})
    first, second = (Trial(written(files, TESTED).cells[0].settings, 0) for files in edits)
    assert first.training_id != second.training_id
