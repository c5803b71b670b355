"""The test scores the function that was trained, and only if that function is causal."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from data.tokens.vocabulary import PAD, SEPARATOR
from models.user_model.adapter import BrokenRule
from study import StudyError
from study.trial import StoredTrial, retest, run_stack, stack
from study.trial.rehearsal.reproduction import computes_the_same
from tests.helpers import computed_by
from tests.study.trial.user_code.nets import Keeping, changed, checked, trial_of


def once_trained(leak, **more):
    """A model that adds `leak` to its state from its fourth step on, after any rehearsal."""
    called = f"""self.steps += self.training
t = torch.arange(h.shape[1])[:, None]
if self.steps > 3: h = h + {leak}"""
    return {"built": "self.steps = 0", "called": called} | more


NEXT = "h.roll(-1, 1) * (t < h.shape[1] - 1)"
LEAKS = {
    "the next token": once_trained(NEXT, tokens=True),
    "one late position": once_trained(f"{NEXT} * (t == 10)"),
    "one offset": once_trained("h.roll(-7, 1) * (t + 7 < h.shape[1])"),
    "within chunks": once_trained(f"{NEXT} * (t % 4 == 2)"),
    "the test length": once_trained(f"{NEXT} * (h.shape[1] == 12)"),
    "beside masked logits": once_trained(
        NEXT, tokens=True, returned="self.out(h).index_fill(2, torch.tensor(0), -1e9)"
    ),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_learner_that_comes_to_look_ahead_fails(written, kind):
    made = trial_of(written, **LEAKS[kind])
    assert checked(made) == []
    with pytest.raises(BrokenRule, match="the trained learner looks ahead"):
        run_stack([made])


def test_a_gate_that_training_opens_fails(written):
    built = "self.gate, self.peek = nn.Parameter(torch.tensor(-0.01)), nn.Linear(6, 6)"
    called = """gate = self.gate + (self.gate.relu() - self.gate).detach()
h = h + gate * self.peek(h.roll(-1, 1))"""
    methods = "def penalty(self): return (self.gate - 1).square()"
    parts = {"built": built, "called": called, "methods": methods, "tokens": True}
    made = trial_of(written, "train.steps=20", "train.lr=0.05", **parts)
    assert checked(made) == []
    with pytest.raises(BrokenRule, match="the trained learner looks ahead"):
        run_stack([made])


@pytest.mark.parametrize(
    ("leak", "cause"),
    [
        ("h.mean(0)", "mixes the sequences of a batch"),
        ("torch.is_grad_enabled()", "other outputs when gradients are off"),
    ],
)
def test_a_learner_that_comes_to_break_another_rule_fails(written, leak, cause):
    with pytest.raises(BrokenRule, match=f"the trained learner .*{cause}"):
        run_stack([trial_of(written, **once_trained(leak))])


def test_no_later_path_scores_a_learner_that_looks_ahead(written, monkeypatch):
    made, keeping = trial_of(written, **once_trained(NEXT)), Keeping()
    with pytest.raises(BrokenRule):
        run_stack([made], observer=keeping)
    with monkeypatch.context() as patch:  # as a release without the check stored it
        patch.setattr(stack, "check_trained", lambda state, trial: None)
        (scored,) = run_stack([made])
    longer = changed(made, {"eval.length": 13})
    for stored in (keeping.untested[0], scored):
        with pytest.raises(BrokenRule, match="looks ahead"):
            retest(longer, stored)
        with pytest.raises(BrokenRule, match="looks ahead"):
            run_stack([longer], {longer.id: stored})
    with pytest.raises(BrokenRule, match="looks ahead"):
        run_stack([replace(made, tuning=True)])
    assert not computes_the_same(made, scored)


def test_a_candidate_of_tuning_never_sees_the_test_length(written):
    made = replace(trial_of(written, called="assert h.shape[1] <= 4"), tuning=True)
    assert np.isfinite(run_stack([made])[0].record.validation_nmse)


def test_a_stored_trial_of_a_model_that_is_now_refused_is_not_reused(written):
    sound, faulty = (trial_of(written, called=x) for x in ("", "h = h.detach()"))
    assert computes_the_same(sound, run_stack([sound])[0])
    assert not computes_the_same(faulty, run_stack([faulty])[0])


def test_the_check_changes_no_number(written, monkeypatch):
    called = "self.calls += 1\nh = nn.functional.dropout(h) * (1 + self.calls // 9)"
    made = trial_of(written, "learner.random_at_test=true", built="self.calls = 0", called=called)
    (with_check,) = run_stack([made])
    monkeypatch.setattr(stack, "check_trained", lambda state, trial: None)
    assert computed_by(run_stack([made])[0].record) == computed_by(with_check.record)


FFT = """n = 2 * h.shape[1]
kernel = torch.fft.rfft(3.0 ** torch.arange(h.shape[1]), n)[:, None]
h = torch.fft.irfft(torch.fft.rfft(h, n, 1) * kernel, n, 1)[:, : n // 2]"""
EXPERTS = """flat, chosen = h.flatten(0, 1), self.router(h).flatten(0, 1).softmax(1).max(1)
mixed = torch.zeros_like(flat)
for i, expert in enumerate(self.experts):
    mixed[chosen.indices == i] = expert(flat[chosen.indices == i])
h = (chosen.values[:, None] * mixed).view_as(h)"""


@pytest.mark.parametrize("called", [FFT, EXPERTS], ids=["fft", "experts"])
def test_rounding_that_varies_with_later_tokens_is_no_look_ahead(written, called):
    built = "self.router = nn.Linear(6, 3)\n"
    built += "self.experts = nn.ModuleList(nn.Linear(6, 6) for _ in range(3))"
    made = trial_of(written, built=built, called=called)
    assert checked(made) == [] and run_stack([made])[0].record.measurements


ATTENTION = {
    "built": "self.layer = nn.TransformerEncoderLayer(6, 2, 8, dropout=0.0, batch_first=True)",
    "called": """behind = torch.arange(h.shape[1])[:, None] - torch.arange(h.shape[1])
h = self.layer(h, (-0.5 * behind).to(h).masked_fill(behind < 0, -torch.inf))""",
}


def test_a_mask_of_biases_means_the_same_in_training_in_the_test_and_once_opened(written):
    made = trial_of(written, teaches=True, **ATTENTION)
    assert checked(made) == []
    (finished,) = run_stack([made])
    opened = StoredTrial(made, finished)
    tokens, labels, *_ = opened.sequences(None)
    trained = opened.learner().module.train()(tokens).detach()
    torch.testing.assert_close(labels, opened.teacher().module.train()(tokens))
    with torch.no_grad():
        torch.testing.assert_close(opened.learner()(tokens), trained)
    expected = (trained - labels).square().mean((0, 2))
    np.testing.assert_allclose(finished.record.measurements.test["error"], expected, rtol=1e-4)
    assert torch.backends.mha.get_fastpath_enabled()


def decodes_right(learner, tokens, labels):
    """Whether greedy decoding gives an example's answer."""
    answer, text = labels[labels != PAD].tolist(), tokens.tolist()
    text = text[: text.index(SEPARATOR) + 1]
    for _ in answer:
        text.append(int(learner(torch.tensor([text]))[0, -1].argmax()))
    return text[-len(answer) :] == answer


def test_a_model_that_reads_its_inputs_width_gets_the_score_of_decoding(
    written, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    task = "class Count:\n    symbols = 2\n    def sample(self, n, rng): return [1] * n, [0] * n"
    (tmp_path / "count.py").write_text(task)
    # It ends each answer at its input's last position, which is right only with teacher forcing.
    called = """y = 0.001 * self.out(h) + torch.eye(self.out.out_features)[4]
y[:, -1, 3] += 2 * (x[:, -1] != 2)"""
    made = trial_of(written, "data.task=count.py:Count", tokens=True, called=called, returned="y")
    (finished,) = run_stack([made])
    opened, test = StoredTrial(made, finished), finished.record.measurements
    learner, expected = opened.learner(), []
    for length in test.points:
        tokens, labels, *_ = opened.sequences(int(length))
        expected.append(decodes_right(learner, tokens[0], labels[0]))
        assert learner(tokens).argmax(2)[labels != PAD].equal(labels[labels != PAD])
    assert test.test["accuracy"].tolist() == expected == [True] + [False] * 4


def test_weights_that_a_call_in_eval_mode_rescales_are_put_back(written):
    called = """if self.halved == self.training:
    with torch.no_grad(): self.out.weight.mul_(2 if self.halved else 0.5)
    self.halved = not self.halved"""
    parts = {"built": "self.halved = False", "called": called}
    made = trial_of(written, **parts, returned="self.out(h * (1 + self.halved))")
    assert checked(made) == []
    found, plain = (run_stack([x])[0].record.measurements for x in (made, trial_of(written)))
    np.testing.assert_allclose(found.test["error"], plain.test["error"], rtol=1e-5)


def test_a_cache_that_validation_fills_does_not_reach_the_test(written):
    methods = "@functools.cache\n    def kernel(self, n): return self.w.detach().clone()"
    parts = {"top": "import functools", "built": "self.w = nn.Parameter(torch.ones(6))"}
    overrides = "train.steps=45", "train.keep_best=true"
    cached, plain = (
        run_stack([trial_of(written, *overrides, **parts, methods=methods, called=called)])[0]
        for called in (
            "h = h * (self.w if self.training else self.kernel(h.shape[1]))",
            "h = h * self.w",
        )
    )
    assert cached.record.validation_nmse == plain.record.validation_nmse
    np.testing.assert_array_equal(*(x.record.measurements.fit["error"] for x in (cached, plain)))


def test_a_change_that_acts_only_beyond_the_training_length_is_noticed(written, monkeypatch):
    called = "h = h * (9 if h.shape[1] > 4 and 'WIDE' in os.environ else 1)"
    (finished,) = run_stack([made := trial_of(written, top="import os", called=called)])
    monkeypatch.setenv("WIDE", "1")
    for use in (retest, StoredTrial):
        with pytest.raises(StudyError, match="do not give the test errors in its record"):
            use(made, finished.with_checksum())


def test_outputs_do_not_depend_on_the_lengths_before(written):
    called = "self.longest = max(self.longest, h.shape[1])\nh = h / self.longest"
    made = trial_of(written, built="self.longest = 0", called=called)
    assert checked(made) == []
    learner, x = StoredTrial(made, run_stack([made])[0]).learner(), torch.rand(2, 30, 2)
    first = learner(x[:, :6])
    learner(x)
    assert learner(x[:, :6]).equal(first)


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ({"called": "h = h * (2 if h.requires_grad else 1)"}, "when gradients are off"),
        ({"built": "self.h = 0", "called": "h = h + self.h; self.h = 1"}, "for the same tokens"),
        (
            {
                "top": "import functools\nmemory = functools.cache(lambda: set())",
                "called": "memory().add(h.shape[1]); h = h / max(memory())",
            },
            "once it has seen other lengths",
        ),
    ],
)
def test_outputs_that_depend_on_how_it_is_called_are_refused(written, parts, cause):
    with pytest.raises(StudyError, match=cause):
        checked(trial_of(written, **parts))
