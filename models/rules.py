"""A neural production system (Goyal et al., 2021): at each step, one of a few rules is applied.

A token holds one or two operands, then a one-hot operation. Nothing tells the learner which rule
should serve which operation. Two things depart from the paper, and each has a setting: a penalty
that keeps the rules from collapsing into one, and operand picks that exclude each other.
"""

import torch
from torch import Generator, Tensor, nn

from models.architecture import Architecture
from models.layers import MLP, Drawn, Linear, Orthogonal
from models.learner import Learner, Output
from models.styles import Style, identity

_STYLE = Style(nn.functional.silu, identity, centres_tokens=False, rescales_teacher=False)
TINY = 1e-10  # keeps logarithms finite


class Rules(Learner, Drawn):
    memoryless = True

    def __init__(self, arch: Architecture) -> None:
        super().__init__()
        self.arch, slot, d = arch, arch.slot_dim, arch.rule_dim

        def mlp(inputs: int, outputs: int) -> MLP:
            return MLP(inputs, outputs, arch.width, 1, _STYLE)

        size = (arch.input_dim - arch.operations) // arch.operands
        self.encode_operand, self.encode_operation = mlp(size + 1, slot), mlp(arch.operations, slot)
        self.embeddings = nn.Parameter(torch.zeros(1, d, arch.rules))
        self.query, self.key = Orthogonal(d, d), Linear(slot, d)
        if arch.operands == 2:
            picks = 1 if arch.exclusive_picks else 2
            self.operand_query, self.operand_key = Orthogonal(d, picks * d), Linear(slot, d)
        # A rule gives a number itself, and anything larger through a decoder that all rules share.
        result = 1 if arch.output_dim == 1 else slot
        self.rules = nn.ModuleList(mlp(arch.operands * slot, result) for _ in range(arch.rules))
        self.decode = nn.Identity() if arch.output_dim == 1 else mlp(slot, arch.output_dim)

    @classmethod
    def build(cls, arch: Architecture) -> "Rules":
        return cls(arch)

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.embeddings.normal_(0, std, generator=generator)

    def forward(self, x: Tensor) -> Output:
        arch = self.arch
        operands = self.operand_slots(x[:, : -arch.operations])  # (stack, slot, operands, ...)
        operation = self.encode_operation(x[:, -arch.operations :]).unsqueeze(2)
        keys = self.key(torch.cat([operands, operation], 2))
        scores = torch.einsum("sdr,sdktb->srktb", self.query(self.embeddings), keys)
        scores = scores.flatten(1, 2) * arch.rule_dim**-0.5  # of each (rule, slot) pair
        rule, chances = (
            torch.unflatten(p, 1, (arch.rules, -1)).sum(2)
            for p in (self.pick(scores), scores.softmax(1))
        )
        arguments = operands[:, :, 0] if arch.operands == 1 else self.ordered(operands, rule)
        results = torch.stack([apply(arguments) for apply in self.rules], 2)
        y = self.decode((rule.unsqueeze(1) * results).sum(2))
        use = chances.mean((2, 3))
        divergence = (use * (use * arch.rules + TINY).log()).sum(1)  # KL(use ‖ uniform)
        return Output(y, penalty=arch.balance * divergence, rule=rule.detach())

    def operand_slots(self, x: Tensor) -> Tensor:
        """One MLP encodes each operand beside its index."""
        values = torch.unflatten(x, 1, (self.arch.operands, -1)).transpose(1, 2)
        index = torch.arange(self.arch.operands, device=x.device, dtype=x.dtype).view(-1, 1, 1)
        slots: Tensor = self.encode_operand(torch.cat([values, index.expand_as(values[:, :1])], 1))
        return slots

    def ordered(self, slots: Tensor, rule: Tensor) -> Tensor:
        """The two slots that the rule's embedding picks, one after the other."""
        d, keys = self.arch.rule_dim, self.operand_key(slots)
        queries = torch.einsum("sdr,srtb->sdtb", self.operand_query(self.embeddings), rule)
        picks = [self.pick((q.unsqueeze(2) * keys).sum(1) * d**-0.5) for q in queries.split(d, 1)]
        if self.arch.exclusive_picks:
            picks.append(picks[0].flip(1))
        return torch.cat([(pick.unsqueeze(1) * slots).sum(2) for pick in picks], 1)

    def pick(self, scores: Tensor) -> Tensor:
        """One-hot along dimension 1: straight-through Gumbel softmax in training, else argmax."""
        if self.training and self.uniform:
            scores = scores - (-(self.uniform(*scores.shape[1:]) + TINY).log()).log()
        soft = scores.softmax(1)
        hard = torch.zeros_like(soft).scatter_(1, scores.max(1, keepdim=True).indices, 1)
        return hard + (soft - soft.detach())
