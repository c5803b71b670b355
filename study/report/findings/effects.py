"""The findings on one axis. They compare within lines: cells that agree on the other axes."""

import math
import statistics
from collections import defaultdict
from collections.abc import Container
from typing import Any

from study.report import labels
from study.report.views import evenly_spaced, rows_of
from study.results.by_cell.cells import Cell, T, group_cells, is_ordered, levels
from study.results.by_cell.comparisons import comparable_values, default_measure
from study.results.by_cell.confounders import other_differences, parameter_ratio, same_test
from study.results.by_trial.columns import Row
from study.results.by_trial.verdicts import FITTED, TRIED
from study.settings.sections.train import EXACT_NMSE
from study.support import wording

MAX_VALUES = 8  # in a sentence. An axis of numbers with more is read at even steps.
MAX_NAMES = 32
MAX_SENTENCES = 3  # for one axis
MAX_CHANGES = 3  # settings that a sentence names as changing with its axis


def describe_effect(cells: list[Cell], keys: list[str], key: str) -> str:
    """Say what changes along `key`. A sentence pools only lines that hold the same values of it."""
    cells = [cell for cell in cells if key in cell.settings]
    order, name = levels(cells, key), labels.short_label(key)
    if len(order) < 2:  # It only applies to some cells and not to others.
        return ""
    alike = defaultdict(list)
    others = [other for other in keys if other != key]
    for line in group_cells((cell for cell in cells if _tried([cell])), others).values():
        if len(line) > 1:
            alike[frozenset(levels(line, key))].append(line)
    if not alike:
        return f"No two cells with results differ in {name} alone, so its effect is not shown."
    left, sentences = set(order), list[str]()
    for values in sorted(alike, key=lambda values: (-len(values), -len(alike[values]))):
        if left & values and len(sentences) < MAX_SENTENCES:
            left -= values
            sentences.append(_describe_lines(alike[values], others, key))
    if unnamed := [labels.value(key, x) for x in order if x in left][:MAX_NAMES]:
        sentences.append(f"That leaves out {name} = {wording.listing(unnamed)}.")
    return " ".join(sentences)


def other_changes(lines: list[list[Cell]], keys: list[str]) -> str:
    """Name what differs within the lines apart from `keys`. The text is empty if nothing does."""
    changed = dict.fromkeys(key for line in lines for key in other_differences(line, keys))
    names = list(map(labels.short_label, changed))
    if len(names) > MAX_CHANGES + 1:
        names[MAX_CHANGES:] = [f"{len(names) - MAX_CHANGES} other settings"]
    if (ratio := max(map(parameter_ratio, lines))) > 1:
        size = f"{ratio:,.1f}-fold" if ratio >= 1.5 else f"{max(0.01, ratio - 1):.0%}"
        names.append(f"the number of parameters (up to {size})")
    return wording.listing(names) if names else ""


def _tried(cells: list[Cell]) -> list[Row]:
    return [row for row in rows_of(cells) if row["verdict"] in TRIED]


def _describe_lines(lines: list[list[Cell]], others: list[str], key: str) -> str:
    cells = [cell for line in lines for cell in line]
    values, groups = levels(cells, key), group_cells(cells, [key])
    picks = evenly_spaced(values, MAX_VALUES if is_ordered(cells, key) else MAX_NAMES)
    rows = {labels.value(key, x): _tried(groups[x,]) for x in picks}
    first = cells[0].settings
    held = {k: first[k] for k in others if k in first and len(levels(cells, k)) == 1}
    text = f"By {labels.short_label(key)}"
    if len(picks) < len(values):
        text += f", at {len(picks)} of its {len(values)} values"
    if held:
        text += f" (at {labels.assignments(held)})"
    if changed := other_changes(lines, [key]):
        text += f", which also changes {changed}"
    text += f": {_describe_counts(rows)}."
    if all(map(same_test, lines)):
        return f"{text} {_describe_scores(lines, key, picks)}".strip()
    reason = f"The task or the test differs between {wording.listing(rows)}"
    return f"{text} {reason}, so their scores are not compared."


def _describe_counts(rows: dict[str, list[Row]]) -> str:
    """Say how many learners fit, and how many generalize, at each value."""

    def counts(column: str, values: Container[str]) -> list[int]:
        return [sum(row[column] in values for row in group) for group in rows.values()]

    def by_value(numbers: list[int], what: str) -> str:
        if not any(numbers):
            return f"none {what}"
        if len(set(numbers)) == 1:
            return f"{numbers[0]:,} {what} at each"
        (count, value), *more = zip((f"{n:,}" if n else "none" for n in numbers), rows, strict=True)
        return wording.listing([f"{count} {what} at {value}", *(f"{n} at {x}" for n, x in more)])

    tried, fit = counts("verdict", TRIED), counts("verdict", FITTED)
    good = counts("verdict", ["generalizes"])
    outcome = f"{by_value(fit, 'fit')}; {by_value(good, 'generalize')}"
    if fit == good:
        outcome = by_value(fit, "fit and generalize" if any(fit) else "fit")
    learners = by_value(tried, "learner" if tried[0] == 1 else "learners")
    return f"of {learners}, {outcome}{labels.with_unsettled(sum(counts('cause', ['unsettled'])))}"


def on_shared_lengths(lines: list[list[Cell]]) -> bool:
    """Return whether the scores leave out lengths, as T differs. A test file is scored whole."""
    by_length = (line for line in lines if not line[0].settings.get("data.test_file"))
    return any(len(levels(line, T)) > 1 for line in by_length)


def _describe_scores(lines: list[list[Cell]], key: str, picks: list[Any]) -> str:
    """Give the average score at each picked value, and say if the best is not best everywhere."""
    cells = [cell for line in lines for cell in line]
    measure = default_measure(cells)
    accuracy = measure == "unseen_accuracy"
    by_value = (_by_value(line, key, measure) for line in lines)
    if not (scores := [line for line in by_value if all(line[value] for value in picks)]):
        return ""

    def averages(some: list[dict[Any, list[float]]]) -> dict[Any, float]:
        average = statistics.fmean if accuracy else statistics.median
        return {value: average([x for line in some for x in line[value]]) for value in picks}

    def best(found: dict[Any, float]) -> list[Any]:
        """Return the values of the best average. Exact fits differ only by rounding."""
        costs = {value: -x if accuracy else max(x, EXACT_NMSE) for value, x in found.items()}
        return [value for value, cost in costs.items() if cost == min(costs.values())]

    what = "median extrapolation error"
    if accuracy:
        where = "lengths that none of them saw" if on_shared_lengths(lines) else "the unseen"
        what = f"mean exact match on {where}"
    all_fit = all(row["verdict"] in FITTED for row in _tried(cells))
    whose = "Their" if all_fit else "Including those that do not fit, their"
    pooled = averages(scores)
    parts = (f"{labels.average(measure, pooled[x])} at {labels.value(key, x)}" for x in picks)
    text = f"{whose} {what} is {wording.listing(parts)}"
    winner, *tied = best(pooled)
    if not tied and (lost := sum(winner not in best(averages([line])) for line in scores)):
        text += (
            f", but another value beats {labels.value(key, winner)} in {lost:,} of "
            f"{len(scores):,} combinations of the other axes"
        )
    return f"{text}."


def _by_value(line: list[Cell], key: str, measure: str) -> dict[Any, list[float]]:
    scores = {}
    for cell, values in zip(line, comparable_values(line, measure), strict=True):
        tried = (x for row, x in zip(cell.rows, values, strict=True) if row["verdict"] in TRIED)
        scores[cell.settings[key]] = [x for x in tried if not math.isnan(x)]
    return scores
