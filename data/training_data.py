"""Training data: an endless stream or a finite set, with or without label noise."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from data.batch import Batch
from data.meters import label_variance
from data.regions import Region
from data.streams import Streams
from data.task import Task
from data.teacher import PROBE_LENGTH, PROBE_SEQUENCES

PART = 256  # sequences drawn at a time for a finite set
UNUSED = -1  # the seed of no trial


class TrainingStream:
    """An endless source of training sequences, which are fresh at every call.

    `noise` is each member's standard deviation of Gaussian label noise, as a share of the labels'
    own deviation on a probe batch.
    """

    def __init__(
        self,
        task: Task,
        seeds: Sequence[int],
        length: int,
        region: Region,
        noise: Sequence[float],
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        draw: str = "",
    ) -> None:
        """Open the streams. Those that differ in `draw` give independent sequences."""
        self.task, self.length, self.region = task, length, region
        self.tokens = Streams(seeds, f"training{draw}", device, on_device=True, dtype=dtype)
        # Members with one seed share a stream. One without noise is kept off it, since its
        # checkpoint may come from a stack that drew no noise, and would set the stream back.
        noisy = [seed if share else UNUSED for seed, share in zip(seeds, noise, strict=True)]
        self.noise = Streams(noisy, f"label noise{draw}", device, on_device=True, dtype=dtype)
        self.streams = {"tokens": self.tokens, "noise": self.noise}
        self.noise_std: Tensor | None = None
        if any(noise):
            streams = Streams(seeds, "probe", device, dtype=dtype)
            probe = task.sample(streams, PROBE_LENGTH, PROBE_SEQUENCES)
            std = torch.tensor(noise, device=device) * label_variance(probe.labels).sqrt()
            self.noise_std = std.view(-1, 1, 1, 1)

    def next(self, count: int) -> Batch:
        return self._add_noise(self.task.sample(self.tokens, self.length, count, self.region))

    def step(self, count: int) -> list[Batch]:
        """Draw the sequences of a training step, in the batches that the task finds quickest."""
        batches = self.task.sample_step(self.tokens, self.length, count, self.region)
        return list(map(self._add_noise, batches))

    def _add_noise(self, batch: Batch) -> Batch:
        if self.noise_std is None:
            return batch
        noise = self.noise.normal(*batch.labels.shape[1:])
        return batch._replace(labels=batch.labels.addcmul(self.noise_std, noise))


class TrainingSet:
    """The first `size` sequences of a stream, noise included, drawn from with replacement.

    A larger set extends a smaller one.
    """

    def __init__(
        self,
        source: TrainingStream,
        size: int,
        seeds: Sequence[int],
        device: torch.device,
        draw: str = "",
    ) -> None:
        """Draw the set. Sets that differ in `draw` give their sequences in another order."""
        parts = [source.next(PART) for _ in range(0, size, PART)]
        self.size = size
        self.all = Batch._make(
            None if tensors[0] is None else _concatenate_padded(tensors)[..., :size]
            for tensors in zip(*parts, strict=True)
        )
        self.picks = Streams(seeds, f"minibatches{draw}", device, on_device=True)
        self.streams = {"picks": self.picks}

    def next(self, count: int) -> Batch:
        picks = self.picks.integers(self.size, 1, 1, count)
        return Batch._make(
            None if x is None else x.gather(3, picks.expand(*x.shape[:3], -1)) for x in self.all
        )

    def step(self, count: int) -> list[Batch]:
        return [self.next(count)]

    def parts(self) -> list[Batch]:
        """Return every sequence once, in several batches."""
        return [self.all.part(start, start + PART) for start in range(0, self.size, PART)]


def _concatenate_padded(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate batches, and pad with zeros those of a token task that are narrower."""
    width = max(x.shape[2] for x in parts)
    return torch.cat([functional.pad(x, (0, 0, 0, width - x.shape[2])) for x in parts], -1)
