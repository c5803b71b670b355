"""The global generators of torch, NumPy and `random`, from which plain code draws."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from data.streams import CPU, key
from models.user_model.seeding import patch_seeding, preserve_generators
from study.trial.tensors import Tensors, as_rows, from_rows


@contextmanager
def seeded(seed: int, purpose: str, device: torch.device = CPU) -> Iterator[None]:
    """Seed the global generators for a block, and then put them back as they were."""
    on_gpu, number = device.type == "cuda", key(seed, purpose)
    with preserve_generators([device] if on_gpu else []), patch_seeding():
        torch.default_generator.manual_seed(number)
        if on_gpu:
            torch.cuda.manual_seed(number)
        random.seed(number)
        np.random.seed(number % 2**32)
        yield


class GlobalGenerators:
    """The generators as part of a checkpoint, with one row, as a user's model trains alone."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def state_dict(self) -> Tensors:
        state = {
            "torch": torch.get_rng_state()[None],
            "python": as_rows(random.getstate()),
            "numpy": as_rows(np.random.get_state(legacy=False)),
        }
        if self.device.type == "cuda":
            state["cuda"] = torch.cuda.get_rng_state(self.device)[None]
        return state

    def load_state_dict(self, state: Tensors) -> None:
        torch.set_rng_state(state["torch"][0].clone())
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"][0].clone(), self.device)
        version, words, spare_normal = from_rows(state["python"])
        random.setstate((version, tuple(words), spare_normal))
        np.random.set_state(from_rows(state["numpy"]))
