"""One pass of a stack over the sequences of one evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from data import Batch, Streams, Task
from data.evaluations import Evaluation
from data.meters import Meter
from data.spelling import Mistake
from data.tokens.exact_match import baseline_of
from models import Gauge, Learner
from study.settings.footprint import EVAL_CHUNK, SCORED_POSITIONS

Arrays = dict[str, NDArray[np.float64]]
StreamsFor = Callable[[str], Streams]  # the stack's streams for a purpose


def of_member(tensors: dict[str, Tensor], member: int) -> Arrays:
    return {name: x[member].double().cpu().numpy() for name, x in tensors.items()}


class Sweep:
    """Gives curves, an example, and the hidden states at some positions."""

    def __init__(self, task: Task, evaluation: Evaluation, sequences: int) -> None:
        self.task, self.evaluation, self.sequences = task, evaluation, sequences
        self.meters: list[Meter] = []  # one for each length
        self.states: dict[str, Tensor] = {}  # each (stack, features, positions, sequences)
        self.example: dict[str, Tensor] = {}  # of the greatest length
        self.mistakes: dict[int, dict[int, Mistake]] = defaultdict(dict)  # by member and length

    def run(
        self,
        streams: StreamsFor,
        learner: Learner,
        untrained: Learner | None = None,
        gauges: Sequence[Gauge] = (),
    ) -> None:
        for length in self.evaluation.lengths:
            self.meters.append(meter := self.task.meter())
            for start, count, purpose in self._chunks(length):
                batch = self.evaluation.batch(streams(purpose), length, start, count)
                for model in filter(None, (learner, untrained)):
                    model.uniform = streams(f"learner draws in {purpose}").uniform
                output = self.task.predict(learner, batch, self.evaluation.free_running)
                meter.add(output.y, batch)
                for gauge in gauges:
                    gauge.add(batch.tokens, output)
                self._note_mistakes(batch, output.y, length)
                if start == 0:
                    self.example = self.task.example(batch, output.y)
                # States are compared position by position, which takes one length and no mask.
                comparable = self.evaluation.axis == "position" and batch.mask is None
                if comparable and batch.hidden is not None and output.hidden is not None:
                    self._keep("teacher", batch.hidden, start)
                    self._keep("learner", output.hidden, start)
                    if untrained is not None:
                        self._keep("untrained", untrained.hidden(batch.tokens), start)

    def curves(self, member: int) -> tuple[Arrays, list[int]]:
        """One member's curves, and where their points lie: empty for every position from 1."""
        if self.evaluation.axis == "length":
            means = [{k: x / m.count.shape[1] for k, x in m.pooled().items()} for m in self.meters]
            curves = {name: torch.stack([mean[name] for mean in means], 1) for name in means[0]}
            if (given := self.evaluation.chance) is not None:
                chance = curves["chance"].new_tensor(given).expand_as(curves["chance"])
                curves |= {"chance": chance, "baseline": baseline_of(chance)}
            return of_member(curves, member), list(self.evaluation.lengths)
        (meter,) = self.meters
        scored = (meter.count[member] > 0).cpu().numpy()
        points = [] if scored.all() else (np.flatnonzero(scored) + 1).tolist()
        return {name: x[scored] for name, x in of_member(meter.curves(), member).items()}, points

    def some_mistakes(self, member: int) -> dict[int, Mistake]:
        """One from the shortest, the middle and the longest of the lengths that have any."""
        found = list(self.mistakes[member].items())
        return dict(found[i] for i in (0, len(found) // 2, -1) if found)

    def _note_mistakes(self, batch: Batch, y: Tensor, length: int) -> None:
        for member in range(len(y)):
            known = self.mistakes[member]
            if length not in known and (mistake := self.task.mistake(batch, y, member)):
                known[length] = mistake

    def batches(self, streams: StreamsFor, length: int) -> list[Batch]:
        """The sequences that `run` scores at that length."""
        return [
            self.evaluation.batch(streams(purpose), length, start, count)
            for start, count, purpose in self._chunks(length)
        ]

    def _chunks(self, length: int) -> Iterator[tuple[int, int, str]]:
        """Each chunk's first sequence, its size and the purpose of its stream. Along position, that
        does not depend on the length, so a longer test extends the same sequences.
        """
        where = "" if self.evaluation.axis == "position" else f" at length {length}"
        total = self.evaluation.count(length, self.sequences)
        for start in range(0, total, EVAL_CHUNK):
            yield start, min(EVAL_CHUNK, total - start), f"test {start}{where}"

    def _keep(self, name: str, h: Tensor | None, start: int) -> None:
        assert h is not None
        if (length := h.shape[2]) > SCORED_POSITIONS:
            h = h[:, :, np.linspace(0, length - 1, SCORED_POSITIONS).round().astype(int)]
        if name not in self.states:
            self.states[name] = h.new_empty(*h.shape[:3], self.sequences)
        self.states[name][..., start : start + h.shape[3]] = h
