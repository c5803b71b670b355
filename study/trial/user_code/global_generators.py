"""The global generators, as a part of a checkpoint.

A trial with a model of the user's trains alone, so each tensor here has one row.
"""

import random

import numpy as np
import torch

from study.trial.checkpointing import Tensors


class GlobalGenerators:
    """Saves and loads the generators of torch, NumPy and `random`, from which dropout draws."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def state_dict(self) -> Tensors:
        _, words, normal = random.getstate()
        _, keys, *rest = np.random.get_state()
        state = {
            "torch": torch.get_rng_state(),
            # Each ends in the spare value of its Gaussian draws, which are made in pairs.
            "python": torch.tensor([*words, *[normal] * (normal is not None)], dtype=torch.float64),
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
