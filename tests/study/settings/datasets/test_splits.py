"""Studies of a file of examples: the split, the scores, the warnings and the refusals."""

import itertools

import pytest
import torch

import study
from data.tokens.vocabulary import END, FIRST_SYMBOL, SEPARATOR, START
from study import StudyError
from study.outputs.update import write_report, write_tables
from study.report.findings.effects import on_shared_lengths
from study.results.by_cell.cells import Cell
from study.results.by_cell.confounders import same_test
from study.results.by_trial.tables import trial_row
from study.settings import estimates
from study.settings.datasets.caveats import warnings_on
from study.settings.datasets.cells import split_of
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.formats import Finished
from study.support.imports import ROOT
from study.trial import CPU, run_stack
from study.trial.retesting import holding
from tests.helpers import analysed, checked_trials, counted_record, row_of, stored_study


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
NEW_ROWS = [row for row in TEST_ROWS if row not in ROWS]


def parts(read):
    return [split_of(cell.settings, read.context.attachments) for cell in read.cells]


def warnings(read):
    return " ".join(warnings_on([c.settings for c in read.cells], read.context.attachments))


def test_short_inputs_train_or_measure_the_fit_and_the_longer_ones_test(written):
    (split,) = parts(written(FILES, ALONE, "data.train_length=4"))
    assert sorted(split.training + split.fit) == sorted(rows_of(range(1, 5)))
    assert len(split.fit) == 11  # a tenth of 120, but for the shortest example of each token
    assert sorted(split.test) == sorted(split.fit + rows_of([5]))


def test_a_longer_T_only_adds_examples(written):
    short, long = parts(written(FILES, ALONE, "data.train_length=[3, 4]"))
    assert set(short.training) < set(long.training) and set(short.fit) < set(long.fit)


def test_an_input_that_is_repeated_is_never_on_both_sides(written):
    (split,) = parts(written({"set.tsv": tsv(ROWS * 3)}, ALONE, "data.train_length=4"))
    assert split.fit and not set(split.fit) & set(split.training)


def test_what_a_compositional_split_rests_on_is_never_held_out(written):
    new = [(f"new{i}", "a") for i in range(20)]
    stressed = [(" ".join(word), "b") for word in itertools.product("ab", repeat=6)]
    files = {"set.tsv": tsv(ROWS + new + stressed * 10), "test.tsv": tsv([("a " * 7, "a")])}
    (split,) = parts(written(files, TESTED, "data.held_out=0.5"))
    assert set(split.training) > {*new, *stressed}


def test_a_smaller_training_set_is_a_part_of_a_larger_one(written):
    small, large = parts(written(FILES, TESTED, "data.train_size=[20, 100]", "data.held_out=0.1"))
    assert (len(set(small.training)), len(set(large.training))) == (20, 100)
    assert set(small.training) < set(large.training) and small.fit == large.fit


@pytest.mark.parametrize(("text", "lengths"), [(ALONE, (3, 5)), (TESTED, (5, 6))])
def test_the_lengths_follow_from_the_files(written, text, lengths):
    (cell,) = written(FILES | {"set.tsv": tsv(ROWS[3:])}, text).cells
    assert (cell.settings["data.train_length"], cell.settings["eval.length"]) == lengths


def greedy_accuracy(results, made, rows):
    """Decodes one example at a time, from the stored weights and the learner's own tokens."""
    weights = results.folder.weights_path(made.id).read_bytes()
    learner = holding(made, Finished(results.records[made.id], weights), CPU).learner.eval()
    token = {word: FIRST_SYMBOL + i for i, word in enumerate("abcd")}

    def right(given, wanted):
        text = [START, *map(token.get, given.split()), SEPARATOR]
        expected = [*text, *map(token.get, wanted.split()), END]
        while len(text) < len(expected):
            text.append(int(learner(torch.tensor(text).view(1, 1, -1, 1)).y[0, :, -1].argmax()))
        return text == expected

    return sum(right(*row) for row in rows) / len(rows)


@pytest.fixture
def trained(written, tmp_path):
    def trained(text, *overrides):
        read = written(FILES, text, "train.lr=0.05", *overrides)
        (made,) = checked_trials(read)
        return stored_study(tmp_path / "results", read, [made]), made, parts(read)[0]

    return trained


def test_with_a_test_file_the_accuracy_is_that_of_decoding_its_new_examples(trained):
    results, made, split = trained(TESTED, "data.held_out=0.1")
    (row,) = results.rows
    assert 0 < row["unseen_accuracy"] < 1
    assert row["unseen_accuracy"] == pytest.approx(greedy_accuracy(results, made, NEW_ROWS))
    assert results.table["eval.left_out"].tolist() == [1]
    assert row["extrapolation_accuracy"] == row["unseen_accuracy"]
    assert row["fit_accuracy"] == pytest.approx(greedy_accuracy(results, made, split.fit))
    assert row["horizon"] is None


def test_without_one_the_accuracy_is_that_of_decoding_the_longer_examples(trained):
    results, made, _ = trained(ALONE, "data.train_length=3")
    (row,), longer = results.rows, rows_of([4, 5])
    assert 0 < row["unseen_accuracy"] < 1
    assert row["unseen_accuracy"] == pytest.approx(greedy_accuracy(results, made, longer))
    assert results.curves.examples.tolist()[-2:] == [3**4, 3**5]


def test_stored_results_keep_their_examples_and_get_a_report(trained, tmp_path):
    results, _, _ = trained(TESTED)
    (tmp_path / "test.tsv").unlink()
    again = study.evaluate(results.path, quiet=True)
    assert again.unseen_accuracy[0] == results.table.unseen_accuracy[0]
    write_tables(results)
    write_report(analysed(results), results.path)
    page = (results.path / "report.html").read_text()
    assert "error on the test file within 0.01" in page and "no training example has" in page
    assert "The test leaves out 1 example whose" in page
    assert "The fit is measured on the training examples." in page
    for flag in ("length", "sequences"):
        with pytest.raises(StudyError, match=f"evaluate: --{flag}: .* (all of|whole)"):
            study.evaluate(results.path, **{flag: 20})


def test_a_learner_that_only_memorizes_is_overfit(written):
    changes = ("data.train_size=3", "train.steps=60", "train.lr=0.05", "data.held_out=0.1")
    row = row_of(*checked_trials(written(FILES, TESTED, *changes)))
    assert (row["train_nmse"], row["verdict"], row["cause"]) == (0, "overfit", "estimation")


def test_a_fit_to_the_training_examples_alone_gives_no_cause(written):
    (cell,) = written(FILES, TESTED).cells
    record = counted_record(Trial(cell.settings, 0), {5: (0, 2000)}, {6: (900, 1000)})
    record.measurements.pooled = True

    def judged(held_out):
        row = trial_row("map", cell.settings | {"data.held_out": held_out}, 0, record)
        return row["verdict"], row["cause"]

    assert judged(0.1) == ("fits_only", "identification")
    assert judged(0.0) == ("fits_only", "unsettled")


def test_mistakes_on_the_training_examples_are_not_called_overfitting(written):
    (cell,) = written(FILES, TESTED).cells
    made = Trial(cell.settings, 0)
    record = counted_record(made, {5: (30, 2000)}, {6: (900, 1000)}, train_nmse=0.009)
    assert trial_row("map", cell.settings, 0, record)["verdict"] == "underfit"


def test_with_a_test_file_every_row_trains_and_measures_the_fit(written):
    (split,) = parts(written(FILES, TESTED))
    assert sorted(split.training) == sorted(split.fit) == sorted(ROWS)


@pytest.mark.parametrize("held_out", [0, 0.5])
def test_a_test_with_nothing_new_is_refused(written, held_out):
    with pytest.raises(StudyError, match=r"data\.test_file: no test example is new"):
        written(FILES | {"test.tsv": tsv(ROWS[::3])}, TESTED, f"data.held_out={held_out}")


def test_samples_that_leave_out_other_examples_are_not_compared_as_one_test(written):
    files = FILES | {"test.tsv": tsv(rows_of(range(1, 7)))}
    read = written(files, TESTED, "data.train_size=10", "data.train_length=[3, 4]")
    short, long = (split.seen_test for split in parts(read))
    assert len(short) == len(long) and short != long
    assert not same_test([Cell(cell.settings, 1, []) for cell in read.cells])


def test_a_test_file_is_not_said_to_be_scored_on_unseen_lengths(written):
    for text, said in ((TESTED, False), (ALONE, True)):
        cells = written(FILES, text, "data.train_length=[3, 4]").cells
        assert on_shared_lengths([[Cell(cell.settings, 1, []) for cell in cells]]) == said


def test_evaluate_does_not_score_the_training_examples_as_a_test(trained):
    results, _, _ = trained(ALONE, "data.train_length=3", "data.held_out=0")
    with pytest.raises(StudyError, match="every input of up to 3 tokens trains"):
        study.evaluate(results.path, length=3)


def test_a_row_that_is_too_long_to_train_is_new_to_the_test(written):
    files = FILES | {"test.tsv": tsv(rows_of([4, 5]))}
    (split,) = parts(written(files, TESTED, "data.train_length=4"))
    assert sorted(split.test) == sorted(rows_of([5]))


VALIDATED = TESTED + "data.validation_file: dev.tsv\n"


def test_a_validation_file_measures_the_fit_on_its_new_inputs_up_to_T(written):
    new = [("d b", "d"), ("d d", "d")]
    read = written(FILES | {"dev.tsv": tsv(new + ROWS[:3] + rows_of([7], "a"))}, VALIDATED)
    (split,), settings = parts(read), read.cells[0].settings
    assert (sorted(split.training), split.fit) == (sorted(ROWS), new)
    assert sorted(split.test) == sorted(set(NEW_ROWS) - set(new))
    assert (settings["data.validation_left_out"], settings["eval.left_out"]) == (3, 2)
    assert "3 of the 6 validation examples of dev.tsv are left out" in warnings(read)
    assert "1 of the 6 validation examples of dev.tsv are left out" in warnings(read)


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


def test_the_empty_input_trains_and_is_tested_at_length_0(written, tmp_path):
    read = written({"set.tsv": tsv([("", "c c"), *ROWS])}, ALONE, "data.held_out=0")
    assert parts(read)[0].training[0] == ("", "c c")
    files = FILES | {"test.tsv": tsv([("", "a"), *NEW_ROWS])}
    read = written(files, TESTED)
    (made,) = checked_trials(read)
    results = stored_study(tmp_path / "results", read, [made])
    assert results.curves[["length", "examples"]].values.tolist() == [[0, 1], [2, 3], [6, 64]]
    assert results.curves.accuracy[0] == greedy_accuracy(results, made, [("", "a")])
    assert study.load(results.path).sequences(made.id).tokens[0, :2].tolist() == [START, SEPARATOR]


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


def test_the_warnings_count_what_the_test_shares_with_training_and_what_it_alone_has(written):
    text = warnings(written(FILES, TESTED, "data.held_out=0"))
    assert "1 of the 68 test examples of test.tsv are left out of the test" in text
    assert "tokens that no training example has (1: 'd')" in text
    assert "The fit is measured on the training examples themselves" in text


def test_an_input_with_two_targets_gets_a_warning(written):
    read = written({"set.tsv": tsv([*ROWS, ("a", "c")])}, ALONE)
    assert "more than one target (1, such as 'a')" in warnings(read)


def test_the_example_of_a_data_set_gets_no_warning():
    assert not warnings(read_study(ROOT / "examples" / "own_data.yaml"))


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


@pytest.mark.parametrize("text", [ALONE, TESTED])
def test_always_giving_the_commonest_answer_scores_as_a_blind_guess(written, text):
    rows = [(given, "a" if i % 211 else "b") for i, (given, _) in enumerate(rows_of(range(1, 8)))]
    rows += [(" ".join("a" * n), "a") for n in range(8, 30)]  # lengths with one example each
    files = {"set.tsv": tsv(rows), "test.tsv": tsv(rows[::-3])}
    changes = ("train.lr=0.05", "data.held_out=0.5", "data.train_length=6")
    ((record, _),) = run_stack(checked_trials(written(files, text, *changes)))
    row, test = trial_row("map", record.settings, 0, record), record.measurements.test
    assert row["unseen_accuracy"] > 0.99
    assert (row["verdict"], row["fit_nmse"]) == ("underfit", pytest.approx(1))
    assert row["unseen_accuracy"] == pytest.approx(test["chance"][-1])


def test_a_model_that_looks_ahead_only_in_long_examples_is_refused(written):
    model = "import torch\nclass M(torch.nn.Embedding):\n def forward(self, x):\n"
    model += "  return super().forward(torch.cat([x[:, :12], x[:, 12:].flip(1)], 1))"
    files = {"set.tsv": tsv([*ROWS, *((a, a) for a, _ in rows_of([9], "ab"))]), "m.py": model}
    with pytest.raises(StudyError, match="it looks ahead"):
        checked_trials(
            written(files, "data.file: set.tsv\nlearner.family: m.py:M\ndata.train_length: 4")
        )


def test_targets_that_are_spelt_otherwise_in_the_test_get_a_warning(written):
    files = {"set.tsv": tsv((a, f"{b[0]}.0") for a, b in ROWS), "test.tsv": tsv([("a " * 9, "c")])}
    assert "tokens that no training target has (1: 'c')" in warnings(written(files, TESTED))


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
