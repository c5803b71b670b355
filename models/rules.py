"""A neural production system (Goyal et al., 2021): at each step, one of a few rules is applied.

A token holds one or two operands, then a one-hot operation. Nothing tells the learner which rule
should serve which operation. Two things depart from the paper, and each has a setting: a penalty
that keeps the rules from collapsing into one, and operand picks that exclude each other.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator, Tensor, nn

from models.architecture import Shape
from models.kernels.activations import silu
from models.layers import MLP, Drawn, Linear, Orthogonal
from models.learner import Diagnostic, Learner, Output
from models.styles import Style, identity

_STYLE = Style(silu, identity, centres_tokens=False, rescales_teacher=False)
TINY = 1e-10  # keeps logarithms finite


@dataclass(frozen=True)
class RuleOptions:
    width: int
    rules: int
    rule_dim: int
    slot_dim: int
    balance: float
    exclusive_picks: bool


class RuleUse(Diagnostic):
    """A count of a test's steps by the rule that was picked and the operation that was asked."""

    def __init__(self, operations: int) -> None:
        self.operations, self.steps = operations, 0
        self.use = torch.zeros((), dtype=torch.float64)

    def add(self, tokens: Tensor, output: Output) -> None:
        assert output.trace is not None
        picked, asked = output.trace.flatten(2) == 1, tokens[:, -self.operations :].flatten(2)
        self.use = self.use + picked.double() @ asked.double().mT
        self.steps += picked.shape[2]  # Not the sum of `use`: a step that overflows picks no rule.

    def scores(self) -> dict[str, Tensor]:
        """Return the share of steps on which a rule served its commonest operation."""
        return {"segregation": self.use.amax(2).sum(1) / self.steps}

    def tables(self) -> dict[str, Tensor]:
        return {"rule_use": self.use}


class Rules(Learner, Drawn):
    """The production system. Its output's `trace` is the rule that was applied, one-hot."""

    memoryless = True

    def __init__(self, shape: Shape, options: RuleOptions) -> None:
        super().__init__()
        self.shape, self.options = shape, options
        slot, d = options.slot_dim, options.rule_dim

        def mlp(inputs: int, outputs: int) -> MLP:
            return MLP(inputs, outputs, options.width, 1, _STYLE)

        size = (shape.input_dim - shape.operations) // shape.operands
        self.encode_operand = mlp(size + 1, slot)
        self.encode_operation = mlp(shape.operations, slot)
        self.embeddings = nn.Parameter(torch.zeros(1, d, options.rules))
        self.query, self.key = Orthogonal(d, d), Linear(slot, d)
        if shape.operands == 2:
            picks = 1 if options.exclusive_picks else 2
            self.operand_query, self.operand_key = Orthogonal(d, picks * d), Linear(slot, d)
        # A rule gives a number itself, and anything larger through a decoder that all rules share.
        result = 1 if shape.output_dim == 1 else slot
        self.rules = nn.ModuleList(mlp(shape.operands * slot, result) for _ in range(options.rules))
        self.decode = nn.Identity() if shape.output_dim == 1 else mlp(slot, shape.output_dim)

    @classmethod
    def build(cls, shape: Shape, **options: Any) -> "Rules":
        return cls(shape, RuleOptions(**options))

    def diagnostics(self) -> list[Diagnostic]:
        return [RuleUse(self.shape.operations)]

    def draw(self, generator: Generator, std: float, scale: float) -> None:
        self.embeddings.normal_(0, std, generator=generator)

    def forward(self, x: Tensor) -> Output:
        shape, options = self.shape, self.options
        operands = self.operand_slots(x[:, : -shape.operations])  # (stack, slot, operands, ...)
        operation = self.encode_operation(x[:, -shape.operations :]).unsqueeze(2)
        keys = self.key(torch.cat([operands, operation], 2))
        scores = torch.einsum("sdr,sdktb->srktb", self.query(self.embeddings), keys)
        scores = scores.flatten(1, 2) * options.rule_dim**-0.5  # of each (rule, slot) pair
        rule, chances = (
            torch.unflatten(p, 1, (options.rules, -1)).sum(2)
            for p in (self.pick(scores), scores.softmax(1))
        )
        arguments = (
            operands[:, :, 0] if shape.operands == 1 else self.picked_operands(operands, rule)
        )
        results = torch.stack([rule_mlp(arguments) for rule_mlp in self.rules], 2)
        y = self.decode((rule.unsqueeze(1) * results).sum(2))
        use = chances.mean((2, 3))
        divergence = (use * (use * options.rules + TINY).log()).sum(1)  # KL(use ‖ uniform)
        return Output(y, penalty=options.balance * divergence, trace=rule.detach())

    def operand_slots(self, x: Tensor) -> Tensor:
        """Encode each operand beside its index, with one MLP for all."""
        values = torch.unflatten(x, 1, (self.shape.operands, -1)).transpose(1, 2)
        index = torch.arange(self.shape.operands, device=x.device, dtype=x.dtype).view(-1, 1, 1)
        slots: Tensor = self.encode_operand(torch.cat([values, index.expand_as(values[:, :1])], 1))
        return slots

    def picked_operands(self, slots: Tensor, rule: Tensor) -> Tensor:
        """Concatenate the two slots that the rule's embedding picks, in the order of the picks."""
        d, keys = self.options.rule_dim, self.operand_key(slots)
        queries = torch.einsum("sdr,srtb->sdtb", self.operand_query(self.embeddings), rule)
        picks = [self.pick((q.unsqueeze(2) * keys).sum(1) * d**-0.5) for q in queries.split(d, 1)]
        if self.options.exclusive_picks:
            picks.append(picks[0].flip(1))
        return torch.cat([(pick.unsqueeze(1) * slots).sum(2) for pick in picks], 1)

    def pick(self, scores: Tensor) -> Tensor:
        """Pick one-hot along dimension 1: by straight-through Gumbel softmax, or in eval argmax."""
        if self.training and self.uniform:
            scores = scores - (-(self.uniform(*scores.shape[1:]) + TINY).log()).log()
        soft = scores.softmax(1)
        hard = torch.zeros_like(soft).scatter_(1, scores.max(1, keepdim=True).indices, 1)
        # In eval mode the gradient is the true one, zero, which the exact finish relies on.
        return hard + ((soft if self.training else soft.detach()) - soft.detach())
