import numpy as np
import pytest
import safetensors.torch
import torch

from study.results.by_trial.outcomes import outcome
from study.settings.spec import Spec
from study.settings.trials import Trial
from study.trial import retest, run_stack
from study.trial.phases.optimizers import lr_share
from tests.helpers import MODELS, trial

ADAMW = {"train.optimizer": "adamw"}


def row(finished):
    return outcome(finished.record, finished.record.settings)


def weights(finished, prefix="learner."):
    state = safetensors.torch.load(finished.weights)
    return {name: tensor for name, tensor in state.items() if name.startswith(prefix)}


@pytest.mark.parametrize("optimizer", ["soap", "adamw"])
def test_a_diverging_learner_leaves_its_neighbours_untouched(optimizer):
    def beside(lr):
        common = {"train.optimizer": optimizer, "train.steps": 45}
        return run_stack([trial("ssm", 0, common), trial("ssm", 1, common | {"train.lr": lr})])

    (calm, _), (neighbour, wild) = beside(0.01), beside(1e30)
    assert row(wild)["verdict"] == "diverged"
    assert neighbour.weights == calm.weights


def test_a_trial_repeats_exactly_and_uses_no_global_generator():
    torch.manual_seed(1)
    (first,) = run_stack([trial("transformer")])
    state = torch.manual_seed(2).get_state()
    (second,) = run_stack([trial("transformer")])
    assert first.weights == second.weights
    assert row(first)["extrapolation_mse"] == row(second)["extrapolation_mse"]
    assert torch.equal(torch.get_rng_state(), state)


def test_a_realizable_learner_generalizes_and_an_undersized_one_underfits():
    common = {
        "train.steps": 600,
        "train.batch_size": 64,
        "train.lr": 0.02,
        "teacher.hidden_layers": 0,
    }
    (able,) = run_stack([trial("ssm", 0, common)])
    (small,) = run_stack([trial("ssm", 0, common | {"learner.state_dim": 1, "train.steps": 200})])
    assert (row(able)["verdict"], row(able)["horizon"]) == ("generalizes", 12)
    assert row(able)["r2_transfer"] > 0.999 > row(able)["r2_untrained"]
    assert row(small)["verdict"] == "underfit"
    assert 0.1 < row(small)["fit_nmse"] < 1


def test_a_tiny_training_set_is_overfit():
    changes = {"data.train_size": 2, "learner.capacity": 12, "train.steps": 300}
    assert row(run_stack([trial("rnn", 0, changes)])[0])["verdict"] == "overfit"


def test_the_test_distribution_never_touches_training():
    common = {"data.split": "composition", "train.keep_best": True, "train.steps": 60}
    tests = [
        {"eval.length": 4},
        {"eval.length": 30, "eval.region": "corners", "eval.sequences": 16},
    ]
    first, second = (run_stack([trial("ssm", 0, common | test)])[0] for test in tests)
    assert first.weights == second.weights
    assert first.record.validation_nmse == second.record.validation_nmse


def test_neighbouring_cells_are_tested_on_the_same_sequences():
    changes = [{}, {"data.train_length": 2, "learner.family": "deepset"}]
    first, second = (run_stack([trial("ssm", 0, c)])[0].record.measurements for c in changes)
    np.testing.assert_array_equal(first.test["baseline"], second.test["baseline"])
    np.testing.assert_array_equal(first.fit["error"], first.test["error"][:4])


def test_keep_best_ends_on_a_better_checkpoint_than_an_unstable_run():
    common = ADAMW | {"train.lr": 1, "train.schedule": "constant", "train.steps": 200}
    last, best = (
        np.array(
            [
                f.record.validation_nmse
                for f in run_stack([trial("rnn", s, common | keep) for s in range(3)])
            ]
        )
        for keep in ({}, {"train.keep_best": True})
    )
    assert (best <= last).all()
    assert (best < last).any()


@pytest.mark.parametrize("steps", [5, 100])
def test_a_learner_in_a_finite_class_ends_on_its_grid(steps):
    changes = {"teacher.weight_step": 0.5, "teacher.weight_limit": 1, "train.steps": steps}
    for finished in run_stack([trial("rnn", seed, changes) for seed in range(2)]):
        values = torch.cat([w.flatten() for w in weights(finished).values()])
        assert {0} < set(values.tolist()) <= {-1, -0.5, 0, 0.5, 1}


@pytest.mark.parametrize("state_dim", [4, 6], ids=["direct", "probe"])
def test_supervising_the_hidden_state_recovers_it(state_dim):
    # A readout of width 1 shows the labels only one direction of the teacher's four-unit state.
    common = {"teacher.width": 1, "learner.state_dim": state_dim, "train.steps": 800}
    common["train.lr"] = 0.05
    plain, guided = (
        run_stack([trial("rnn", 0, common | {"train.hidden_weight": w})])[0] for w in (0, 10)
    )
    assert row(guided)["r2"] > max(0.99, row(plain)["r2"])
    assert guided.record.parameters == plain.record.parameters


@pytest.mark.parametrize("family", MODELS)
def test_a_stored_learner_gives_its_stored_numbers_and_a_longer_test_extends_them(family):
    trials = [trial(family, seed, {"teacher.gap": 0.1, "data.vocabulary": 9}) for seed in range(2)]
    stored = run_stack(trials)[1]
    again = retest(trials[1], stored)
    longer = retest(Trial(trials[1].settings | {"eval.length": 300}, 1), stored)
    for name, curve in stored.record.measurements.test.items():
        np.testing.assert_allclose(again.test[name], curve, rtol=1e-6)
        np.testing.assert_allclose(longer.test[name][:12], curve, rtol=1e-4)
    assert again.scores == pytest.approx(stored.record.measurements.scores, rel=1e-5)


def test_the_schedule_warms_up_holds_and_decays():
    settings = {"train.warmup": 50, "train.steps": 2000, "train.schedule": "linear"}
    train = Spec.of(trial(changes=settings)).train
    shares = [lr_share(train, step) for step in (0, 24, 49, 1000, 1500, 1999)]
    assert shares == pytest.approx([0.02, 0.5, 1, 1, 0.5, 0.001])
