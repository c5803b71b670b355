"""The state that plain torch code keeps outside its weights, which a checkpoint needs as well.

A trial with a model of the user's trains alone, so each tensor here has one row.
"""

import json
import random

import numpy as np
import torch
from torch import Tensor, nn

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
    """What modules hold beside their `state_dict`: numbers such as a count of steps, tensors such
    as a cache, buffers that are not persistent, and generators of torch's or NumPy's.
    """

    def __init__(self, root: nn.Module, device: torch.device) -> None:
        self.root, self.device = root, device

    def state_dict(self) -> Tensors:
        stored = self.root.state_dict(keep_vars=True)
        buffers = self.root.named_buffers()
        state = {f"tensor/{name}": x.detach() for name, x in buffers if name not in stored}
        for path, module in self.root.named_modules():
            for name, x in vars(module).items():
                if encoded := _encoded(x):
                    state[f"{encoded[0]}/{path}.{name}"] = encoded[1]
        return {name: x.unsqueeze(0) for name, x in state.items()}

    def load_state_dict(self, state: Tensors) -> None:
        for key, (x,) in state.items():
            kind, _, dotted = key.partition("/")
            path, _, name = dotted.rpartition(".")
            module = self.root.get_submodule(path)
            now = getattr(module, name, None)
            match kind, now:
                case "number", _:
                    setattr(module, name, x.item())
                case "numpy number", _:
                    setattr(module, name, x.numpy()[()])
                case "tensor", _:
                    setattr(module, name, x.to(getattr(now, "device", self.device), copy=True))
                case _, torch.Generator():
                    now.set_state(x.clone())
                case _, np.random.Generator():
                    now.bit_generator.state = json.loads(x.numpy().tobytes())
                case _:
                    raise ValueError(f"the generator {name} is not made by the constructor")


def _encoded(x: object) -> tuple[str, Tensor] | None:
    """The kind of an attribute and its value as a tensor, or None if it cannot be saved."""
    if type(x) in (bool, int, float):
        return "number", torch.from_numpy(np.array(x))
    if isinstance(x, np.number | np.bool_):
        return "numpy number", torch.from_numpy(np.array(x))
    if isinstance(x, Tensor):
        return "tensor", x.detach()
    if isinstance(x, torch.Generator):
        return "generator", x.get_state()
    if isinstance(x, np.random.Generator):
        text = json.dumps(x.bit_generator.state, default=np.ndarray.tolist)
        return "generator", torch.tensor(list(text.encode()), dtype=torch.uint8)
    return None
