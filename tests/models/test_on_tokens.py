"""Models on integer tokens, with padding and with positions that are drawn at random."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from data import Batch, Streams
from data.tokens.exact_match import ExactMatch
from data.tokens.vocabulary import END, PAD, SEPARATOR
from study.settings.dotted import section
from study.settings.spec import Spec
from study.trial import run_stack
from study.trial.host import CPU
from study.trial.stored_learner import load_if_intact
from tests.helpers import FAMILIES, built, on_tokens, trial
from tests.models import oracles

SCHEMES = ["relative", "absolute", "rotary", "learned", "alibi", "hard_alibi", "randomized"]
LEARNERS = [
    *((family, {}) for family in FAMILIES),
    *(("transformer", {"learner.positions": scheme}) for scheme in [*SCHEMES, "forgetting"]),
    ("gru+transformer", {"learner.positions": "randomized", "learner.window": 3}),
    ("transformer", {"learner.positions": "randomized", "learner.backbone": "bare"}),
    ("mamba", {"learner.backbone": "bare"}),
]
learners = pytest.mark.parametrize(("family", "changes"), LEARNERS, ids=str)


@torch.no_grad()
def made(family, changes):
    """With weights large enough for every path to matter."""
    task, learner = built(*on_tokens("copy", family, changes))
    generator = torch.Generator().manual_seed(1)
    for parameter in learner.double().requires_grad_(False).parameters():
        parameter += 0.2 * torch.randn(parameter.shape, generator=generator)
    return task, learner.eval()


def outputs(learner, tokens):
    learner.uniform = Streams([0], "draws").uniform
    return learner(tokens).y


@pytest.mark.parametrize(("family", "changes"), [x for x in LEARNERS if x != LEARNERS[-2]], ids=str)
def test_a_model_on_tokens_follows_its_equations(family, changes):
    task, learner = made(family, changes)
    settings = section(trial(*on_tokens("copy", family, changes)).settings, "learner")
    settings["vocabulary"] = task.input_dim
    tokens = task.sample(Streams([0], "test"), 5, 3).tokens
    y, weights = (
        outputs(learner, tokens),
        {k: w[0].numpy() for k, w in learner.state_dict().items()},
    )
    for i, row in enumerate(tokens[0, 0].T.numpy()):
        own = row[row != PAD]
        if settings.get("positions") == "randomized":
            keys = Streams([0], "draws").uniform(3, settings["max_positions"])[0, i].numpy()
            settings["places"] = sorted(np.argsort(-keys)[: len(own)])
        expected, _ = oracles.model(weights, own, settings)
        np.testing.assert_allclose(y[0, :, : len(own), i].T, expected, atol=1e-9)


@learners
def test_later_tokens_never_move_an_output(family, changes):
    task, learner = made(family, changes)
    x, other = (task.sample_at(Streams([seed], "test"), 6, 3).tokens for seed in (0, 1))
    y, changed = (outputs(learner, z) for z in (x, torch.cat([x[:, :, :4], other[:, :, 4:]], 2)))
    assert torch.equal(changed[:, :, :4], y[:, :, :4])
    assert not torch.equal(changed[:, :, 4:], y[:, :, 4:])


@learners
@pytest.mark.parametrize("training", [False, True])
def test_padding_changes_no_score(family, changes, training):
    task, learner = made(family, changes)
    learner.train(training)
    short = task.sample(Streams([0], "test"), 5, 32)
    long = Batch._make(x if x is None else torch.nn.functional.pad(x, (0, 0, 0, 9)) for x in short)
    scores = []
    for batch in (short, long):
        y, meter = outputs(learner, batch.tokens), ExactMatch()
        meter.add(y, batch)
        scores.append(meter.curves() | {"loss": task.loss(y, batch)})
    torch.testing.assert_close(*scores)


@pytest.mark.parametrize("backbone", ["bare", "residual"])
def test_the_outputs_at_some_places_are_those_of_the_whole_sequence(backbone):
    task, learner = made("transformer", {"learner.backbone": backbone})
    tokens = task.sample(Streams([0], "test"), 6, 3).tokens
    places = torch.tensor([[0, 4, 7], [1, 5, 13]])
    found, whole = learner.at(tokens, places[None, None]).y, learner(tokens).y
    torch.testing.assert_close(found, whole[:, :, places, range(3)])


def test_learned_positions_start_at_any_offset_that_fits_in_training_and_at_0_in_a_test():
    _, learner = made("transformer", {"learner.positions": "learned"})
    scheme, lengths = learner.blocks[0].mixer.positions, torch.tensor([38, 30] * 2000)
    scheme.table.weight[0, :, 0] = torch.arange(38)
    given = torch.zeros(1, 8, 38, 4000), lengths.view(1, -1, 1), Streams([0], "draws").uniform
    tested, trained = (scheme.train(mode)(*given)[0, 0].long() for mode in (False, True))
    assert tested.T.tolist() == [list(range(38))] * 4000
    assert not trained[0, ::2].any() and (trained[:30].diff(dim=0) == 1).all()
    offsets = trained[0, 1::2].bincount()
    assert len(offsets) == 9 and chisquare(offsets).pvalue > 1e-3


def test_randomized_positions_are_sorted_distinct_and_spread_over_the_whole_range():
    _, learner = made("transformer", {"learner.positions": "randomized"})
    given = torch.zeros(1, 8, 9, 2000), torch.full((1, 2000, 1), 5), Streams([0], "draws").uniform
    places = learner.blocks[0].mixer.positions.positions(*given)[0, 0, :5]
    counts = places.flatten().bincount()
    assert (places.diff(dim=0) > 0).all()
    assert len(counts) == 4 * 38 and chisquare(counts).pvalue > 1e-3


def test_teacher_forced_exact_match_is_that_of_greedy_decoding():
    changes = {"data.symbols": 3, "data.train_length": 4, "learner.capacity": 16}
    changes |= {"train.steps": 80, "train.lr": 0.02, "learner.positions": "rotary"}
    small = trial(*on_tokens("copy", "transformer", changes))
    state = load_if_intact(small, run_stack([small])[0], CPU)
    learner = state.learner.eval().requires_grad_(False)
    batch = state.task.sample(Streams([0], "test"), Spec.of(small).data.train_length + 1, 60)
    forced, greedy = [], []
    for i in range(60):
        one, meter = batch.part(i, i + 1), ExactMatch()
        meter.add(learner(one.tokens).y, one)
        forced.append(meter.curves()["accuracy"].item() == 1)
        text = one.tokens.flatten().tolist()
        text = text[: text.index(SEPARATOR) + 1]
        prompt = text[1:-1]
        while text[-1] != END and len(text) < 20:
            text.append(int(learner(torch.tensor(text).view(1, 1, -1, 1)).y[0, :, -1].argmax()))
        greedy.append(text[len(prompt) + 2 :] == [*prompt, END])
    assert forced == greedy
    assert 5 < sum(forced) < 55  # so that both outcomes were compared
