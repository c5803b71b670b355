"""The textbook stack: `nn.Linear` modules, one learner per Lightning Trainer, a library's SOAP, one
Tune trial per learner on reused actors, and Ray's MLflow callback.

It takes a study's settings, and does the same steps, batches, sizes and evaluation, in the balanced
style without a gap. To be fair to it, it logs nothing during training and draws no report.
Tune's default loggers and experiment checkpoints stay on, as they do in most people's code.

    python -m benchmarks.rivals.baseline STUDY ROOT
"""

import copy
import logging
import sys
from itertools import pairwise
from pathlib import Path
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
        self.untrained = copy.deepcopy(self.learner).requires_grad_(False)

    def training_step(self, x: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.learner(x), self.teacher(x))

    def configure_optimizers(self) -> Any:
        options = {"betas": (0.95, 0.99), "weight_decay": 0, "precondition_frequency": 20}
        soap = SOAP(self.learner.parameters(), self.settings["train.lr"], eps=1e-12, **options)
        return [soap], [{"scheduler": schedule(soap, self.settings), "interval": "step"}]


def schedule(soap: SOAP, settings: Settings) -> torch.optim.lr_scheduler.LambdaLR:
    steps, warmup = settings["train.steps"], settings["train.warmup"]
    return torch.optim.lr_scheduler.LambdaLR(
        soap, lambda step: min(1, (step + 1) / warmup) * min(1, 2 * (1 - step / steps))
    )


def train(settings: Settings, seed: int) -> Student:
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    student = Student(settings, seed)
    shape = [settings[key] for key in ("train.batch_size", "data.train_length", "data.dim")]
    trainer = pl.Trainer(accelerator="cpu", max_epochs=1, barebones=True)
    trainer.fit(student, (torch.rand(shape) for _ in range(settings["train.steps"])))
    return student


def r2(x: Tensor, y: Tensor, x_new: Tensor, y_new: Tensor) -> float:
    """Return the held-out R² of a linear map. Each tensor is (..., sequences, features)."""
    x, x_new = (nn.functional.pad(z.double(), (0, 1), value=1) for z in (x, x_new))
    residual = x_new @ torch.linalg.lstsq(x, y.double()).solution - y_new
    return float((1 - residual.square().mean(-2) / y_new.var(-2, correction=0)).mean())


@torch.no_grad()
def test(student: Student) -> dict[str, float]:
    settings, scores, states = student.settings, {}, {}
    for part, key in (("fit", "data.train_length"), ("test", "eval.length")):
        x = torch.rand(settings["eval.sequences"], settings[key], settings["data.dim"])
        ours, theirs = states[part] = student.learner.hidden(x), student.teacher.hidden(x)
        y = student.teacher.rho(theirs).double()
        mse, variance = (student.learner.rho(ours) - y).square().mean((0, 2)), y.var(0).mean(1)
        scores[f"{part}_nmse"] = float(mse.sum() / variance.sum())
    scores["extrapolation_nmse"] = float(mse[-1] / variance[-1])
    half = len(x) // 2
    for name, h in (("r2", ours), ("r2_untrained", student.untrained.hidden(x))):
        fitted, held = (
            [z[s].transpose(0, 1) for z in (h, theirs)] for s in (slice(half), slice(half, None))
        )
        scores[name] = r2(*fitted, *held)
    near, far = (
        [z[:half].flatten(0, 1) for z in states["fit"]],
        [z[half:, -1] for z in states["test"]],
    )
    return scores | {"r2_transfer": r2(*near, *far)}


def run(source: str, root: Path) -> None:
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    import study.tracking  # noqa: F401  (it turns MLflow's telemetry off)
    from study.scheduling.runtime import connected
    from study.settings.study_file.study import read_study

    plan, cells = read_study(source), [cell.settings for cell in read_study(source).cells]
    root.mkdir(parents=True)
    with connected(None):
        results = tune.Tuner(
            lambda config: test(train(config["settings"], config["seed"])),
            param_space={"settings": tune.grid_search(cells), "seed": tune.grid_search(plan.seeds)},
            tune_config=tune.TuneConfig(reuse_actors=True, trial_dirname_creator=str),
            run_config=tune.RunConfig(
                storage_path=str(root),
                callbacks=[
                    MLflowLoggerCallback(f"sqlite:///{root}/mlflow.db", experiment_name="b")
                ],
                verbose=0,
            ),
        ).fit()
    assert not results.errors
    results.get_dataframe().to_csv(root / "results.csv")


if __name__ == "__main__":
    run(sys.argv[1], Path(sys.argv[2]).resolve())
