"""Textbook training: `nn.Linear` modules, one learner per Lightning Trainer, and a library's SOAP.

It takes a study's settings, and does the same steps, batches and sizes, in the balanced style
without a gap. To be fair to it, it logs nothing.
"""

import logging
from itertools import pairwise
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

Settings = dict[str, Any]


def mlp(inputs: int, outputs: int, width: int, hidden_layers: int) -> nn.Sequential:
    sizes = [inputs, *[width] * hidden_layers, outputs]
    return nn.Sequential(
        *[f for m, n in pairwise(sizes) for f in (nn.Linear(m, n), nn.Tanh())][:-1]
    )


class Model(nn.Module):
    def __init__(self, settings: Settings, role: str, scale: float) -> None:
        super().__init__()
        n, self.family = settings["data.dim"], settings[f"{role}.family"]
        d, *shape = (settings[f"{role}.{key}"] for key in ("state_dim", "width", "hidden_layers"))
        if self.family == "deepset":
            self.phi = mlp(n, d, *shape)
        elif self.family == "transformer":
            self.q, self.k, self.v = (nn.Linear(n, d) for _ in range(3))
        else:
            self.Lambda, self.B = nn.Linear(d, d, bias=False), nn.Linear(n, d, bias=False)
            nn.init.orthogonal_(self.Lambda.weight, scale)
            nn.init.orthogonal_(self.B.weight)
        self.rho = mlp(d, n, *shape)
        self.rescale(n, scale)

    @torch.no_grad()
    def rescale(self, dim: int, scale: float) -> None:
        def standardize(layer: nn.Linear, inputs: tuple[Tensor], y: Tensor) -> Tensor:
            std, mean = torch.std_mean(y, (0, 1))
            layer.weight.mul_(scale / std[:, None])
            layer.bias.sub_(mean).mul_(scale / std)
            return layer.forward(*inputs)

        layers = [m for m in self.modules() if isinstance(m, nn.Linear) and m.bias is not None]
        hooks = [layer.register_forward_hook(standardize) for layer in layers]
        self(torch.rand(512, 10, dim))
        for hook in hooks:
            hook.remove()

    def hidden(self, x: Tensor) -> Tensor:
        x = x - 0.5
        if self.family == "deepset":
            return self.phi(x).cumsum(1)
        if self.family == "transformer":
            q, k, v = (layer(x).unsqueeze(1) for layer in (self.q, self.k, self.v))
            return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).squeeze(1)
        states: list[Tensor] = []
        for Bx in self.B(x).unbind(1):
            h = Bx + self.Lambda(states[-1]) if states else Bx
            states.append(h.tanh() if self.family == "rnn" else h)
        return torch.stack(states, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.rho(self.hidden(x))


class Student(pl.LightningModule):
    def __init__(self, settings: Settings, seed: int) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.settings = settings
        self.teacher = Model(settings, "teacher", 1.0).requires_grad_(False)
        self.learner = Model(settings, "learner", 0.5)

    def training_step(self, x: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.learner(x), self.teacher(x))

    def configure_optimizers(self) -> Any:
        steps, warmup = self.settings["train.steps"], self.settings["train.warmup"]
        options = {"betas": (0.95, 0.99), "weight_decay": 0, "precondition_frequency": 20}
        soap = SOAP(self.learner.parameters(), self.settings["train.lr"], eps=1e-12, **options)
        decay = torch.optim.lr_scheduler.LambdaLR(
            soap, lambda step: min(1, (step + 1) / warmup) * min(1, 2 * (1 - step / steps))
        )
        return [soap], [{"scheduler": decay, "interval": "step"}]


def train(settings: Settings, seed: int) -> Student:
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    student = Student(settings, seed)
    shape = [settings[key] for key in ("train.batch_size", "data.train_length", "data.dim")]
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(student, (torch.rand(shape) for _ in range(settings["train.steps"])))
    return student
