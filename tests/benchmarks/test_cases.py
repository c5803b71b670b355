"""The cases of the benchmarks, and the check that a rival is our model."""

import pytest
import torch

from benchmarks.cases import CASES, Case, select
from benchmarks.flops import flops_per_step
from benchmarks.rivals.reference import Reference, Rows
from benchmarks.rivals.torch_residual import Model


def test_cases_are_selected_by_name_and_by_group():
    assert select([]) == CASES
    found = select(["mamba", "ssm-teacher-T2"])
    assert [case.family for case in found] == ["ssm", *["mamba"] * 4]
    with pytest.raises(ValueError, match="unknown: mambo; choose from teachers"):
        select(["mambo"])


def test_the_flops_of_a_step_are_those_of_its_products():
    # A deep set has four layers of 20 × 20. The teacher applies each, and the learner applies
    # each, finds its gradient and, but for the first, its input's. SOAP adds six products to each.
    expected = (4 + 4 + 4 + 3) * 2 * 20 * 20 * 128 * 2 + 4 * 6 * 2 * 20**3
    assert flops_per_step(Case("deepset", 2)) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("family", "packed"),
    [("transformer", True), ("transformer", False), ("mamba", False), ("deltanet", False)],
)
def test_a_rival_passes_the_check_only_with_our_weights(family, packed):
    reference = Reference(Case(family, 10, 16))
    model = Model(reference.settings, reference.weights(0), packed).requires_grad_(False)
    rows, check = reference.rows(packed)
    first = Rows._make(torch.tensor(x[0]) for x in rows)
    assert bool(first.tokens.all()) == packed
    check(model(first).item())
    next(model.blocks[0].mixer.parameters()).neg_()
    with pytest.raises(AssertionError, match="another model"):
        check(model(first).item())
