"""What became of a search's candidates."""

import math
from dataclasses import dataclass
from statistics import median

from study.results.by_cell.cells import Cell
from study.results.by_trial.columns import Row
from study.settings.study_file.search import Search
from study.store.formats import Entry, Origin

WORST = 1e30  # stands for an infinite error, which Optuna's hypervolumes cannot take
_SHOW_NOTHING = ("uninformative", "contaminated")


@dataclass(frozen=True)
class Candidate:
    entry: Entry
    rows: list[Row]

    @property
    def origin(self) -> Origin:
        assert self.entry.origin
        return self.entry.origin

    @property
    def state(self) -> str:
        """Return one of waiting, failed, pruned, diverged and complete."""
        verdicts = {row.get("verdict") for row in self.rows}
        if len(self.rows) < len(self.entry.ids):
            return "waiting"
        if "failed" in verdicts:
            return "failed"
        if verdicts == {"diverged"}:
            return "diverged"
        return "pruned" if any(row.get("pruned_at") for row in self.rows) else "complete"

    def value(self, objective: str, direction: str) -> float:
        """Return the median over seeds. One that diverged or shows nothing scores the worst."""
        if "." in objective:
            return float(self.origin.params[objective])
        cell = Cell(self.entry.settings, len(self.rows), self.rows)
        if objective == "share":
            return cell.verdicts["generalizes"] / cell.planned
        worst = WORST if direction == "minimize" else -WORST
        diverged = self.state == "diverged"  # It ranks below even a horizon or an accuracy of 0.
        values = []
        for x, row in zip(cell.values(objective), self.rows, strict=True):
            missing = math.isnan(x) or (diverged and row.get(objective) is None)
            void = row.get("verdict") in _SHOW_NOTHING and objective != "parameters"
            values.append(worst if missing or void else max(-WORST, min(x, WORST)))
        return float(median(values))

    def values(self, search: Search) -> list[float]:
        return [self.value(*objective) for objective in search.objectives.items()]


def pareto_front(candidates: list[Candidate], search: Search) -> list[Candidate]:
    """Return the complete candidates that no other beats in one objective and matches in all."""
    signs = [1 if direction == "minimize" else -1 for direction in search.objectives.values()]
    scored: dict[tuple[float, ...], Candidate] = {}
    for candidate in candidates:
        if candidate.state == "complete" and WORST not in map(abs, candidate.values(search)):
            costs = tuple(s * x for s, x in zip(signs, candidate.values(search), strict=True))
            scored.setdefault(costs, candidate)
    front: list[tuple[float, ...]] = []
    for costs in sorted(scored):  # so that whatever beats a point comes before it
        if not any(all(a <= b for a, b in zip(kept, costs, strict=True)) for kept in front):
            front.append(costs)
    best = [scored[costs] for costs in front]
    if search.mode != "capacity":
        return best
    # Among learners that do worse than ignoring the input, a lower error is no merit.
    return [c for c in best if c.value("extrapolation_nmse", "minimize") < 1] or best
