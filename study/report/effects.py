"""What changes along one axis of a study, with all its other axes equal."""

import math
import statistics
from typing import Any

from study.report import words
from study.report.views import evenly
from study.results.cells import Axes, Cell, T, grouped, is_ordered, levels
from study.results.comparisons import Records, like_for_like, usual_measure
from study.results.verdicts import JUDGED

MAX_VALUES = 8  # in a sentence. An axis of numbers with more is read at even steps.
MAX_NAMES = 32
MAX_SENTENCES = 3  # for one axis
MAX_RIDERS = 3  # settings that a sentence names as changing with its axis


def effect(cells: list[Cell], axes: Axes, key: str, records: Records) -> str:
    """It counts only lines of cells that hold the same values of `key`, so like meets like."""
    cells, keys = [cell for cell in cells if key in cell.settings], axes.keys
    alike = dict[frozenset[Any], list[list[Cell]]]()
    for line in grouped(cells, [other for other in keys if other != key]).values():
        if len(line) > 1:
            alike.setdefault(frozenset(levels(line, key)), []).append(line)
    order, name = levels(cells, key), words.short_label(key)
    if len(order) < 2:  # It only applies to some cells and not to others.
        return ""
    if not alike:
        return f"By {name}, though other settings differ too: {_along([cells], key, records)}"
    left, sentences = set(order), list[str]()
    for values in sorted(alike, key=lambda values: (-len(values), -len(alike[values]))):
        if left & values and len(sentences) < MAX_SENTENCES:
            left, lines = left - values, alike[values]
            group = [cell for line in lines for cell in line]
            held = {
                k: x
                for k, x in group[0].settings.items()
                if k in keys and len(levels(group, k)) == 1
            }
            where = f" ({words.assignments({k: held[k] for k in keys if k in held})})" * bool(held)
            also = _also_changed(lines, axes.moving_with(key))
            sentences.append(
                f"By {name}{also}, with all else equal{where}: {_along(lines, key, records)}"
            )
    if others := [words.value(key, x) for x in order if x in left][:MAX_NAMES]:
        sentences.append(f"That leaves out {name} = {words.listing(others)}.")
    return " ".join(sentences)


def _also_changed(lines: list[list[Cell]], riders: list[str]) -> str:
    moved = [words.short_label(k) for k in riders if any(len(levels(x, k)) > 1 for x in lines)]
    if len(moved) > MAX_RIDERS:
        moved = [f"{len(moved)} other settings"]
    return f", which also changes {words.listing(moved)}" if moved else ""


def _along(lines: list[list[Cell]], key: str, records: Records) -> str:
    cells = [cell for line in lines for cell in line]
    values, groups, measure = levels(cells, key), grouped(cells, [key]), usual_measure(cells)
    scores = dict(
        zip(
            cells, (x for line in lines for x in like_for_like(line, measure, records)), strict=True
        )
    )
    picks = evenly(values, MAX_VALUES if is_ordered(cells, key) else MAX_NAMES)
    what = "extrapolation error" if measure.endswith("mse") else "exact match on the unseen"
    if not measure.endswith("mse") and any(len(levels(line, T)) > 1 for line in lines):
        what = "exact match on lengths that none of them saw"
    parts, spelt_out = list[str](), False
    for value in picks:
        group, at = groups[value,], f"at {words.value(key, value)}"
        rows = [r for cell in group for r in cell.rows if r["verdict"] in (*JUDGED, "diverged")]
        if not rows:
            parts.append(f"none could be judged {at}")
            continue
        good = sum(row["verdict"] == "generalizes" for row in rows)
        known = [x for cell in group for x in scores[cell] if not math.isnan(x)]
        count = f"{good:,} of {len(rows):,}"
        median = words.measure(measure, statistics.median(known)) if known else "not measured"
        if not spelt_out:
            count = f"{count} learners generalize{'s' * (good == 1)}"
            median, spelt_out = f"{'median ' * (len(rows) > 1)}{what} {median}", True
        unsettled = sum(row["cause"] == "unsettled" for row in rows)
        parts.append(f"{count} {at}{words.unsettled(unsettled)} ({median})")
    some = f" These are {len(picks)} of its {len(values)} values." * (len(picks) < len(values))
    return f"{'; '.join(parts)}.{some}"
