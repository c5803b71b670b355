"""Loading a stored learner, checking it against its record, and testing or exporting it."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from data.teacher import TeacherTask
from data.tokens.task import TokenTask
from models.plain_module import Mixture, as_plain_module
from study.scores.normalized import Curve
from study.scores.sampling import count_examples, counts_mistakes
from study.settings.spec import EvalSpec, Spec
from study.settings.trials import Trial
from study.store.formats import Finished, Measurements, OtherFit, Record, WorstFit
from study.store.migrate import complete_settings, lacks_checksum
from study.support.errors import StudyError, is_out_of_gpu_memory
from study.support.versions import code_digest
from study.trial.checks.outputs import scored_mask
from study.trial.checks.trained import check_and_test
from study.trial.evaluations.measure import measure, measure_like, sample_sizes, scorers
from study.trial.evaluations.validation import validation_nmse
from study.trial.host import CPU, GPU, trial_environment, why_no_gpu
from study.trial.phases import phases_of
from study.trial.saved_weights import Metadata, load_other_fit, load_weights
from study.trial.state import State
from study.trial.user_code.environment import user_environment

# The shares by which the errors of the fit and of the test may differ from their record's. Long
# sequences can magnify rounding.
FIT_SLACK, TEST_SLACK = 0.002, 0.1
ROUNDING = {torch.float32: 1e-8, torch.float64: 1e-16}  # a normalized error that shows nothing


def load_trained(trial: Trial, finished: Finished, device: torch.device) -> State:
    """Return the state in which training ended, unchecked. The teacher is the stored one too."""
    kept, logs = finished.record.kept_attempt, finished.record.attempt_logs
    spec = Spec.of(trial, kept, logs[kept].plan if logs else None)
    return load_weights(spec, finished.weights, phases_of(spec)[-1].precision, device)


def _recorded_test(record: Record) -> EvalSpec:
    return EvalSpec.of(Trial(complete_settings(record.settings), record.seed))


def _gives_recorded_validation(state: State, record: Record) -> bool:
    """Return whether the state's learner has the validation error of the record."""
    if math.isfinite(stored := record.validation_nmse):
        found = float(validation_nmse(state))
    elif not lacks_checksum(record.weights_sha256) or not record.measurements:
        return True
    else:  # An infinite error says nothing of the weights. Without a checksum, their fit must tell.
        (again,) = measure(state, _recorded_test(record))
        found, stored = (np.nansum(x.fit["error"]) for x in (again, record.measurements))
    rounding = 1e-10 if state.dtype == torch.float32 else 1e-24
    return math.isclose(found, stored, rel_tol=0.01, abs_tol=rounding)


def gives_recorded_test(state: State, record: Record) -> bool:
    """Return whether the state's learner has the record's curves, but for rounding."""
    if not (then := record.measurements):
        return _gives_recorded_validation(state, record)
    now = measure_like(state, _recorded_test(record), then)
    if not np.array_equal(now.points, then.points):
        return False

    def alike(old: dict[str, Curve], new: dict[str, Curve], slack: float) -> bool:
        least = ROUNDING[state.dtype] * np.nan_to_num(old["baseline"])
        if counts_mistakes(then):  # Rounding can turn a near tie into a mistake.
            slack, least = 0.0, 0.002 + 1.5 / count_examples(old)
        return all(
            np.allclose(new[name], old[name], rtol=slack, atol=least, equal_nan=True)
            for name in ("error", "baseline")
        )

    return alike(then.fit, now.fit, FIT_SLACK) and alike(then.test, now.test, TEST_SLACK)


def _is_intact(state: State, stored: Finished) -> bool:
    """Return whether the state's learner is the one that was trained, as far as can be seen."""
    note, record = Metadata.parse(stored.weights), stored.record
    if not note.lost or record.diverged:
        return _gives_recorded_validation(state, record)
    try:
        return note.matches_outputs(state) and gives_recorded_test(state, record)
    except Exception as error:  # It may be unable to run without what was lost.
        if is_out_of_gpu_memory(error):
            raise
        return False


def load_if_intact(trial: Trial, stored: Finished, device: torch.device) -> State | None:
    """Return a state with the stored weights, or None if they are not their record's learner."""
    try:
        state = load_trained(trial, stored, device)
    except (SafetensorError, RuntimeError) as error:  # torch's is for other names or shapes.
        if is_out_of_gpu_memory(error):
            raise
        return None
    return state if _is_intact(state, stored) else None


def mismatch_message(record: Record) -> str:
    return (
        f"the weights of trial {record.id} do not give the errors in its record: they "
        "are damaged, or its model has changed or keeps state that cannot be saved"
    )


def _load_or_refuse(trial: Trial, stored: Finished, device: torch.device) -> State:
    """Return the state in which training ended, or raise `StudyError` if it gives other numbers."""
    state, record = load_trained(trial, stored, device), stored.record
    intact, mismatch = _is_intact(state, stored), mismatch_message(record)
    if not intact and lacks_checksum(record.weights_sha256):  # Nothing else can show damage.
        raise StudyError(
            f"{mismatch}. Delete records/{record.id}.safetensors, and `run` trains it again"
        )
    lost = Metadata.parse(stored.weights).lost  # If any is, `_is_intact` has repeated the test.
    by_other_code = record.code != code_digest() and not record.diverged
    in_doubt = (by_other_code or trial.user_code) and not (lost or record.diverged)
    if intact and (not in_doubt or gives_recorded_test(state, record)):
        return state
    if by_other_code:
        raise StudyError(
            f"the weights of trial {record.id} do not give the errors in its record, and other "
            f"code ({record.code}) trained them. Go back to that code, or let `run` train it again"
        )
    if not intact:
        which = f" ({', '.join(lost)})" if lost else ""
        raise StudyError(f"{mismatch}{which}. For a new test, `run` trains it again")
    raise StudyError(
        f"the weights of trial {record.id} do not give the test errors in its record. Its code "
        "depends on something that has changed, such as a package or an environment variable"
    )


def measure_other_fit(
    trial: Trial, stored: Finished, other: OtherFit, device: torch.device
) -> OtherFit:
    """Return other weights for a stored learner, with the results of the trial's test."""
    load_other_fit(state := load_trained(trial, stored, device), other)
    return other.model_copy(update={"measurements": check_and_test(state, trial)})


def _device_of(record: Record) -> torch.device:
    return GPU if record.host.get("device") == GPU.type and not why_no_gpu() else CPU


def retest(trial: Trial, stored: Finished) -> Measurements:
    """Test a stored learner as `trial` asks, on a GPU only if it was trained on one."""
    with trial_environment(trial, device=(device := _device_of(stored.record))):
        return check_and_test(_load_or_refuse(trial, stored, device), trial)


def retest_worst_fit(trial: Trial, stored: Finished) -> WorstFit | None:
    """Return a stored learner's search, with any fit that it kept tested as `trial` asks."""
    if not ((search := stored.record.worst_fit) and search.best):
        return search
    with trial_environment(trial, device=(device := _device_of(stored.record))):
        best = measure_other_fit(trial, stored, search.best, device)
    return search.model_copy(update={"best": best})


class Sequences(NamedTuple):
    """Test sequences as (batch, time, features). Integer tokens and labels are (batch, time)."""

    tokens: Tensor
    labels: Tensor
    scored: Tensor  # (batch, time): true at the positions that count
    words: list[str] | None  # on a token task, what each integer stands for


class StoredTrial:
    """A stored trial as plain torch modules and tensors, on the CPU and in its last precision."""

    def __init__(self, trial: Trial, stored: Finished) -> None:
        self._trial, self._record = trial, stored.record
        with trial_environment(trial):
            self._state = _load_or_refuse(trial, stored, CPU)
            restore_user_code = self._state.save_user_code()

        @contextmanager
        def as_trained() -> Iterator[None]:
            with user_environment(trial):
                restore_user_code()
                yield

        shape, self._as_trained = self._state.task.shape, as_trained
        self._plain = lambda model: as_plain_module(model, shape, as_trained)

    def learner(self) -> nn.Module:
        if self._record.diverged:
            warnings.warn(f"trial {self._record.id} diverged in training", stacklevel=3)
        return self._plain(self._state.learner)

    def counterexample(self) -> nn.Module:
        """Return the fit that the search kept. The trial then no longer holds its own learner."""
        record, search = self._record, self._record.worst_fit
        assert search and search.best
        as_recorded = record.model_copy(update={"measurements": search.best.measurements})
        load_other_fit(self._state, search.best)
        with trial_environment(self._trial), self._as_trained():
            if not gives_recorded_test(self._state, as_recorded):
                raise StudyError(
                    f"{record.id}: the weights of its counterexample do not give the errors in its "
                    f"record; delete records/{record.id}.json, and `run` computes it again"
                )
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
        with trial_environment(self._trial), torch.no_grad():
            _, test = scorers(task, state.spec.data, EvalSpec.of(self._trial), state.streams)
            tested = test.evaluation.lengths
            if length is not None and length not in tested:
                raise StudyError(
                    f"{self._record.id}: it was not tested at length {length}, but at "
                    f"{', '.join(map(str, tested))}"
                )
            lengths = [length] if length else tested if test.evaluation.pooled else tested[-1:]
            drawn = sample_sizes(self._record.measurements, test)
            batches = [x for n in lengths for x in test.batches(n, drawn.get(n, 0))]
        parts = [(batch.tokens, batch.labels, scored_mask(batch)) for batch in batches]
        tokens, labels, scored = map(_concatenate, zip(*parts, strict=True))
        words = task.words if isinstance(task, TokenTask) else None
        return Sequences(tokens, labels, scored, words)


def _concatenate(chunks: tuple[Tensor, ...]) -> Tensor:
    """Join chunks, and pad short ones with 0, which is the padding token and is not scored."""
    longest = max(x.shape[2] for x in chunks)
    whole = torch.cat([nn.functional.pad(x, (0, 0, 0, longest - x.shape[2])) for x in chunks], 3)
    whole = whole[0].permute(2, 1, 0).contiguous()
    return whole if whole.is_floating_point() else whole.squeeze(2)
