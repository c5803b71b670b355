"""Rounds of the torch rivals, with a library's SOAP and no Lightning around them."""

from collections.abc import Callable
from functools import partial

import torch
from pytorch_optimizer import SOAP
from torch import Tensor, nn

from benchmarks.cases import ROUND, Case, Round
from benchmarks.rivals import baseline, torch_residual
from benchmarks.rivals.baseline import Settings
from benchmarks.rivals.reference import Reference, Rows
from study.trial.phases.optimizers import MAX_SIDE, REFRESH_EVERY

Loss = Callable[[int], Tensor]  # given the number of the step within its round


def eager(case: Case) -> Round:
    """Train a residual model as is usual, on batches that are padded to one length."""
    return _on_tokens(Reference(case), packed=False, wrap=lambda model: model)


def compiled(case: Case) -> Round:
    torch.compiler.reset()  # Otherwise the shapes of earlier cases would count against its limit.
    if case.width:
        return _on_tokens(Reference(case), packed=True, wrap=partial(torch.compile, dynamic=False))
    return _on_teachers(Reference(case))


def _on_tokens(reference: Reference, packed: bool, wrap: Callable[[nn.Module], nn.Module]) -> Round:
    model = wrap(torch_residual.Model(reference.settings, reference.weights(0), packed))
    rows, check = reference.rows(packed)
    batches = [Rows._make(torch.tensor(x[i]) for x in rows) for i in range(ROUND)]
    check(model(batches[0]).item())
    return _warm_round(model, lambda i: model(batches[i]), reference.settings)


def _on_teachers(reference: Reference) -> Round:
    settings, rounds, losses = reference.settings, [], []
    shape = [settings[key] for key in ("train.batch_size", "data.train_length", "data.dim")]

    @torch.compile(dynamic=False)
    def error(learner: nn.Module, teacher: nn.Module, x: Tensor) -> Tensor:
        return nn.functional.mse_loss(learner(x), teacher(x))

    tokens = torch.rand(reference.case.seeds, *shape)
    for seed, x in enumerate(tokens):
        pair = learner, teacher = [baseline.Model(settings, x, 1) for x in ("learner", "teacher")]
        _load(learner, reference.weights(seed))
        _load(teacher.requires_grad_(False), reference.teacher_weights(seed))
        losses.append(error(*pair, x.clone()).item())
        loss = lambda _, pair=pair: error(*pair, torch.rand(shape))  # noqa: E731
        rounds.append(_warm_round(learner, loss, settings))
    reference.check_on_tokens(losses, tokens.transpose(1, 3))
    return lambda: [run() for run in rounds]


def _load(model: baseline.Model, weights: dict[str, object]) -> None:
    """Load our weights, which come in the order of the model's own."""
    values = map(torch.tensor, weights.values())
    model.load_state_dict(dict(zip(model.state_dict(), values, strict=True)))


def _warm_round(model: nn.Module, loss: Loss, settings: Settings) -> Round:
    parameters = list(model.parameters())
    soap = SOAP(
        parameters,
        settings["train.lr"],
        betas=(settings["train.beta1"], settings["train.beta2"]),
        weight_decay=settings["train.weight_decay"],
        precondition_frequency=REFRESH_EVERY,
        max_precondition_dim=MAX_SIDE,
        eps=1e-12,
    )
    schedule = baseline.schedule(soap, settings)

    def run(steps: int = ROUND) -> None:
        for i in range(steps):
            soap.zero_grad()
            loss(i).backward()
            if limit := settings["train.clip_norm"]:
                nn.utils.clip_grad_norm_(parameters, limit)
            soap.step()
            schedule.step()

    run(4)
    return run
