"""The opening findings: which kind of learner leads, by how much, and how surely."""

import math

from study.report import labels
from study.report.findings.effects import changes, on_shared_lengths
from study.results.by_cell.cells import Cell, levels
from study.results.by_cell.ranking import Ranking
from study.settings.training import EXACT_NMSE
from study.support import wording

MAX_NAMED = 12  # kinds in one sentence
MAX_EXCEPTIONS = 2  # values of one axis that are named as exceptions to the lead


def leader_findings(found: Ranking, cells: list[Cell]) -> list[str]:
    """Three sentences on the lead, or one on a tie, and then the other kinds."""
    opening = [_tie(found)] if found.tied > 1 else [_lead(found), _certainty(found), _fits(found)]
    if not found.fits.any():
        opening[0] = f"No learner fits, so this ranking says nothing of extrapolation. {opening[0]}"
    rest = " ".join(filter(None, [_others(found), _differences(found), _left_out(found, cells)]))
    return [*opening, rest] if rest else opening


def _name(found: Ranking, kind: int) -> str:
    settings = found.cells[kind][0].settings
    value = settings.get(found.keys[0])
    if len(found.keys) == 1 and isinstance(value, str) and value != "none":
        return labels.value(found.keys[0], value)
    return labels.name(settings, found.keys)


def _kinds(found: Ranking) -> str:
    return labels.values_of(len(found.cells), found.keys)


def _score(found: Ranking, kind: int) -> str:
    return labels.average(found.measure, found.mean(kind))


def _measure(found: Ranking) -> tuple[str, str]:
    """The measure's name, and the definitions that a reader needs for it."""
    mean = "geometric mean" if found.logarithmic else "mean"
    first = found.cells[0]
    over = wording.counted(found.scores.shape[2], "seed")
    if varied := [key for key in found.conditions if len(levels(first, key)) > 1]:
        over += f" and {labels.values_of(len(first), varied)}"
    settings = first[0].settings
    if held := {k: settings[k] for k in found.conditions if k in settings and k not in varied}:
        over += f", only at {labels.assignments(held)}"
    if found.measure != "unseen_accuracy":
        name = "extrapolation error"
        meaning = "the error at the test length, where 1 is the best guess that ignores the input"
    else:
        name, examples = "exact match", "examples longer than the training length T"
        if any(cell.settings.get("data.test_file") for cell in first):
            examples = "unseen examples"
        meaning = f"the share of {examples} whose whole answer is right"
    meaning += f", as a {mean} over {over}"
    if found.logarithmic:
        meaning += f", with errors under {EXACT_NMSE:g} counted as that"
    return name, meaning


def _lead(found: Ranking) -> str:
    name, meaning = _measure(found)
    first, second = _score(found, 0), _score(found, 1)
    for digits in range(3, 7):  # as many as tell the two apart
        if first == second:
            first, second = (f"{found.mean(kind):#.{digits}g}" for kind in (0, 1))
    best = "highest" if found.measure == "unseen_accuracy" else "lowest"
    return (
        f"Of {_kinds(found)}, {_name(found, 0)} has the {best} {name}, {first}, and "
        f"{_name(found, 1)} is next with {second} ({meaning})."
    )


def _tie(found: Ranking) -> str:
    (name, meaning), fits = _measure(found), found.fits[: found.tied]
    tied = f"{found.tied} of them"
    if found.tied <= MAX_NAMED:
        tied = wording.listing(_name(found, kind) for kind in range(found.tied))
    return (
        f"Of {_kinds(found)}, no single one leads: {tied} tie with an {name} of {_score(found, 0)} "
        f"({meaning}), and {fits.sum():,} of their {fits.size:,} learners fit."
    )


def _amount(found: Ranking, lead: float) -> str:
    """A difference of scores, which for squared errors is a factor."""
    if found.logarithmic:
        return f"a factor of {labels.error(10**lead if lead < 308 else math.inf)}"
    if found.measure != "unseen_accuracy":
        return labels.signed(lead).removeprefix("+")
    lead = min(1, max(-1, lead))  # An interval may reach beyond what two shares can differ by.
    return (f"{lead:.2f}" if abs(lead) >= 0.01 else f"{lead:.1g}").replace("-", "−")


def _certainty(found: Ranking) -> str:
    (lead, low, high), by_seed = found.lead(1), found.leads_by_seed(1)
    that = f"That lead of {_amount(found, lead)}" if math.isfinite(lead) else "That lead"
    if exceptions := _exceptions(found):
        that += f" holds only on average ({exceptions}), and it"
    if len(by_seed) == 1:
        return f"{that} rests on one seed, which cannot show whether it is chance."
    seeds = f"shows in {sum(x > 0 for x in by_seed)} of {len(by_seed)} seeds"
    if math.isinf(lead):
        return f"{that} {seeds}, with no interval, as a learner of {_name(found, 1)} diverged."
    if not found.one_task:
        least, most = _amount(found, min(by_seed)), _amount(found, max(by_seed))
        return (
            f"{that} {seeds}, ranging from {least} to {most}; a mean over different tasks gets no "
            "test, so this does not rule out chance."
        )
    if math.isnan(low):
        return f"{that} is the same in all {len(by_seed)} seeds, so it has no interval."
    widened = ""
    if len(found.cells) > 2:
        widened = f", widened for picking the best of {len(found.cells)} after looking,"
    return (
        f"{that} {'is unlikely to be' if low > 0 else 'may be'} chance: it {seeds}, and its 95% "
        f"interval over seeds{widened} runs from {_amount(found, low)} to {_amount(found, high)}."
    )


def _exceptions(found: Ranking) -> str:
    """Where the leader is not ahead: along single axes, or failing that in their combinations."""
    return _not_ahead(found, [[key] for key in found.conditions]) or _not_ahead(
        found, [found.conditions]
    )


def _not_ahead(found: Ranking, axes: list[list[str]]) -> str:
    places = dict[str, list[str]]()  # by what happens there
    for keys in axes:
        parts = list(found.best_along(keys))
        lost = [(cell.settings, best) for cell, best in parts if best != [0]]
        if len(lost) > MAX_EXCEPTIONS:
            won = f"for {len(parts) - len(lost)} of the {labels.values_of(len(parts), keys)}"
            places.setdefault(f"{_name(found, 0)} is the sole best", []).append(won)
            continue
        for settings, best in lost:
            rival = f"{_name(found, best[-1])} {'ties' if 0 in best else 'is ahead'}"
            where = labels.assignments({key: settings[key] for key in keys if key in settings})
            places.setdefault(rival, []).append(f"at {where}")
    return "; ".join(f"{what} {wording.listing(where)}" for what, where in places.items())


def _fits(found: Ranking) -> str:
    (first, second), size = found.fits[:2], found.fits[0].size
    leader, rival = _name(found, 0), _name(found, 1)
    tolerances = levels(found.cells[0] + found.cells[1], "eval.tolerance")
    within = f"{tolerances[0]:g}" if len(tolerances) == 1 else "the tolerance"
    counts = (
        f"Of {wording.counted(size, 'learner')} each, {first.sum():,} of {leader} and "
        f"{second.sum():,} of {rival} fit (on the training lengths, their error is at most "
        f"{within} times that of the best guess that ignores the input)"
    )
    if (both := first & second).all():
        return f"{counts}, so the lead is one of extrapolation."
    if not both.any():
        text = (
            f"{counts}; they never both fit with the same seed and settings, so the lead says "
            "nothing of extrapolation"
        )
        if best := next((kind for kind, fits in enumerate(found.fits) if fits.any()), None):
            return f"{text}, and the best with a learner that fits is {_name(found, best)}."
        return f"{text}."
    lead = float((found.scores[0][both] - found.scores[1][both]).mean())
    outcome = f"{leader if lead > 0 else rival} is ahead by {_amount(found, abs(lead))}"
    return (
        f"{counts}, so the lead mixes learning with extrapolating; where both fit with the "
        f"same seed and settings ({wording.counted(int(both.sum()), 'pair')}), "
        f"{outcome if lead else 'they tie'}."
    )


def _others(found: Ranking) -> str:
    count = len(found.cells)
    if not (others := range(max(2, found.tied), count)):
        return ""
    parts = [
        f"{_name(found, kind)} with {_score(found, kind)} ({found.fits[kind].sum():,} fit)"
        for kind in others
    ]
    sentence = f"Then {'come' if len(parts) > 1 else 'comes'} {wording.some(parts, MAX_NAMED)}."
    if found.tied > 1 or found.scores.shape[2] == 1:
        return sentence
    if behind := [_name(found, kind) for kind in others if found.lead(kind)[1] > 0]:
        named = wording.some(behind, MAX_NAMED)
        return f"{sentence} Such an interval puts {named} behind {_name(found, 0)}."
    always = sum(min(found.leads_by_seed(kind)) > 0 for kind in others)
    trail = "trails" if always == 1 else "trail"
    return f"{sentence} Of these, {always} {trail} {_name(found, 0)} in every seed."


def _differences(found: Ranking) -> str:
    lines = [list(line) for line in zip(*found.cells, strict=True)]
    if not (changed := changes(lines, found.keys)):
        return ""
    shared = ""
    if found.measure == "unseen_accuracy" and on_shared_lengths(lines):
        shared = " They are scored on lengths that none of them saw."
    return f"The {len(found.cells)} also differ in {changed}.{shared}"


def _left_out(found: Ranking, cells: list[Cell]) -> str:
    planned = sum(cell.planned for cell in cells)
    if found.scores.size == planned:
        return ""
    return (
        f"The ranking counts {found.scores.size:,} of {planned:,} learners: those of the settings "
        f"and seeds in which all {len(found.cells)} have a result."
    )
