"""The entry of a hybrid, whose mixers take turns over its blocks. It is made from theirs."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from statistics import mean

from study.settings.catalog.entries import Family, Relation
from study.settings.dotted import Settings, SettingsConflict


def hybrid(parts: Sequence[Family]) -> Family:
    """Return an entry with the options of all the parts. It has no builder of its own."""
    options = {option.name: option for part in parts for option in part.options}
    return Family(
        " + ".join(part.label for part in parts),
        "",
        tuple(options.values()),
        _joined_rule(parts),
        check=partial(_check, parts),
        defaults={key: x for part in parts for key, x in part.defaults.items()},
        teaches=all(part.teaches for part in parts),
        finite=all(part.finite for part in parts),
        gap_family=parts[0].gap_family,
        paper_steps=max(part.paper_steps for part in parts),
        exact_lr=min(part.exact_lr for part in parts),
        cost=mean(part.cost for part in parts),
        random=lambda cell: next(filter(None, (part.random(cell) for part in parts)), None),
    )


def _check(parts: Sequence[Family], cell: Settings, model: str) -> None:
    if (blocks := cell[f"{model}.blocks"]) < len(parts):
        cause = f"{cell[f'{model}.family']} needs a block for each of its {len(parts)} mixers"
        raise SettingsConflict(f"{cause}, and has {blocks}", f"{model}.blocks", f"{model}.family")
    for part in parts:
        part.check(cell, model)


def _joined_rule(parts: Sequence[Family]) -> dict[str, Relation] | None:
    """Return the rule that holds where the rules of all the parts do."""
    relations = defaultdict[str, list[Relation]](list)
    for part in parts:
        if part.embeds is None:
            return None
        for name, holds in part.embeds.items():
            relations[name].append(holds)

    def all_hold(name: str, teacher: Settings, learner: Settings) -> bool:
        return all(holds(name, teacher, learner) for holds in relations[name])

    return dict.fromkeys(relations, all_hold)
