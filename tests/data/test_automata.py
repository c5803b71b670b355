import numpy as np
import pytest
import torch

from data import Batch, Streams
from data.meters import Accuracy
from study.results.by_trial.outcomes import outcome
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack
from study.trial.build import build_task


def trial(name, **more):
    return Trial(
        read_study({"data.task": name, "learner.family": "rnn"} | more).cells[0].settings, 0
    )


def left_to_right(tokens):
    value = 0
    for token in tokens:
        sign, digit = "+-*"[token[:3].argmax()], int(token[3:].argmax())
        value = {"+": value + digit, "-": value - digit, "*": value * digit}[sign]
    return value % 5


DEFINITIONS = {
    "parity": lambda tokens: tokens[:, 1].sum() % 2,
    "even_pairs": lambda tokens: np.count_nonzero(np.diff(tokens[:, 1])) % 2 == 0,
    "cycle_navigation": lambda tokens: (tokens[:, 2].sum() - tokens[:, 0].sum()) % 5,
    "modular_arithmetic": left_to_right,
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_each_label_is_the_definition_applied_to_its_prefix(name):
    batch = build_task(Spec.of(trial(name))).sample(Streams([0, 1], "test"), 12, 20)
    assert batch.tokens.mean((0, 2, 3)).min() > 0.1  # every symbol occurs
    for member, t, sequence in np.ndindex(2, 12, 20):
        prefix = batch.tokens[member, :, : t + 1, sequence].T.numpy()
        assert batch.labels[member, 0, t, sequence] == DEFINITIONS[name](prefix)


def test_chance_is_the_commonest_labels_share_and_nan_is_no_answer():
    labels, meter = torch.tensor([0, 0, 0, 1, 2]).view(1, 1, 1, 5), Accuracy()
    y = torch.eye(3)[[0, 0, 1, 1, 2]].T.reshape(1, 3, 1, 5)
    y[0, :, 0, 0] = torch.nan
    for part in (slice(2), slice(2, 5)):
        meter.add(y[..., part], Batch(None, labels[..., part]))
    curves = {name: curve.item() for name, curve in meter.curves().items()}
    assert curves.pop("sequences") == 5
    assert curves == pytest.approx({"accuracy": 0.6, "chance": 0.6, "error": 0.4, "baseline": 0.4})


def test_an_rnn_fits_parity_and_is_scored_by_accuracy():
    sizes = {"data.train_length": 4, "eval.length": 30, "eval.sequences": 64}
    made = trial("parity", **sizes, **{"train.steps": 300, "train.batch_size": 32})
    record = run_stack([made])[0].record
    row, chance = outcome(record, made.settings), record.measurements.test["chance"][-1]
    assert (row["fit_accuracy"], row["fit_nmse"]) == (1, 0)
    assert row["extrapolation_nmse"] == (1 - row["extrapolation_accuracy"]) / (1 - chance)
    assert "fit_mse" not in row
