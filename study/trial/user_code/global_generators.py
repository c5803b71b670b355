"""The global generators of torch, NumPy and `random`, from which plain code draws."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from data.streams import CPU, key
from models.user_model.seeding import patch_seeding, preserve_generators
from study.trial.weights import Tensors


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
        _, words, normal = random.getstate()
        _, keys, *rest = np.random.get_state()
        spare = [] if normal is None else [normal]
        state = {
            "torch": torch.get_rng_state(),
            # Each ends in the spare value of its Gaussian draws, which are made in pairs.
            "python": torch.tensor([*words, *spare], dtype=torch.float64),
            "numpy": torch.from_numpy(np.concatenate([keys, rest], dtype=np.float64)),
        }
        if self.device.type == "cuda":
            state["cuda"] = torch.cuda.get_rng_state(self.device)
        return {name: x.unsqueeze(0) for name, x in state.items()}

    def load_state_dict(self, state: Tensors) -> None:
        torch.set_rng_state(state["torch"][0].clone())
        if self.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"][0].clone(), self.device)
        version, words, _ = random.getstate()
        saved, count = state["python"][0].tolist(), len(words)
        random.setstate((version, tuple(map(int, saved[:count])), next(iter(saved[count:]), None)))
        *keys, position, has_normal, normal = state["numpy"][0].tolist()
        keys_array = np.array(keys, np.uint32)
        np.random.set_state(("MT19937", keys_array, int(position), int(has_normal), normal))
