"""Two cells, compared seed by seed. Trials with one seed share their random streams."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from study.results.by_cell.cells import Cell, T, all_on_tokens, grouped, is_ordered, levels
from study.results.by_cell.confounders import also_changed, names_task, parameter_ratio, same_test
from study.results.by_cell.statistics import holm, paired_test
from study.results.by_trial.columns import MEASURES
from study.results.by_trial.tables import Row, frame
from study.results.by_trial.verdicts import FITTED
from study.scores.normalized import mean
from study.settings.catalog import task
from study.settings.training import EXACT_NMSE
from study.store.formats import Record
from study.support.errors import StudyError, suggest

Records = Mapping[str, Record]

MOST_NAMES = 6  # of an axis whose values are all compared with each other


@dataclass(frozen=True, repr=False)
class Comparison:
    """The mean over seeds of a − b, with the 95% interval and the p-value of a paired t-test.

    The last three are NaN where there is no spread to judge by: with one seed, with the same
    difference in every seed, or with an infinite one. They are also NaN without `same_test`.
    """

    measure: str
    scale: str  # "log10" where the differences are of logarithms, or else "linear"
    by_seed: dict[int, tuple[float, float, float]]  # a, b and their difference
    difference: float
    low: float
    high: float
    p_value: float
    same_test: bool  # whether the cells have one task and one test length
    both_fit: int  # the seeds in which both learners fit

    @property
    def seeds(self) -> pd.DataFrame:
        """One row for each seed that has the measure in both cells."""
        rows = [(seed, *values) for seed, values in self.by_seed.items()]
        return pd.DataFrame(rows, columns=["seed", "a", "b", "difference"])

    @property
    def a_higher(self) -> int:
        return sum(difference > 0 for _, _, difference in self.by_seed.values())

    @property
    def b_higher(self) -> int:
        return sum(difference < 0 for _, _, difference in self.by_seed.values())

    def __repr__(self) -> str:
        name = f"log10 {self.measure}" if self.scale == "log10" else self.measure
        interval = f"95% interval [{self.low:.3g}, {self.high:.3g}], p = {self.p_value:.2g}"
        if math.isnan(self.low):
            interval = "no interval" if self.same_test else "no interval across tasks or tests"
        return (
            f"<Comparison of {name}: a − b = {self.difference:.3g}, "
            f"{interval}; a is higher in "
            f"{self.a_higher} and b in {self.b_higher} of {len(self.by_seed)} seeds, and both fit "
            f"in {self.both_fit}>"
        )


def usual_measure(cells: Sequence[Cell]) -> str:
    """On tokens, the error at the last length is near 1 for most learners, and so tells little."""
    return "unseen_accuracy" if all_on_tokens(cells) else "extrapolation_nmse"


def is_logarithmic(cells: Sequence[Cell], measure: str) -> bool:
    """Whether the measure is a squared error. From one mistake to none is no fall of decades."""
    return measure.endswith("mse") and all(task(cell.settings).least_squares for cell in cells)


def like_for_like(cells: Sequence[Cell], measure: str, records: Records) -> list[list[float]]:
    """Each cell's values, by seed.

    The unseen lengths start after T, so a shorter T would be scored on easier ones. Where T
    differs, the accuracy is therefore taken again, on the unseen lengths that all were tested at.
    """
    values, lengths = [cell.values(measure) for cell in cells], levels(cells, T)
    if measure != "unseen_accuracy" or len(lengths) == 1:
        return values
    tests = {r.id: r.measurements for c in cells for r in c.among(records) if r.measurements}
    if not tests or all(test.pooled for test in tests.values()):
        return values
    shared = reduce(np.intersect1d, (test.points for test in tests.values()))
    shared = shared[shared > lengths[-1]]

    def again(row: Row, value: float) -> float:
        if (test := tests.get(row["id"])) is None or math.isnan(value):
            return value
        return (
            mean(test.test, "accuracy", np.isin(test.points, shared)) if shared.size else math.nan
        )

    return [list(map(again, cell.rows, own)) for cell, own in zip(cells, values, strict=True)]


def compare(a: Cell, b: Cell, measure: str, records: Records) -> Comparison | None:
    """None where no seed has the measure in both. A diverged seed scores the worst."""
    logarithmic = is_logarithmic([a, b], measure)
    first, second = map(_by_seed, (a, b), like_for_like([a, b], measure, records))

    def scaled(x: float) -> float:
        """Exact fits differ only by rounding, which must not count as a difference."""
        return math.log10(max(x, EXACT_NMSE)) if logarithmic else x

    by_seed = {
        seed: (x, y, 0.0 if x == y else scaled(x) - scaled(y))
        for seed, x in first.items()
        if (y := second.get(seed)) is not None
    }
    if not by_seed:
        return None
    mean_difference, *test = paired_test([difference for _, _, difference in by_seed.values()])
    low, high, p_value = test if (testable := same_test([a, b])) else [math.nan] * 3
    both_fit = len(_fitted(a) & _fitted(b) & by_seed.keys())
    scale = "log10" if logarithmic else "linear"
    return Comparison(
        measure, scale, by_seed, mean_difference, low, high, p_value, testable, both_fit
    )


def _fitted(cell: Cell) -> set[int]:
    return {row["seed"] for row in cell.rows if row.get("verdict") in FITTED}


def _by_seed(cell: Cell, values: list[float]) -> dict[int, float]:
    pairs = zip(cell.rows, values, strict=True)
    return {row["seed"]: x for row, x in pairs if not math.isnan(x)}


def compare_chosen(a: Cell, b: Cell, measure: str | None, records: Records) -> Comparison:
    """As `compare`, for a user who has asked for these two."""
    measure = measure or usual_measure([a, b])
    if measure not in MEASURES:
        hint = suggest(str(measure), MEASURES) or f"; these are: {', '.join(MEASURES)}"
        raise StudyError(f"compare: {measure} is not a measurement{hint}")
    if a is b:
        raise StudyError("compare: a and b are the same cell")
    if not (found := compare(a, b, measure, records)):
        raise StudyError(f"compare: no seed has {measure} in both cells")
    return found


@dataclass(frozen=True)
class Neighbours:
    """Two cells that differ in the axis `key`, and in no other axis."""

    key: str
    a: Cell
    b: Cell
    comparison: Comparison
    p_corrected: float  # for the number of pairs in the study that have a p-value

    @property
    def also_changed(self) -> list[str]:
        """The other settings in which they differ, and "parameters" if their counts do."""
        changed = also_changed([self.a, self.b], [self.key])
        return [*changed, "parameters"] if parameter_ratio([self.a, self.b]) > 1 else changed


def neighbours(cells: list[Cell], keys: list[str], records: Records) -> list[Neighbours]:
    """Each number against the one before it, and each name against the others."""
    found = list(_compared(cells, keys, records))
    corrected = holm([comparison.p_value for *_, comparison in found])
    return [Neighbours(*pair, p) for pair, p in zip(found, corrected, strict=True)]


def _compared(
    cells: list[Cell], keys: list[str], records: Records
) -> Iterator[tuple[str, Cell, Cell, Comparison]]:
    measure = usual_measure(cells)
    for key in sorted(keys, key=lambda key: names_task(key, cells)):  # Those of one task first.
        order, ordered = levels(cells, key), is_ordered(cells, key)
        place = {value: i for i, value in enumerate(order)}
        having = [cell for cell in cells if key in cell.settings]
        for line in grouped(having, [other for other in keys if other != key]).values():
            line.sort(key=lambda cell: place[cell.settings.get(key)])
            for b, a in _pairs(line, ordered):
                if found := compare(a, b, measure, records):
                    yield key, a, b, found


def _pairs(line: list[Cell], ordered: bool) -> Iterator[tuple[Cell, Cell]]:
    if ordered:
        return itertools.pairwise(line)
    if len(line) > MOST_NAMES:
        return itertools.product(line[:1], line[1:])
    return itertools.combinations(line, 2)


def comparisons_frame(found: list[Neighbours], axes: list[str]) -> pd.DataFrame:
    """The contents of comparisons.csv. Its columns of settings are the axes of the cell a."""

    def row(pair: Neighbours) -> Row:
        result = pair.comparison
        names = ("measure", "scale", "difference", "low", "high", "p_value", "a_higher", "b_higher")
        a, b = (cell.settings.get(pair.key) for cell in (pair.a, pair.b))
        compared = {"setting": pair.key, "a": _text(a), "b": _text(b), "seeds": len(result.by_seed)}
        settings = dict(zip(axes, pair.a.at(axes), strict=True))
        numbers = {name: getattr(result, name) for name in names}
        numbers |= {"also_changed": " ".join(pair.also_changed), "p_corrected": pair.p_corrected}
        return settings | compared | numbers | {"both_fit": result.both_fit}

    return frame(list(map(row, found)))


def _text(value: Any) -> str:
    """One column holds the values of every setting, and pandas would turn 3 into 3.0 there."""
    return "null" if value is None else str(value)
