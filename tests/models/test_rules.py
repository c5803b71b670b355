import numpy as np
import pytest
import torch

from data import Streams
from study.results.by_trial.outcomes import outcome
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack
from study.trial.build import build_learner, build_task

SMALL = {
    "data": {"task": "arithmetic", "train_length": 4},
    "learner": {"family": "rules", "slot_dim": 8, "rule_dim": 8, "width": 16},
    "eval": {"length": 6, "sequences": 64},
    "train": {"recipe": "quick", "batch_size": 32},
}


def trial(seed=0, **changes):
    return Trial(read_study(SMALL, changes).cells[0].settings, seed)


def mlp(w, name, a):
    a = w[f"{name}.layers.0.weight"] @ a + w[f"{name}.layers.0.bias"]
    return w[f"{name}.layers.1.weight"] @ (a / (1 + np.exp(-a))) + w[f"{name}.layers.1.bias"]


def one_step(w, token, exclusive):
    """From the paper's description: the output, and the rule that gave it."""
    slots = [mlp(w, "encode_operand", np.array([token[i], i])) for i in range(2)]
    keys = [
        w["key.weight"] @ s + w["key.bias"] for s in (*slots, mlp(w, "encode_operation", token[2:]))
    ]
    rule = (np.array(keys) @ w["query.weight"] @ w["embeddings"]).max(0).argmax()
    keys = np.array([w["operand_key.weight"] @ s + w["operand_key.bias"] for s in slots])
    queries = (w["operand_query.weight"] @ w["embeddings"][:, rule]).reshape(-1, 8)
    picks = [(keys @ q).argmax() for q in queries]
    if exclusive:
        picks.append(1 - picks[0])
    return mlp(w, f"rules.{rule}", np.concatenate([slots[i] for i in picks]))[0], rule


@pytest.mark.parametrize("exclusive", [True, False])
@torch.no_grad()
def test_the_rules_learner_follows_its_description(exclusive):
    made = Spec.of(trial(**{"learner.exclusive_picks": exclusive}))
    learner = build_learner(made, build_task(made)).double().eval()
    x = 5 * Streams([0], "test").normal(5, 5, 10).double()  # wide, so that several rules are picked
    output, w = learner(x), {name: p[0].numpy() for name, p in learner.state_dict().items()}
    assert len(output.trace.argmax(1).unique()) > 1
    for t, i in np.ndindex(5, 10):
        found = output.y[0, 0, t, i].item(), output.trace[0, :, t, i].argmax().item()
        assert found == pytest.approx(one_step(w, x[0, :, t, i].numpy(), exclusive))


def test_rules_divide_the_operations_and_too_few_cannot():
    def trained(rules, steps):
        record = run_stack([trial(**{"learner.rules": rules, "train.steps": steps})])[0].record
        return outcome(record, record.settings), record.measurements.tables["rule_use"]

    row, use = trained(3, 300)
    assert (row["segregation"], use.sum(), np.count_nonzero(use)) == (1, 6 * 64, 3)
    row, use = trained(1, 1)
    assert row["segregation"] == use.max() / use.sum() < 0.4
