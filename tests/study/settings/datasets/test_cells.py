"""The settings, ids and estimates that follow from a data set."""

import pytest

from study.report.findings.effects import on_shared_lengths
from study.results.by_cell.cells import Cell
from study.results.by_cell.confounders import same_test
from study.settings import estimates
from study.settings.trials import Trial
from tests.study.settings.datasets.data_sets import (
    ALONE,
    FILES,
    ROWS,
    TESTED,
    rows_of,
    splits_of,
    tsv,
)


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
