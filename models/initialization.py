"""The two schemes by which a model can draw its weights."""

from functools import partial

import torch
from torch import Generator, Tensor, nn

from models.layers import Drawn, Linear

FLAT = 1e-6  # a unit that varies less than this on the probe is shifted but not scaled


@torch.no_grad()
def draw(model: nn.Module, generator: Generator, std: float, scale: float) -> None:
    for module in model.modules():
        if isinstance(module, Drawn):
            module.draw(generator, std, scale)


@torch.no_grad()
def draw_rescaled(model: nn.Module, generator: Generator, probe: Tensor, scale: float) -> None:
    """Draw weights, then give each `Linear` unit mean 0 and deviation `scale` on the probe."""
    draw(model, generator, 1.0, scale)
    layers = [module for module in model.modules() if isinstance(module, Linear)]
    hooks = [layer.register_forward_hook(partial(_rescale, scale=scale)) for layer in layers]
    model(probe)
    for hook in hooks:
        hook.remove()


def _rescale(layer: Linear, inputs: tuple[Tensor], output: Tensor, scale: float) -> Tensor:
    std, mean = torch.std_mean(output.flatten(2), dim=2, correction=0)
    gain = torch.where(std > FLAT, scale / std, 1.0)
    layer.weight.mul_(gain.unsqueeze(-1))
    if isinstance(layer.bias, nn.Parameter):
        layer.bias.sub_(mean).mul_(gain)
    return layer.forward(*inputs)
