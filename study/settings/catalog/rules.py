"""The entry of the rule-based learner."""

from study.settings.catalog.entries import SIZE, Family, Measure, Option
from study.settings.catalog.mixers import WIDTH, mlp_size
from study.settings.catalog.tasks import task
from study.settings.dotted import Settings, SettingsConflict
from study.settings.kinds import Flag, Integer, Real


def _check_rules(cell: Settings, model: str) -> None:
    if not task(cell).operations:
        cause = "rules needs a task made of operations, such as arithmetic"
        raise SettingsConflict(cause, "learner.family")


def _rule_and_operation(cell: Settings, rule: int, operation: int) -> str:
    return f"rule {rule + 1}/{task(cell).operations[operation]}"


def _rules_size(model: Settings, inputs: int, outputs: int, operations: int) -> int:
    """Count the weights of `models.rules.Rules`. Each operand has the size of a label."""
    width, slot, d = model["width"], model["slot_dim"], model["rule_dim"]
    operands, result = (inputs - operations) // outputs, 1 if outputs == 1 else slot
    count = sum(mlp_size(model, size, width, slot) for size in (outputs + 1, operations))
    count += model["rules"] * (d + mlp_size(model, operands * slot, width, result))
    count += d * d + mlp_size(model, slot, d)
    if operands == 2:
        count += (1 if model["exclusive_picks"] else 2) * d * d + mlp_size(model, slot, d)
    return int(count if outputs == 1 else count + mlp_size(model, slot, width, outputs))


_RULES = Option("rules", Integer(1, 64), "rules", lambda cell, *_: len(task(cell).operations))
"""The number of rules of a rule-based learner. Default: one for each operation."""
_RULE_DIM = Option("rule_dim", SIZE, "rule embedding size", 32)
"""The size of a rule's embedding."""
_SLOT_DIM = Option("slot_dim", SIZE, "slot size", 32)
"""The size of a slot, which holds an operand of a rule-based learner."""
_BALANCE = Option("balance", Real(0, 1e6), "balance penalty", 1.0)
"""The weight of a penalty KL(rule use ‖ uniform), against collapse. The paper has 0."""
_EXCLUSIVE = Option("exclusive_picks", Flag(), "exclusive operand picks", True)
"""Whether a rule's two operands must come from different slots. In the paper they need not."""

RULES = Family(
    "Rules",
    "models.rules:Rules",
    options=(WIDTH, _RULES, _RULE_DIM, _SLOT_DIM, _BALANCE, _EXCLUSIVE),
    check=_check_rules,
    defaults={"learner.width": 64},
    measures=(Measure("segregation", "Segregation", worst=0.0, score=True, shown=True),),
    count_tables={"rule_use": _rule_and_operation},
    teaches=False,
    finite=False,
    cost=2,
    model_size=_rules_size,
)
