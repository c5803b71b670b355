import pytest
import torch
from pytorch_optimizer import SOAP

from models.kernels.qr import batched_q
from study.settings.spec import TrainSpec
from study.trial.phases.optimizers import AdamW, Soap, lr_share

RATES = [0.01, 0.003, 0.02]
BETAS = (0.95, 0.99)
STEADY = TrainSpec(warmup=0, schedule="constant", beta1=0.9, beta2=0.99, weight_decay=0.1)


def take_step(optimizer):
    optimizer.prepare()
    optimizer.update()
    optimizer.conclude()


def follow(ours, theirs, shapes, steps, weight_decay, clip_norm=0):
    """Feeds the same gradients to our optimizer on a stack, and to theirs on each member."""
    generator = torch.Generator().manual_seed(0)

    def draw(shape):
        return torch.randn(len(RATES), *shape, generator=generator, dtype=torch.float64)

    stacked = [torch.nn.Parameter(draw(shape)) for shape in shapes]
    members = [[torch.nn.Parameter(p[i].detach().clone()) for p in stacked] for i in range(3)]
    start = [p.detach().clone() for p in stacked]
    given = {"weight_decay": weight_decay, "clip_norm": clip_norm}
    train = TrainSpec(steps=100, warmup=0, schedule="cosine", beta1=0.95, beta2=0.99, **given)
    optimizer = ours(list(zip(stacked, shapes, strict=True)), train, RATES, exempt=())
    references = [theirs(member, weight_decay=weight_decay, betas=BETAS) for member in members]
    for step in range(steps):
        optimizer.zero_grad()
        for p, shape in zip(stacked, shapes, strict=True):
            p.grad += draw(shape) * torch.linspace(0.1, 2, shape[-1])
        for i, (member, reference) in enumerate(zip(members, references, strict=True)):
            reference.param_groups[0]["lr"] = RATES[i] * lr_share(train, step)
            for p, whole in zip(member, stacked, strict=True):
                p.grad = whole.grad[i].clone()
            if clip_norm:
                torch.nn.utils.clip_grad_norm_(member, clip_norm)
            reference.step()
        take_step(optimizer)
    for k, p in enumerate(stacked):
        assert (p - start[k]).abs().max() > 0.01
        yield p.detach(), torch.stack([member[k].detach() for member in members])


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_adamw_follows_torchs(weight_decay):
    for ours, theirs in follow(AdamW, torch.optim.AdamW, [(4, 3), (4,), (4, 3)], 30, weight_decay):
        torch.testing.assert_close(ours, theirs, atol=1e-12, rtol=0)


@pytest.mark.parametrize("weight_decay", [0, 0.1])
def test_soap_follows_the_librarys_across_three_refreshes(weight_decay):
    def library(parameters, **options):
        return SOAP(parameters, precondition_frequency=20, eps=1e-12, **options)

    # Square, full-rank gradients. The library's QR is in float32, which sets the tolerance.
    for ours, theirs in follow(Soap, library, [(5, 5), (5,), (3, 3), (5, 5)], 65, weight_decay):
        torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_each_members_gradient_is_clipped_by_its_own_norm_as_torch_clips_it():
    """The limit is near the usual norm, so some steps are clipped and others are not."""
    for ours, theirs in follow(AdamW, torch.optim.AdamW, [(4, 3), (4,), (4, 3)], 30, 0, 6.5):
        torch.testing.assert_close(ours, theirs, atol=1e-7, rtol=0)


def test_soap_leaves_a_long_side_unrotated_as_the_library_does():
    def library(parameters, **options):
        return SOAP(
            parameters, precondition_frequency=20, eps=1e-12, max_precondition_dim=256, **options
        )

    for ours, theirs in follow(Soap, library, [(3, 300), (300, 3)], 25, 0):
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def test_the_batched_q_is_the_q_of_a_qr_even_of_a_singular_matrix():
    a = torch.randn(4, 6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    a[1], a[2, :, 3:] = 0, 0
    torch.testing.assert_close(batched_q(a), torch.linalg.qr(a).Q)
