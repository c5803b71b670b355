"""Near the tolerance, a test draws examples until its verdict is sure."""

import numpy as np
import pytest
import torch
from scipy.stats import binom

from data import Task
from data.tokens.task import Answering
from data.tokens.vocabulary import END
from models import Output
from study.results.by_trial.outcomes import outcome
from study.scores import sampling
from study.scores.sampling import Counts, undecided
from study.trial import StoredTrial, run_stack
from tests.helpers import counted_record, made_up_record, on_tokens, trial

T, LENGTHS, FIRST, TOLERANCE = 20, range(2, 62, 3), 512, 0.01
MADE = trial(*on_tokens(changes={"data.train_length": T, "eval.length": LENGTHS[-1]}))
RUNS = 200


def simulated(errors, chance, rng):
    """The row and the examples of a learner with these normalized errors, by length."""
    rates = {n: errors(n) * (1 - chance) for n in LENGTHS}
    test = {n: (rng.binomial(FIRST, rates[n]), FIRST) for n in LENGTHS}
    fit = {n: test[n] for n in LENGTHS if n <= T}
    while due := undecided(
        (record := counted_record(MADE, fit, test, chance)).measurements, T, [TOLERANCE]
    ):
        for counts, lengths in ((fit, list(fit) * due.fit), (test, due.points)):
            for n in lengths:
                counts[n] = counts[n][0] + rng.binomial(counts[n][1], rates[n]), 2 * counts[n][1]
    return outcome(record, MADE.settings), {n for _, n in (*fit.values(), *test.values())}


def share_that_passes(errors, chance):
    rng = np.random.default_rng(0)
    rows = [simulated(errors, chance, rng)[0] for _ in range(RUNS)]
    assert all(row["decided"] for row in rows)
    return np.mean([row["verdict"] == "generalizes" for row in rows])


@pytest.mark.parametrize("chance", [0, 0.5])
def test_twice_the_tolerance_at_the_last_length_alone_seldom_passes(chance):
    assert share_that_passes(lambda n: 2 * TOLERANCE * (n == LENGTHS[-1]), chance) <= 0.05


@pytest.mark.parametrize("chance", [0, 0.5])
def test_half_the_tolerance_at_every_length_seldom_fails(chance):
    assert share_that_passes(lambda n: TOLERANCE / 2, chance) >= 0.95


@pytest.mark.parametrize("chance", [0, 0.5])
@pytest.mark.parametrize(
    ("errors", "verdict"),
    [
        (lambda n: 0, "generalizes"),
        (lambda n: 0.2 * (n > 2 * T), "fits_only"),
        (lambda n: 1, "underfit"),
    ],
)
def test_a_clear_case_takes_no_further_examples(errors, verdict, chance):
    row, sizes = simulated(errors, chance, np.random.default_rng(0))
    assert (row["verdict"], sizes) == (verdict, {FIRST})


def test_an_error_right_at_the_tolerance_takes_a_bounded_number():
    _, sizes = simulated(lambda n: TOLERANCE, 0, np.random.default_rng(0))
    assert max(sizes) == 8192


@pytest.mark.parametrize("examples", [2, 100, 5000])
def test_the_bounds_are_the_binomial_distributions(examples):
    wrong = np.arange(examples + 1.0)
    counts = Counts(wrong, np.full_like(wrong, examples), np.full_like(wrong, 0.01))
    above = binom.sf(wrong - 1, examples, 0.01) <= sampling.ABOVE
    np.testing.assert_array_equal(counts.surely_above(), above)
    np.testing.assert_array_equal(
        counts.surely_within(0.05), binom.cdf(wrong, examples, 0.01) <= 0.05
    )


@pytest.fixture
def erring(monkeypatch):
    """Replaces a learner's outputs by the labels, but for a share of the sequences."""

    def erring(rate_at):
        draws = torch.Generator().manual_seed(0)

        def predict(task, learner, batch, free_running):
            wrong = torch.rand(batch.labels.shape[3], generator=draws) < rate_at(batch)
            given = (batch.labels + wrong) % task.output_dim
            return Output((given == torch.arange(task.output_dim).view(-1, 1, 1)).float())

        for kind in (Task, Answering):
            monkeypatch.setattr(kind, "predict", predict)

    return erring


def test_a_trial_draws_more_only_at_the_length_that_needs_it(erring):
    erring(lambda batch: 0.014 * (batch.labels.shape[2] > 2 * 5 + 3))
    sizes = {"data.train_length": 4, "eval.length": 6, "eval.sequences": 512, "train.steps": 1}
    made = trial(*on_tokens(changes=sizes))
    (finished,) = run_stack([made])
    row, test = outcome(finished.record, made.settings), finished.record.measurements.test
    assert (row["verdict"], row["horizon"], row["decided"]) == ("fits_only", 5, True)
    assert set(test["examples"][:-1]) == {512} and test["examples"][-1] > 512
    assert row["unseen_accuracy"] == pytest.approx(test["accuracy"][-2:].mean())
    labels = StoredTrial(made, finished).sequences(6).labels
    assert (labels == END).sum() == len(labels) == test["examples"][-1]


@pytest.mark.parametrize(("error", "verdict"), [(0.007, "generalizes"), (0.013, "underfit")])
def test_an_automaton_draws_more_sequences(erring, error, verdict):
    erring(lambda batch: error / 2)
    changes = {"data.task": "parity", "learner.family": "rnn", "data.dim": ..., "train.steps": 1}
    made = trial(None, 0, changes | {"eval.sequences": 1024})
    record = run_stack([made])[0].record
    row = outcome(record, made.settings)
    assert (row["verdict"], row["decided"]) == (verdict, True)
    assert record.measurements.fit["sequences"][0] > 1024


def test_a_squared_error_is_not_counted():
    assert "decided" not in outcome(made_up_record(trial()), trial().settings)


def one_answer_each(wrong, overall_chance):
    test = {n: (512 * wrong(n), 512) for n in LENGTHS}
    record = counted_record(MADE, {n: x for n, x in test.items() if n <= T}, test, chance=1.0)
    record.measurements.overall_chance = overall_chance
    return outcome(record, MADE.settings)


@pytest.mark.parametrize("parity", [0, 1])
def test_a_fixed_answer_shows_its_mistakes_where_each_length_has_one_answer(parity):
    row = one_answer_each(lambda n: n % 2 == parity, 0.5)
    assert row["verdict"] == "underfit"
    assert row["extrapolation_nmse"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("chance", "verdict"), [(0.5, "generalizes"), (1, "uninformative")])
def test_no_mistake_counts_only_if_the_answer_changes_with_the_length(chance, verdict):
    assert one_answer_each(lambda n: 0, chance)["verdict"] == verdict


def test_a_lucky_guess_at_a_rare_last_length_shows_no_error_of_zero():
    test = dict.fromkeys(LENGTHS[:-1], (25, 50)) | {LENGTHS[-1]: (0, 1)}
    row = outcome(counted_record(MADE, {T: (25, 50)}, test, chance=0.5), MADE.settings)
    assert row["extrapolation_nmse"] == pytest.approx(25 / 51 / 0.5)
