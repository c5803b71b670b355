"""What changes along one axis of a study, among cells that agree on its other axes."""

import math
import statistics
from collections.abc import Container
from typing import Any

from study.report import labels
from study.report.views import evenly
from study.results.by_cell.cells import Cell, T, grouped, is_ordered, levels
from study.results.by_cell.comparisons import Records, like_for_like, usual_measure
from study.results.by_cell.confounders import also_changed, parameter_ratio, same_test
from study.results.by_trial.tables import Row
from study.results.by_trial.verdicts import FITTED, TRIED
from study.settings.training import EXACT_NMSE
from study.support import wording

MAX_VALUES = 8  # in a sentence. An axis of numbers with more is read at even steps.
MAX_NAMES = 32
MAX_SENTENCES = 3  # for one axis
MAX_CHANGES = 3  # settings that a sentence names as changing with its axis


def effect(cells: list[Cell], keys: list[str], key: str, records: Records) -> str:
    """It counts only lines of cells that hold the same values of `key`, so like meets like."""
    cells = [cell for cell in cells if key in cell.settings]
    order, name = levels(cells, key), labels.short_label(key)
    if len(order) < 2:  # It only applies to some cells and not to others.
        return ""
    alike = dict[frozenset[Any], list[list[Cell]]]()
    others = [other for other in keys if other != key]
    for line in grouped((cell for cell in cells if _tried([cell])), others).values():
        if len(line) > 1:
            alike.setdefault(frozenset(levels(line, key)), []).append(line)
    if not alike:
        return f"No two cells with results differ in {name} alone, so its effect is not shown."
    left, sentences = set(order), list[str]()
    for values in sorted(alike, key=lambda values: (-len(values), -len(alike[values]))):
        if left & values and len(sentences) < MAX_SENTENCES:
            left -= values
            sentences.append(_sentence(alike[values], others, key, records))
    if unnamed := [labels.value(key, x) for x in order if x in left][:MAX_NAMES]:
        sentences.append(f"That leaves out {name} = {wording.listing(unnamed)}.")
    return " ".join(sentences)


def changes(lines: list[list[Cell]], keys: list[str]) -> str:
    """What differs within the lines apart from `keys`, in words. It is empty if nothing does."""
    changed = dict.fromkeys(key for line in lines for key in also_changed(line, keys))
    names = list(map(labels.short_label, changed))
    if len(names) > MAX_CHANGES + 1:
        names[MAX_CHANGES:] = [f"{len(names) - MAX_CHANGES} other settings"]
    if (ratio := max(map(parameter_ratio, lines))) > 1:
        size = f"{ratio:,.1f}-fold" if ratio >= 1.5 else f"{max(0.01, ratio - 1):.0%}"
        names.append(f"the number of parameters (up to {size})")
    return wording.listing(names) if names else ""


def _tried(cells: list[Cell]) -> list[Row]:
    return [row for cell in cells for row in cell.rows if row["verdict"] in TRIED]


def _sentence(lines: list[list[Cell]], others: list[str], key: str, records: Records) -> str:
    cells = [cell for line in lines for cell in line]
    values, groups = levels(cells, key), grouped(cells, [key])
    picks = evenly(values, MAX_VALUES if is_ordered(cells, key) else MAX_NAMES)
    rows = {labels.value(key, x): _tried(groups[x,]) for x in picks}
    first = cells[0].settings
    held = {k: first[k] for k in others if k in first and len(levels(cells, k)) == 1}
    text = f"By {labels.short_label(key)}"
    if len(picks) < len(values):
        text += f", at {len(picks)} of its {len(values)} values"
    if held:
        text += f" (at {labels.assignments(held)})"
    if changed := changes(lines, [key]):
        text += f", which also changes {changed}"
    text += f": {_counts(rows)}."
    if all(map(same_test, lines)):
        return f"{text} {_scores(lines, key, picks, records)}".strip()
    return (
        f"{text} The task or the test differs between {wording.listing(rows)}, so their scores are "
        "not compared."
    )


def _counts(rows: dict[str, list[Row]]) -> str:
    """How many learners fit, and how many generalize, at each value."""

    def counts(column: str, values: Container[str]) -> list[int]:
        return [sum(row[column] in values for row in group) for group in rows.values()]

    def listed(numbers: list[int], what: str) -> str:
        if not any(numbers):
            return f"none {what}"
        if len(set(numbers)) == 1:
            return f"{numbers[0]:,} {what} at each"
        (count, value), *more = zip((f"{n:,}" if n else "none" for n in numbers), rows, strict=True)
        return wording.listing([f"{count} {what} at {value}", *(f"{n} at {x}" for n, x in more)])

    tried, fit = counts("verdict", TRIED), counts("verdict", FITTED)
    good = counts("verdict", ["generalizes"])
    outcome = f"{listed(fit, 'fit')}; {listed(good, 'generalize')}"
    if fit == good:
        outcome = listed(fit, "fit and generalize" if any(fit) else "fit")
    learners = listed(tried, "learner" if tried[0] == 1 else "learners")
    return f"of {learners}, {outcome}{labels.unsettled(sum(counts('cause', ['unsettled'])))}"


def on_shared_lengths(lines: list[list[Cell]]) -> bool:
    """Return whether the scores leave out lengths, as T differs. A test file is scored whole."""
    by_length = (line for line in lines if not line[0].settings.get("data.test_file"))
    return any(len(levels(line, T)) > 1 for line in by_length)


def _scores(lines: list[list[Cell]], key: str, picks: list[Any], records: Records) -> str:
    measure = usual_measure([cell for line in lines for cell in line])
    accuracy = measure == "unseen_accuracy"
    by_line = [_by_value(line, key, measure, records) for line in lines]
    by_line = [line for line in by_line if all(line[value] for value in picks)]
    if not by_line:
        return ""

    def averages(some: list[dict[Any, list[float]]]) -> list[float]:
        average = statistics.fmean if accuracy else statistics.median
        return [average([x for line in some for x in line[value]]) for value in picks]

    def best(found: list[float]) -> set[int]:
        """The places of the best values. Exact fits differ only by rounding."""
        costs = [-x if accuracy else max(x, EXACT_NMSE) for x in found]
        return {i for i, cost in enumerate(costs) if cost == min(costs)}

    what = "median extrapolation error"
    if accuracy:
        what = "mean exact match on the unseen"
        if on_shared_lengths(lines):
            what = "mean exact match on lengths that none of them saw"
    pooled = averages(by_line)
    parts = (
        f"{labels.average(measure, x)} at {labels.value(key, value)}"
        for x, value in zip(pooled, picks, strict=True)
    )
    whose = "Their"
    if any(row["verdict"] not in FITTED for line in lines for row in _tried(line)):
        whose = "Including those that do not fit, their"
    text = f"{whose} {what} is {wording.listing(parts)}"
    if len(winners := best(pooled)) == 1 and (
        lost := sum(not winners <= best(averages([line])) for line in by_line)
    ):
        winner = labels.value(key, picks[min(winners)])
        text += (
            f", but another value beats {winner} in {lost:,} of {len(by_line):,} combinations of "
            "the other axes"
        )
    return f"{text}."


def _by_value(line: list[Cell], key: str, measure: str, records: Records) -> dict[Any, list[float]]:
    return {
        cell.settings[key]: [
            x
            for row, x in zip(cell.rows, values, strict=True)
            if row["verdict"] in TRIED and not math.isnan(x)
        ]
        for cell, values in zip(line, like_for_like(line, measure, records), strict=True)
    }
