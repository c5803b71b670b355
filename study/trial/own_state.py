"""The state that plain torch code keeps outside its weights, which a checkpoint needs as well.

A trial with a model of the user's trains alone, so each tensor here has one row.
"""

import random

import numpy as np
import torch
from torch import nn

from study.trial.saving import Tensors


class GlobalGenerators:
    """Those of torch, NumPy and `random`, from which dropout and the like draw."""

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


class Attributes:
    """What modules hold beside their `state_dict`: numbers such as a count of steps, torch's
    generators, and buffers that are not persistent.
    """

    def __init__(self, root: nn.Module, device: torch.device) -> None:
        self.root, self.device = root, device

    def state_dict(self) -> Tensors:
        stored = self.root.state_dict(keep_vars=True)
        buffers = self.root.named_buffers()
        state = {f"buffer/{name}": x.detach() for name, x in buffers if name not in stored}
        for path, module in self.root.named_modules():
            for name, x in vars(module).items():
                if type(x) in (bool, int, float):
                    state[f"number/{path}.{name}"] = torch.from_numpy(np.array(x))
                elif isinstance(x, torch.Generator):
                    state[f"generator/{path}.{name}"] = x.get_state()
        return {name: x.unsqueeze(0) for name, x in state.items()}

    def load_state_dict(self, state: Tensors) -> None:
        for key, (x,) in state.items():
            kind, _, dotted = key.partition("/")
            path, _, name = dotted.rpartition(".")
            module = self.root.get_submodule(path)
            if kind == "generator":
                getattr(module, name).set_state(x.clone())
            else:
                setattr(
                    module, name, x.item() if kind == "number" else x.to(self.device, copy=True)
                )
