import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from study.trial import run_stack
from study.trial.phases.descent import ROUND, Training
from study.trial.replay.tape import Tape
from tests.helpers import FAMILIES, trial

RULES = {"learner.family": "rules", "learner.width": 8, "data.dim": ..., "eval.sequences": 16}
CASES = [
    *((family, {"teacher.gap": 0.1, "data.label_noise": 0.1}) for family in FAMILIES),
    ("transformer", {"teacher.positions": "relative", "data.vocabulary": 9}),
    ("transformer", {"teacher.positions": "absolute", "data.train_length": 17, "eval.length": 18}),
    ("transformer", {"teacher.positions": "rotary", "data.train_size": 50}),
    ("ssm", {"data.split": "composition", "train.keep_best": True}),
    ("rnn", {"teacher.weight_step": 0.25, "train.hidden_weight": 1, "learner.capacity": 6}),
    (None, {"data.task": "running_product", "learner.family": "deepset"}),
    (None, {"data.task": "parity", "learner.family": "lstm", "data.dim": ...}),
    (None, RULES | {"data.task": "arithmetic"}),
    (None, RULES | {"data.task": "mnist", "data.train_length": 1, "eval.length": 2}),
]


@pytest.mark.parametrize(("family", "changes"), CASES)
def test_a_replayed_stack_follows_a_learner_trained_alone_and_afresh(family, changes, monkeypatch):
    monkeypatch.setattr("study.trial.phases.descent.ROUND", 3)
    common = {"train.optimizer": "adamw", "train.steps": 9, "train.batch_size": 24}
    trials = [trial(family, seed, common | changes) for seed in (0, 1)]
    played, play = [], Tape.play
    monkeypatch.setattr(Tape, "play", lambda tape: played.append(play(tape)))
    together = run_stack(trials)[1].record
    monkeypatch.setattr(Training, "recordable", lambda self: False)
    alone = run_stack(trials[1:])[0].record
    assert len(played) == 5
    assert together.loss == pytest.approx(alone.loss, rel=1e-4)
    assert together.validation_nmse == pytest.approx(alone.validation_nmse, rel=1e-3)


def test_soap_replays_exactly_across_its_refreshes(monkeypatch):
    monkeypatch.setattr("study.trial.replay.calls.SMALL_MATRIX", 0)  # NumPy's BLAS rounds otherwise
    trials = [trial("rnn", seed, {"train.steps": 3 * ROUND}) for seed in (0, 1)]
    replayed = [finished.weights for finished in run_stack(trials)]
    monkeypatch.setattr(Training, "recordable", lambda self: False)
    assert replayed == [finished.weights for finished in run_stack(trials)]


def test_a_buffer_is_reused_only_once_no_view_of_it_is_left():
    def step(state):
        view = (state + 1)[1:].unsqueeze_(0)
        scratch = torch.zeros_like(state).add_(2 * state)
        state[1:] += (scratch * scratch.sum()).cos()[:-1] * view[0]

    ours, theirs = torch.arange(4.0), torch.arange(4.0)
    with Tape() as tape:
        step(ours)
    step(theirs)
    for _ in range(3):
        tape.play()
        step(theirs)
    assert torch.equal(ours, theirs)


def test_a_step_that_branches_on_a_value_is_refused():
    with pytest.raises(RuntimeError, match="cannot be recorded"), Tape():
        bool(torch.ones(2).sum() > 0)


def test_numpys_blas_keeps_to_the_threads_of_the_trial(monkeypatch):
    monkeypatch.setattr("study.trial.phases.callbacks.REPORT_SECONDS", 0)
    seen = set()

    def look(*progress):
        seen.update(p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas")

    with threadpool_limits(2, "blas"):
        run_stack([trial("ssm", 0)], look, threads=1)
    assert seen == {1}
