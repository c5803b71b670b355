"""A stored trial's learner, teacher and test, as plain torch modules and tensors."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from data import Batch, Streams
from data.teacher import TeacherTask
from data.tokens.task import TokenTask
from models import Learner
from models.plain import Mixture, Plain, plain
from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.formats import Finished
from study.support.errors import StudyError
from study.trial import host
from study.trial.devices import CPU
from study.trial.evaluations.measure import sample_sizes, sweeps
from study.trial.retesting import rebuilt
from study.trial.user_code.loading import user_environment


class Sequences(NamedTuple):
    """Each tensor is (batch, time, features). Integer tokens and labels are (batch, time)."""

    tokens: Tensor
    labels: Tensor
    scored: Tensor  # (batch, time): true at the positions that count
    words: list[str] | None  # on a token task, what each integer stands for


class StoredTrial:
    """On the CPU, in the precision in which training ended."""

    def __init__(self, trial: Trial, stored: Finished) -> None:
        self._trial, self._record = trial, stored.record
        with self._as_in_a_trial():
            self._state = rebuilt(trial, stored, CPU)
            self._bring_code_back = self._state.code_as_it_is()

    @contextmanager
    def _as_in_a_trial(self) -> Iterator[None]:
        with host.tuned_process(threads=1), user_environment(self._trial):
            yield

    def _plain(self, model: Learner) -> Plain:
        trial, bring_code_back = self._trial, self._bring_code_back

        @contextmanager
        def as_trained() -> Iterator[None]:
            with user_environment(trial):
                bring_code_back()
                yield

        return plain(model, self._state.task.shape, as_trained)

    def learner(self) -> nn.Module:
        if self._record.diverged:
            warnings.warn(f"trial {self._record.id} diverged in training", stacklevel=3)
        return self._plain(self._state.learner)

    def teacher(self) -> nn.Module:
        if not isinstance(task := self._state.task, TeacherTask):
            raise StudyError(
                f"{self._record.id}: the task {self._trial.settings['data.task']} has no teacher; "
                "`sequences` gives its tokens and labels"
            )
        teacher: nn.Module = (f := self._plain(task.f))
        if task.g is not None:
            teacher = Mixture(f, self._plain(task.g), task.f_weight, task.g_weight)
        return teacher.requires_grad_(False).eval()

    def sequences(self, length: int | None) -> Sequences:
        state, task = self._state, self._state.task
        with self._as_in_a_trial(), torch.no_grad():
            _, test = sweeps(task, state.spec.data, EvalSpec.of(self._trial))
            tested = test.evaluation.lengths
            if length is not None and length not in tested:
                raise StudyError(
                    f"{self._record.id}: it was not tested at length {length}, but at "
                    f"{', '.join(map(str, tested))}"
                )
            lengths = [length] if length else tested if test.evaluation.pooled else tested[-1:]
            streams = partial(Streams, state.seeds, device=CPU, dtype=state.dtype)
            drawn = sample_sizes(self._record.measurements, test)
            batches = [x for n in lengths for x in test.batches(streams, n, drawn.get(n, 0))]
        tokens, labels, scored = (_joined(x) for x in zip(*map(_parts, batches), strict=True))
        return Sequences(
            tokens, labels, scored, task.words if isinstance(task, TokenTask) else None
        )


def _parts(batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    everywhere = torch.ones_like(batch.labels[:, :1], dtype=torch.bool)
    return batch.tokens, batch.labels, everywhere if batch.mask is None else batch.mask


def _joined(chunks: tuple[Tensor, ...]) -> Tensor:
    """Short chunks are padded with 0, which is the padding token and is not scored."""
    longest = max(x.shape[2] for x in chunks)
    whole = torch.cat([functional.pad(x, (0, 0, 0, longest - x.shape[2])) for x in chunks], 3)
    whole = whole[0].permute(2, 1, 0).contiguous()
    return whole if whole.is_floating_point() else whole.squeeze(2)
