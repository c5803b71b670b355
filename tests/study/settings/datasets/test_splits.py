"""The split of a data set into the examples that train, measure the fit and test."""

import itertools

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
