"""A finished or half-run search, cell by cell, as the tables and the report need it."""

from dataclasses import dataclass, field, replace

import pandas as pd

from study.results.by_cell.cells import Cell
from study.results.by_cell.frontiers import Frontier, Pattern
from study.results.by_trial.tables import Row, as_text, trials_frame
from study.results.search.candidates import Candidate, pareto_front
from study.settings.dotted import Settings
from study.settings.study_file.search import Search

# What is left of a course where some value has not generalized, and yet shows no failure.
_HEDGED = {
    Pattern.FROM: "at least from",
    Pattern.UP_TO: "at least up to",
    Pattern.NEVER: "unsettled",
    Pattern.NOT_MONOTONIC: "unsettled",
}


@dataclass
class SearchSummary:
    """The search in one cell of the grid."""

    search: Search
    where: Settings  # its values on the grid's axes
    candidates: list[Candidate] = field(default_factory=list)  # for a frontier, the values tried
    reported: list[tuple[Candidate, Cell]] = field(default_factory=list)  # on the study's seeds

    @property
    def front(self) -> list[Candidate]:
        return pareto_front(self.candidates, self.search)

    def within(self, cells: list[Cell]) -> "SearchSummary":
        """Return a summary of these cells only. A frontier stays whole, as a part would mislead."""
        kept = [pair for pair in self.reported if pair[1] in cells]
        return self if kept and self.search.mode == "frontier" else replace(self, reported=kept)

    @property
    def frontier(self) -> Frontier:
        """Return the frontier that a search in the mode `frontier` has traced."""
        ((key, dimension),) = self.search.space.items()
        tried = {candidate.origin.params[key]: cell for candidate, cell in self.reported}
        values = [value for value in dimension.values if value in tried]
        return Frontier(dimension.values, values, [tried[value] for value in values])

    def flips_row(self) -> Row:
        """Return the search's row of flips.csv."""
        (key,), frontier = self.search.space, self.frontier
        hedged = _HEDGED.get(frontier.pattern) if frontier.unsettled else None
        return self.where | {
            "generalizes": hedged or frontier.pattern.value,
            key: frontier.flip,
            "passed": join_values(frontier.where(generalizes=True), " "),
            "failed": join_values(frontier.where(generalizes=False), " "),
            "unsettled": join_values(frontier.unsettled, " "),
        }


def join_values(values: list[object], separator: str) -> str:
    return separator.join(map(as_text, values))


def candidates_frame(search_summaries: list[SearchSummary]) -> pd.DataFrame:
    """Return a row for each candidate and seed: four columns, and then those of results.csv."""
    own, rows = [], []
    for summary in search_summaries:
        front = [candidate.origin.number for candidate in summary.front]
        for candidate in summary.candidates:
            cell, number = candidate.origin.cell, candidate.origin.number
            if candidate.entry.role == "candidate":
                own += [(cell, number, candidate.state, number in front)] * len(candidate.rows)
                rows += [{k: x for k, x in row.items() if k != "rungs"} for row in candidate.rows]
    first = pd.DataFrame(own, columns=["cell", "candidate", "state", "chosen"])
    return pd.concat([first, trials_frame(rows)], axis=1)
