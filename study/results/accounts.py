"""A finished or half-run search, cell by cell, as the tables and the report need it."""

import itertools
from dataclasses import dataclass, field, replace

import pandas as pd

from study.results.candidates import Candidate, pareto_front
from study.results.cells import Cell
from study.results.tables import Row, trials_frame
from study.settings.catalog import Settings
from study.settings.search import Search


@dataclass
class Account:
    """Of one cell of the grid."""

    search: Search
    where: Settings  # its values on the grid's axes
    candidates: list[Candidate] = field(default_factory=list)  # for a frontier, the values tried
    reported: list[tuple[Candidate, Cell]] = field(default_factory=list)  # on the study's seeds

    @property
    def front(self) -> list[Candidate]:
        return pareto_front(self.candidates, self.search)

    def within(self, cells: list[Cell]) -> "Account":
        """Reporting only these cells. A frontier stays whole, as a part of one would mislead."""
        kept = [pair for pair in self.reported if pair[1] in cells]
        return self if kept and self.search.mode == "frontier" else replace(self, reported=kept)

    def flips(self) -> Row:
        """Of a frontier: where "generalizes in most seeds" changes along the axis."""
        ((key, dimension),) = self.search.space.items()
        place = {value: i for i, value in enumerate(dimension.values)}
        tried = sorted(self.reported, key=lambda pair: place[pair[0].origin.params[key]])
        points = [(candidate.origin.params[key], cell.generalizes) for candidate, cell in tried]
        changes = [(a, b) for a, b in itertools.pairwise(points) if a[1] != b[1]]
        passing = [value for value, passed in points if passed]
        unresolved = any(place[b[0]] - place[a[0]] > 1 for a, b in changes)
        if unresolved or any(cell.undecided for _, cell in tried):
            outcome = "incomplete"
        elif any(cell.inconclusive for _, cell in tried):
            outcome = "inconclusive"
        elif not changes:
            outcome = "always" if passing else "never"
        else:
            outcome = "not monotonic" if len(changes) > 1 else "from" if points[-1][1] else "up to"
        flip = {"from": passing[:1], "up to": passing[-1:]}.get(outcome, [None])[0]
        return self.where | {
            "generalizes": outcome,
            key: flip,
            "passed": _listed(passing),
            "failed": _listed([value for value, passed in points if not passed]),
        }


def _listed(values: list[object]) -> str:
    return " ".join("null" if value is None else str(value) for value in values)


def candidates_frame(accounts: list[Account]) -> pd.DataFrame:
    """One row per candidate and seed: the columns of results.csv, after four of its own."""
    own, rows = [], []
    for account in accounts:
        front = [candidate.origin.number for candidate in account.front]
        for candidate in account.candidates:
            cell, number = candidate.origin.cell, candidate.origin.number
            if candidate.entry.role == "candidate":
                own += [(cell, number, candidate.state, number in front)] * len(candidate.rows)
                rows += [{k: x for k, x in row.items() if k != "rungs"} for row in candidate.rows]
    first = pd.DataFrame(own, columns=["cell", "candidate", "state", "chosen"])
    return pd.concat([first, trials_frame(rows)], axis=1)
