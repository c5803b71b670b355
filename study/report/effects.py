"""What changes along one axis of a study, with all its other axes equal."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from study.report import words
from study.results.cells import Cell, grouped, is_ordered, levels
from study.results.comparisons import usual_measure
from study.results.verdicts import JUDGED

MAX_VALUES = 8  # in a sentence. An axis of numbers with more is read at even steps.
MAX_NAMES = 32
MAX_SENTENCES = 3  # for one axis


def effect(cells: list[Cell], keys: Sequence[str], key: str) -> str:
    """It counts only lines of cells that hold the same values of `key`, so like meets like."""
    order, lines = levels(cells, key), dict[frozenset[Any], list[Cell]]()
    for line in grouped(cells, [other for other in keys if other != key]).values():
        if len(line) > 1:
            lines.setdefault(frozenset(levels(line, key)), []).extend(line)
    name = words.short_label(key)
    if not lines:
        return f"By {name}, though other settings differ too: {_along(cells, key)}"
    left, sentences = set(order), list[str]()
    for values in sorted(lines, key=lambda values: (-len(values), -len(lines[values]))):
        if left & values and len(sentences) < MAX_SENTENCES:
            left, group = left - values, lines[values]
            held = {
                k: x[0] for k in keys if len(x := levels(group, k)) == 1 and k in group[0].settings
            }
            where = f" ({words.assignments(held)})" * bool(held)
            sentences.append(f"By {name}, with all else equal{where}: {_along(group, key)}")
    if others := [words.value(key, x) for x in order if x in left][:MAX_NAMES]:
        sentences.append(f"That leaves out {name} = {words.listing(others)}.")
    return " ".join(sentences)


def _along(cells: list[Cell], key: str) -> str:
    values, groups, measure = levels(cells, key), grouped(cells, [key]), usual_measure(cells)
    most = MAX_VALUES if is_ordered(cells, key) else MAX_NAMES
    picks = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    what = "extrapolation error" if measure.endswith("mse") else "exact match on the unseen"
    parts, spelt_out = list[str](), False
    for value in (values[i] for i in picks):
        group, at = groups[value,], f"at {words.value(key, value)}"
        rows = [r for cell in group for r in cell.rows if r["verdict"] in (*JUDGED, "diverged")]
        if not rows:
            parts.append(f"none could be judged {at}")
            continue
        good = sum(row["verdict"] == "generalizes" for row in rows)
        count = f"{good:,} of {len(rows):,}"
        median = _median(group, measure)
        if not spelt_out:
            count = f"{count} learners generalize{'s' * (good == 1)}"
            median, spelt_out = f"{'median ' * (len(rows) > 1)}{what} {median}", True
        unsettled = sum(row["cause"] == "unsettled" for row in rows)
        parts.append(f"{count} {at}{words.unsettled(unsettled)} ({median})")
    some = f" These are {len(picks)} of its {len(values)} values." * (len(picks) < len(values))
    return f"{'; '.join(parts)}.{some}"


def _median(cells: list[Cell], measure: str) -> str:
    if not (values := [x for cell in cells for x in cell.values(measure) if not math.isnan(x)]):
        return "not measured"
    return words.measure(measure, statistics.median(values))
