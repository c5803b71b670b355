"""The kinds of learner in a study, ranked on the conditions and the seeds that all of them have."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from study.results.by_cell.cells import Cell, group_cells, is_ordered, levels
from study.results.by_cell.comparisons import comparable_values, default_measure, is_logarithmic
from study.results.by_cell.confounders import TASK_SIDE, differing, names_task, same_test
from study.results.by_cell.statistics import ROUNDING, paired_test
from study.results.by_trial.verdicts import FITTED, TRIED
from study.settings.sections.train import EXACT_NMSE


@dataclass(frozen=True)
class Ranking:
    """The ranked kinds of learner. Its arrays are by kind, best first, by condition and by seed."""

    keys: list[str]  # whose values tell the kinds apart
    conditions: list[str]  # the other axes
    measure: str
    logarithmic: bool
    cells: list[list[Cell]]  # by kind and by condition
    scores: NDArray[np.float64]  # Higher is better, so an error, or its log10, is negated.
    fits: NDArray[np.bool_]

    def mean(self, kind: int) -> float:
        """Return the kind's mean of the measure, which is geometric if `logarithmic`."""
        score = float(self.scores[kind].mean())
        if self.measure == "unseen_accuracy":
            return score
        return 10**-score if self.logarithmic else -score

    @property
    def tied(self) -> int:
        """Return how many kinds have the best mean."""
        return len(_best(self.scores))

    def leads_by_seed(self, rival: int) -> list[float]:
        """Return the leader's score minus the rival's, as a mean over the conditions."""
        return list(map(float, (self.scores[0] - self.scores[rival]).mean(0)))

    def lead(self, rival: int) -> tuple[float, float, float]:
        """Return the mean lead over a rival, and the ends of its 95% interval over seeds.

        Any two kinds might have come first and second, so the intervals of all pairs hold together.
        A mean over several tasks has none.
        """
        pairs = len(self.cells) * (len(self.cells) - 1) // 2
        lead, low, high, _ = paired_test(self.leads_by_seed(rival), pairs)
        return (lead, low, high) if self.one_task else (lead, math.nan, math.nan)

    @cached_property
    def one_task(self) -> bool:
        return not any(names_task(key, self.cells[0]) for key in differing(self.cells[0]))

    def best_along(self, keys: Sequence[str]) -> Iterator[tuple[Cell, list[int]]]:
        """Yield for each value of these conditions a cell that has it, and the best kinds there."""
        place = {cell: i for i, cell in enumerate(self.cells[0])}
        for group in group_cells(self.cells[0], keys).values():
            yield group[0], _best(self.scores[:, [place[cell] for cell in group]])


def _best(scores: NDArray[np.float64]) -> list[int]:
    means = scores.mean((1, 2))
    return list(map(int, np.flatnonzero(means >= means.max() - ROUNDING)))


def rank_learners(cells: list[Cell], axes: list[str]) -> Ranking | None:
    """Rank the kinds of learner, or return None unless several met in some condition and seed."""
    keys = _kind_keys(cells, axes)
    conditions = [key for key in axes if key not in keys]
    tried = [cell for cell in cells if any(row["verdict"] in TRIED for row in cell.rows)]
    kinds = list(group_cells(tried, keys))
    lines = [
        [by_kind[kind][0] for kind in kinds]
        for line in group_cells(tried, conditions).values()
        if len(by_kind := group_cells(line, keys)) == len(kinds) and same_test(line)
    ]
    if len(kinds) < 2 or not lines:
        return None
    ranked = [cell for line in lines for cell in line]
    measure = default_measure(ranked)
    logarithmic = is_logarithmic(ranked, measure)
    scores, fits = _by_seed(lines, measure)
    if logarithmic:
        scores = np.log10(scores.clip(EXACT_NMSE))
    if measure != "unseen_accuracy":
        scores = -scores
    if not scores.size or np.isinf(scores).any((1, 2)).all():
        return None
    order = np.argsort(-scores.mean((1, 2)), kind="stable")
    best_first = [[line[kind] for line in lines] for kind in order]
    return Ranking(keys, conditions, measure, logarithmic, best_first, scores[order], fits[order])


def _kind_keys(cells: list[Cell], axes: list[str]) -> list[str]:
    """Return the learner's axes of names, and those of amounts that differ between the names."""
    own = [key for key in axes if not key.startswith(TASK_SIDE)]
    named = [key for key in own if not is_ordered(cells, key)]
    groups = group_cells(cells, named).values()
    uneven = (key for key in own if len({tuple(levels(group, key)) for group in groups}) > 1)
    return list(dict.fromkeys([*named, *uneven]))


def _by_seed(
    lines: list[list[Cell]], measure: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the measure, and whether the learner fits, for the seeds that every cell has."""
    seeds = dict.fromkeys(row["seed"] for row in lines[0][0].rows)
    place = {seed: i for i, seed in enumerate(seeds)}
    scores = np.full((len(lines[0]), len(lines), len(place)), np.nan)
    fits = np.zeros(scores.shape, bool)
    for condition, line in enumerate(lines):
        for kind, values in enumerate(comparable_values(line, measure)):
            for row, value in zip(line[kind].rows, values, strict=True):
                if row["verdict"] in TRIED and row["seed"] in place:
                    at = kind, condition, place[row["seed"]]
                    scores[at], fits[at] = value, row["verdict"] in FITTED
    whole = ~np.isnan(scores).any((0, 1))
    return scores[..., whole], fits[..., whole]
