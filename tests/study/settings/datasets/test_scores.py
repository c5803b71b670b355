"""The scores, verdicts and reports of learners that train on a data set."""

import pytest
import torch

import study
from data.tokens.vocabulary import END, FIRST_SYMBOL, SEPARATOR, START
from study import StudyError
from study.outputs.update import write_report, write_tables
from study.results.by_trial.tables import trial_row
from study.settings.trials import Trial
from study.store.formats import Finished
from study.trial import CPU, run_stack
from study.trial.stored_learner import load_trained
from tests.helpers import analysed, checked_trials, counted_record, row_of, stored_study
from tests.study.settings.datasets.data_sets import (
    ALONE,
    FILES,
    NEW_ROWS,
    ROWS,
    TESTED,
    rows_of,
    splits_of,
    tsv,
)


def greedy_accuracy(results, made, rows):
    """Decodes one example at a time, from the stored weights and the learner's own tokens."""
    weights = results.folder.weights_path(made.id).read_bytes()
    learner = load_trained(made, Finished(results.records[made.id], weights), CPU).learner.eval()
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
        return stored_study(tmp_path / "results", read, [made]), made, splits_of(read)[0]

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


def test_evaluate_does_not_score_the_training_examples_as_a_test(trained):
    results, _, _ = trained(ALONE, "data.train_length=3", "data.held_out=0")
    with pytest.raises(StudyError, match="every input of up to 3 tokens trains"):
        study.evaluate(results.path, length=3)


def test_the_empty_input_trains_and_is_tested_at_length_0(written, tmp_path):
    read = written({"set.tsv": tsv([("", "c c"), *ROWS])}, ALONE, "data.held_out=0")
    assert splits_of(read)[0].training[0] == ("", "c c")
    files = FILES | {"test.tsv": tsv([("", "a"), *NEW_ROWS])}
    read = written(files, TESTED)
    (made,) = checked_trials(read)
    results = stored_study(tmp_path / "results", read, [made])
    assert results.curves[["length", "examples"]].values.tolist() == [[0, 1], [2, 3], [6, 64]]
    assert results.curves.accuracy[0] == greedy_accuracy(results, made, [("", "a")])
    assert study.load(results.path).sequences(made.id).tokens[0, :2].tolist() == [START, SEPARATOR]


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
