"""Models as people write them train, resume, and come back from their stored weights."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from study import StudyError
from study.trial import Observer, retest, run_stack
from study.trial.phases.optimizers import AdamW
from study.trial.tensors import from_bytes
from tests.helpers import computed_by, row_of
from tests.study.trial.phases.test_optimizers import STEADY, take_step

MODEL = """
import types, warnings
import numpy as np
import torch
from torch import nn
{top}

class Net(nn.Module):
    def __init__(self, n, m):
        super().__init__()
        {built}

    def forward(self, x):
        {called}
"""
PLAIN = "self.out = nn.Linear(n, m)"
GROWING = """if self.waves is None or x.shape[1] > len(self.waves):
            self.waves = torch.arange(x.shape[1])[:, None].sin()
        return self.out(x + self.waves[: x.shape[1]])"""
# A diagonal complex recurrence, after a real parameter of an odd size.
DIAGONAL = {
    "built": """self.bias = nn.Parameter(torch.zeros(1))
        self.decay = nn.Parameter(torch.full((n,), 0.8 + 0.1j))
        self.C = nn.Parameter(torch.randn(n, m, dtype=torch.cfloat) / 4)""",
    "called": """h, states = 0, []
        for token in x.unbind(1):
            states.append(h := self.decay * h + token)
        self.last = torch.stack(states, 1)
        return (self.last @ self.C).real + self.bias""",
}
KINDS = {
    "a lazy layer": {"built": "self.out = nn.LazyLinear(m)"},
    "a layer that the first call makes": {
        "built": "self.out, self.m = None, m",
        "called": """self.out = self.out or nn.Linear(x.shape[2], self.m)
        return self.out(x)""",
    },
    "a buffer that grows": {
        "built": f"{PLAIN}; self.register_buffer('waves', torch.zeros(0, 1))",
        "called": GROWING,
    },
    "a buffer that starts as None": {
        "built": f"{PLAIN}; self.register_buffer('waves', None)",
        "called": GROWING,
    },
    "weight normalization": {
        "built": """with warnings.catch_warnings(action="ignore"):
            self.out = nn.utils.weight_norm(nn.Linear(n, m))"""
    },
    "a parametrization": {
        "built": "self.out = nn.utils.parametrizations.weight_norm(nn.Linear(n, m))"
    },
    "a cached activation": {"called": "self.last = self.out(x); return self.last"},
    "a cache for eval mode": {
        "built": f"{PLAIN}; self.kept = None",
        "called": """if self.training or self.kept is None:
            W = self.out.weight.tanh()
            self.kept = None if self.training else W
        return x @ (W if self.training else self.kept) + self.out.bias""",
    },
    "complex parameters": DIAGONAL,
    "a tuple": {"called": "return self.out(x), None"},
    "logits": {"called": "return types.SimpleNamespace(logits=self.out(x))"},
    "a view of its input": {"called": "return self.out(x.view(-1, 3)).view(x.shape)"},
    "weights from NumPy": {
        "built": "self.W = nn.Parameter(torch.tensor(np.eye(n)))",
        "called": "return x @ self.W",
    },
    "float64 as the default, at import": {"top": "torch.set_default_dtype(torch.float64)"},
    "float64 as the default, once built": {
        "built": f"torch.set_default_dtype(torch.float64); {PLAIN}"
    },
    "a lock": {"top": "import threading", "built": f"{PLAIN}; self.lock = threading.Lock()"},
    "a look at its own module": {
        "top": "import inspect",
        "called": "inspect.getsourcefile(type(self)); return self.out(x)",
    },
}
STUDY = "teacher.family: ssm\nlearner.family: net.py:Net\ndata.dim: 3\ntrain.batch_size: 16"


def model(top="", built=PLAIN, called="return self.out(x)"):
    return {"net.py": MODEL.format(top=top, built=built, called=called)}


class Saving(Observer):
    checkpoint_seconds = 0

    def saved(self, checkpoints):
        (self.checkpoint,) = checkpoints


@pytest.mark.filterwarnings("error::UserWarning:study")
@pytest.mark.parametrize("kind", KINDS)
def test_it_trains_resumes_and_comes_back(own, kind):
    (made,) = own(model(**KINDS[kind]), STUDY + "\ntrain.lr: 0.3")
    made.settings["train.steps"] = 30
    (finished,) = run_stack([made], observer=(saving := Saving()))
    assert finished.record.loss[-1] < finished.record.loss[0]
    (resumed,) = run_stack([made], {made.id: saving.checkpoint})
    assert (resumed.record.resumed_at, resumed.weights) == (20, finished.weights)
    again, first = retest(made, finished).test, finished.record.measurements.test
    np.testing.assert_allclose(again["error"], first["error"], rtol=1e-5)
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize("kind", ["a lazy layer", "weight normalization", "a buffer that grows"])
def test_it_can_be_the_teacher_too(own, kind):
    (made,) = own(model(**KINDS[kind]), "teacher.family: net.py:Net\ndata.dim: 3")
    (finished,) = run_stack([made])
    again, first = retest(made, finished).test, finished.record.measurements.test
    np.testing.assert_allclose(again["baseline"], first["baseline"], rtol=1e-6)


def test_the_best_weights_are_kept_beside_a_buffer_that_grows(own):
    growing = "self.log = torch.zeros(len(self.log) + self.training); return self.out(x)"
    files = model(built=f"{PLAIN}; self.register_buffer('log', torch.zeros(0))", called=growing)
    (made,) = own(files, STUDY, "train.keep_best=true")
    made.settings["train.steps"] = 60
    assert len(from_bytes(run_stack([made])[0].weights)["learner.module.log"]) == 60


def test_a_complex_weight_counts_as_two_and_is_stored_whole(own):
    ((record, weights),) = run_stack(own(model(**DIAGONAL), STUDY))
    assert record.parameters == 1 + 2 * 3 + 2 * 9
    assert from_bytes(weights)["learner.module.decay"].imag.abs().min() > 0


def test_complex_weights_get_the_exact_finish(own):
    text = "data: {task: running_sum, dim: 1}\nlearner.family: net.py:Net\ntrain.recipe: exact"
    (made,) = own(model(**DIAGONAL), text)
    made.settings["train.steps"] = 200
    assert row_of(made)["convergence"] == "exact"


def test_adamw_moves_complex_weights_as_torchs_does():
    torch.manual_seed(0)
    ours = nn.ParameterList([torch.randn(3, 5, dtype=torch.cfloat), torch.randn(3)])
    theirs = copy.deepcopy(ours)
    optimizers = (
        AdamW([(p, tuple(p.shape)) for p in ours], STEADY, [0.1], exempt=()),
        torch.optim.AdamW(theirs, 0.1, (0.9, 0.99), weight_decay=0.1),
    )
    for (W, b), optimizer in zip((ours, theirs), optimizers, strict=True):
        for _ in range(5):
            optimizer.zero_grad()
            (W.sum(1) * b - 1j).abs().square().sum().backward()
            take_step(optimizer) if isinstance(optimizer, AdamW) else optimizer.step()
    torch.testing.assert_close(list(ours), list(theirs))


NOISY = model(called="return self.out(x) + 0.1 * torch.randn_like(x)")
RANDOM = "learner.random_at_test=true"


def test_a_model_that_is_random_on_purpose_gives_the_same_test_each_time(own):
    (made,) = own(NOISY, STUDY, RANDOM)
    first, second = (run_stack([made])[0] for _ in range(2))
    assert computed_by(first.record) == computed_by(second.record)
    expected = first.record.measurements.test["error"]
    np.testing.assert_allclose(retest(made, first).test["error"], expected, rtol=1e-5)


def test_a_model_that_is_random_on_purpose_still_may_not_look_ahead(own):
    with pytest.raises(StudyError, match="it looks ahead"):
        own(model(called="return self.out(x.flip(1)) + torch.randn_like(x)"), STUDY, RANDOM)


def test_a_model_that_is_random_on_purpose_gets_no_exact_finish(own):
    with pytest.raises(StudyError, match="needs a loss that is not random"):
        own(NOISY, STUDY, RANDOM, "train.recipe=exact")


def test_the_defaults_of_a_notebook_change_no_number(own):
    (made,) = own(model(), STUDY)
    (finished,) = run_stack([made])
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            again, measured = run_stack([made])[0], retest(made, finished)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert again.weights == finished.weights
    np.testing.assert_allclose(measured.fit["error"], again.record.measurements.fit["error"], 1e-5)


ON_TOKENS = "data.task: copy\nlearner.family: net.py:Net\ntrain.batch_size: 8"
EMBEDDING = "self.out, self.rnn = nn.Embedding(n, m), nn.GRU(m, m, batch_first=True)"
PACKED = """rnn, lengths = nn.utils.rnn, (x != 0).sum(1)
        h, _ = self.rnn(rnn.pack_padded_sequence(self.out(x), lengths, True, False))
        return rnn.pad_packed_sequence(h, True, total_length=x.shape[1])"""
ENCODING = """prompt = (x == 2).cumsum(1)[..., None] == 0
        return self.out(x) + (self.out(x) * prompt).sum(1, keepdim=True)"""


@pytest.mark.parametrize("called", [PACKED, ENCODING], ids=["packed", "encoder"])
def test_a_model_may_skip_the_padding_and_read_the_whole_prompt(own, called):
    ((record, _),) = run_stack(own(model(built=EMBEDDING, called=called), ON_TOKENS))
    assert record.loss[-1] > 0 and not record.diverged


@pytest.mark.parametrize("leak", ["self.out(x.roll(-1, 1))", "(x != 0).sum(1)[:, None, None]"])
def test_a_model_may_read_neither_the_answer_nor_its_length(own, leak):
    with pytest.raises(StudyError, match="it looks ahead"):
        own(model(built=EMBEDDING, called=f"return self.out(x) + {leak}"), ON_TOKENS)
