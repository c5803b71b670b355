"""The search for a failing exact fit: what it finds, what it may see, and how it goes on."""

import numpy as np
import pytest
import torch

from study.results.by_trial.tables import trial_row
from study.store.formats import Finished, Record, WorstFit
from study.trial import Observer, run_stack
from study.trial.tensors import from_bytes
from study.trial.worst_fit.directions import count_directions
from study.trial.worst_fit.exact_fit import ExactFit
from study.trial.worst_fit.search import Search
from tests.helpers import with_search
from tests.models import oracles
from tests.study.trial.worst_fit.padded import as_finished, padded_teacher

# It reads the token `lag` places back, which no sequence of up to that length has.
LAGGED = """
from torch import nn

class Net(nn.Module):
    def __init__(self, input_dim, output_dim, lag=6):
        super().__init__()
        self.now, self.lag = nn.Linear(input_dim, output_dim), lag
        self.back = nn.Linear(input_dim, output_dim, bias=False)
        nn.init.zeros_(self.back.weight)

    def forward(self, x):
        earlier = nn.functional.pad(x, (0, 0, self.lag, 0))[:, : x.shape[1]]
        return self.now(x) + self.back(earlier)

def doubled(x):
    return 2 * x
"""


def searched(*args, **kwargs):
    made, state = padded_teacher(*args, **kwargs)
    return with_search(made, as_finished(made, state))


def stored_row(finished):
    record = finished.record
    return trial_row("map", record.settings, record.seed, record)


def numpy_errors(finished, count):
    """The stored counterexample's normalized error by position, on new sequences, without torch."""
    record = Record.parse(finished.record.dump(), "a record")
    stored = {name: x.numpy() for name, x in from_bytes(finished.weights).items()}
    x = np.random.default_rng(0).random(
        (count, record.settings["eval.length"], record.settings["data.dim"])
    )

    def outputs(weights, prefix, model):
        own = {k.removeprefix(prefix): w[0] for k, w in weights.items() if k.startswith(prefix)}
        settings = {k.removeprefix(model): v for k, v in record.settings.items() if model in k}
        return np.array([oracles.model(own, sequence, settings)[0] for sequence in x])

    labels = outputs(stored, "task.f.", "teacher.")
    other = outputs(stored | record.worst_fit.best.weights, "learner.", "learner.")
    return np.square(other - labels).mean((0, 2)) / labels.var(0).mean(1)


@pytest.mark.parametrize(("family", "spare", "T"), [("ssm", 1, 2), ("ssm", 2, 3), ("rnn", 1, 2)])
def test_a_counterexample_fits_and_then_fails_in_a_numpy_loop(family, spare, T):
    finished = searched(family, spare=spare, T=T)
    assert stored_row(finished)["counterexample"] == "found"
    errors = numpy_errors(finished, count=200)
    assert errors[:T].max() < 1e-16 and errors[T:].max() > 0.1
    assert stored_row(finished)["worst_nmse"] == pytest.approx(errors[-1], rel=0.3)


def test_an_ssm_has_no_counterexample_once_T_exceeds_its_spare_units_by_two():
    found = stored_row(searched("ssm", spare=1, T=3))
    assert found["counterexample"] in ("near", "none")
    assert found["worst_nmse"] == found["extrapolation_nmse"]


@pytest.mark.parametrize("family", ["deepset", "transformer", "ssm", "rnn"])
def test_at_the_teachers_size_there_is_none(family):
    assert stored_row(searched(family))["counterexample"] == "none"


def test_under_a_loose_tolerance_the_disagreement_is_widened_until_it_fails():
    finished = searched("rnn", spare=1, changes={"eval.tolerance": 0.6})
    assert stored_row(finished)["counterexample"] == "found"


def test_the_search_changes_nothing_else_in_the_record_or_the_weights():
    made, state = padded_teacher("ssm", spare=1)
    before = as_finished(made, state)
    after = with_search(made, before)
    assert after.weights == before.weights
    assert after.record.model_dump_json(exclude={"worst_fit"}) == before.record.model_dump_json()


def test_the_search_never_has_the_teacher_label_more_than_T_tokens():
    _, state = padded_teacher("ssm", spare=1)
    lengths = set()
    state.task.f.register_forward_pre_hook(lambda _, given: lengths.add(given[0].shape[2]))
    fit = ExactFit(state)
    search = Search(fit, WorstFit(directions=count_directions(fit, longest=12)))
    list(search.tries())
    search.conclude(tolerance=0.01)
    assert search.log.best and lengths == {2}


def test_a_search_that_goes_on_from_a_saved_try_ends_as_an_unbroken_one():
    saved = []

    class Keeper(Observer):
        checkpoint_seconds, searched = 0, staticmethod(saved.append)

    made, state = padded_teacher("ssm", spare=1, T=3)
    whole = with_search(made, as_finished(made, state), Keeper()).record.worst_fit
    partial = Finished(Record.parse(saved[1].record.dump(), "a record"), saved[1].weights)
    assert stored_row(partial)["searched"] is False
    resumed = with_search(made, partial).record.worst_fit
    assert len(whole.tries) > 2
    assert resumed.model_dump_json(exclude={"seconds"}) == whole.model_dump_json(
        exclude={"seconds"}
    )


def test_a_learner_that_fails_itself_has_its_directions_counted_and_no_tries():
    made, state = padded_teacher("rnn", T=1)
    state.learner.mixers[0].Lambda.weight.data.neg_()
    found = stored_row(with_search(made, as_finished(made, state)))
    assert (found["verdict"], found["free_directions"]) == ("fits_only", 9)
    assert "counterexample" not in found and found["worst_nmse"] == found["extrapolation_nmse"]


def test_a_users_model_is_caught_where_its_unused_weights_first_act(own):
    study = "data.task: models.py:doubled\nlearner.family: models.py:Net\ntrain.recipe: exact"
    (made,) = own({"models.py": LAGGED}, study, "data.dim=2")
    finished = with_search(made, run_stack([made])[0])
    assert (stored_row(finished)["counterexample"], stored_row(finished)["free_directions"]) == (
        "found",
        4,
    )
    errors = finished.record.other_test.test["error"]
    assert errors[:6].max() < 1e-20 < 1e-3 < errors[6]


def test_with_chain_of_thought_a_counterexample_also_gives_the_teachers_state():
    made, state = padded_teacher("ssm", spare=1, changes={"train.hidden_weight": 1.0})
    finished = with_search(made, as_finished(made, state))
    assert stored_row(finished)["counterexample"] == "found"
    weights = {
        name: torch.tensor(x[0]) for name, x in finished.record.worst_fit.best.weights.items()
    }
    read = weights["probe.weight"] @ weights["learner.mixers.0.B.weight"]
    assert torch.allclose(read, state.task.f.mixers[0].B.weight[0], atol=1e-9)


def test_one_saturated_spare_unit_lets_a_deep_set_fit_exactly_and_fail_at_any_T():
    """docs/exact.md gives this as a fit that the search misses. The spare state counts tokens."""
    made, state = padded_teacher("deepset", spare=1, T=7)
    (first, last), steep = state.learner.rho[0].layers, 50
    state.learner.mixers[0].phi.layers[-1].bias.data[0, -1] = 1
    first.weight.data[0, -1, -1], first.bias.data[0, -1] = steep, -steep * 7.5
    last.weight.data[0, :, -1] = 0.5
    last.bias.data += 0.5
    assert stored_row(as_finished(made, state))["cause"] == "identification"
