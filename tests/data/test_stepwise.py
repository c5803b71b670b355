import gzip
import struct

import numpy as np
import pytest
import torch
from scipy import ndimage

from data import Streams
from data.regions import UNSEEN
from data.stepwise import digits
from data.stepwise.arithmetic import Arithmetic
from data.stepwise.mnist import Transformations
from models import Learner, Output
from study import StudyError
from study.settings.study_file.study import read_study
from tests.helpers import checked_trials


def test_arithmetic_follows_its_definition():
    batch = Arithmetic().sample(Streams([0], "test"), 15, 30)
    for tokens, labels in zip(batch.tokens[0].permute(2, 1, 0), batch.labels[0, 0].T, strict=True):
        y = 0
        for (previous, x, *operation), label in zip(tokens.tolist(), labels, strict=True):
            assert (previous, x) == pytest.approx((y, round(x, 2)), abs=1e-5)
            y = (y + x, y - x, y * x)[operation.index(1)]
            assert label == pytest.approx(y, abs=1e-5)


@pytest.mark.parametrize("remembers", [False, True])
def test_a_free_running_learner_feeds_on_its_own_outputs(remembers):
    class AddsOne(Learner):
        memoryless = not remembers

        def forward(self, x):
            return Output(x[:, :1] + (torch.ones_like(x[:, :1]).cumsum(2) if remembers else 1))

    task = Arithmetic()
    batch = task.sample(Streams([0], "test"), 4, 2)
    free = task.predict(AddsOne(), batch, free_running=True).y
    assert free[0, 0, :, 0].tolist() == ([1, 3, 6, 10] if remembers else [1, 2, 3, 4])
    assert torch.equal(task.predict(AddsOne(), batch, False).y, AddsOne()(batch.tokens).y)


def test_frames_are_scipys_rotations_and_shifts_of_a_real_digit():
    digit = digits.load(None)[0]
    batch = Transformations(digit.expand(10, -1, -1)).sample(Streams([0], "test"), 3, 8)
    options = {"order": 1, "mode": "grid-constant"}
    moves = [
        *(lambda a, s=s: ndimage.rotate(a, 60 * s, reshape=False, **options) for s in (1, -1)),
        *(lambda a, s=s: ndimage.shift(a, (64 / 5 * s, 0), **options) for s in (-1, 1)),
    ]
    assert batch.tokens[:, 1024:].sum((0, 2, 3)).min() > 0
    assert torch.equal(batch.tokens[:, :1024, 1:], batch.labels[:, :, :-1])
    for sequence in range(8):
        canvas = np.pad(digit.numpy() / 255, 18)
        for t in range(3):
            canvas = moves[batch.tokens[0, 1024:, t, sequence].argmax()](canvas)
            pooled = canvas.reshape(32, 2, 32, 2).mean((1, 3)).ravel()
            np.testing.assert_allclose(batch.labels[0, :, t, sequence], pooled, atol=1e-4)


def test_the_test_sees_only_digits_that_training_never_does():
    task = Transformations(torch.arange(10, dtype=torch.uint8).view(-1, 1, 1).expand(-1, 28, 28))
    seen, unseen = (
        set((task.sample(Streams([0], "test"), 1, 99, *r).tokens[0, 528, 0] * 255).round().tolist())
        for r in ([], [UNSEEN])
    )
    assert (len(seen), len(unseen), seen & unseen) == (8, 2, set())


def test_digits_come_from_an_idx_file_and_another_file_is_refused(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(12, 28, 28), dtype=np.uint8)
    path = tmp_path / "images.gz"
    path.write_bytes(gzip.compress(struct.pack(">4I", 2051, 12, 28, 28) + pixels.tobytes()))
    assert {x.numpy().tobytes() for x in digits.load(path)} == {x.tobytes() for x in pixels}
    source = {"data.task": "mnist", "learner.family": "rnn", "data.digits": path}
    checked_trials(read_study(source))
    path.write_bytes(b"labels")
    with pytest.raises(StudyError, match=r"data\.digits: .*expected an IDX file"):
        checked_trials(read_study(source))
