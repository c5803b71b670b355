"""A small data set, and the studies of it that the tests share."""

import itertools

from study.settings.datasets.caveats import data_set_warnings
from study.settings.datasets.splits import split_of


def tsv(rows):
    return "input\ttarget\n" + "".join(f"{a}\t{b}\n" for a, b in rows)


def rows_of(lengths, letters="abc"):
    """Every word of those lengths. The answer is its first letter, twice if the last is an a."""
    words = (word for n in lengths for word in itertools.product(letters, repeat=n))
    return [(" ".join(word), " ".join([word[0]] * (1 + (word[-1] == "a")))) for word in words]


ROWS, TEST_ROWS = rows_of(range(1, 6)), rows_of([2], "ad") + rows_of([6], "ab")
FILES = {"set.tsv": tsv(ROWS), "test.tsv": tsv(TEST_ROWS)}
ALONE = "data.file: set.tsv\nlearner: {family: gru, capacity: 8, blocks: 1}\ntrain.steps: 25\n"
TESTED = ALONE + "data.test_file: test.tsv\n"
VALIDATED = TESTED + "data.validation_file: dev.tsv\n"
NEW_ROWS = [row for row in TEST_ROWS if row not in ROWS]


def splits_of(read):
    return [split_of(cell.settings, read.context.attachments) for cell in read.cells]


def warnings_of(read):
    return " ".join(data_set_warnings([c.settings for c in read.cells], read.context.attachments))
