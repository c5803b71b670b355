"""The files with a row for each cell, or for each line or pair of cells."""

from study.report.analysis import Analysis
from study.report.latex import summary_table
from study.results.by_cell.comparisons import comparisons_frame
from study.results.by_cell.summary import frontier_frame, summary_frame
from study.results.by_trial.tables import to_csv


def cell_tables(analysis: Analysis) -> dict[str, str | None]:
    """Their text by their names. None stands for a table that this study does not have."""
    cells, axes = analysis.cells, analysis.axes
    keys = list(dict.fromkeys([*axes.keys, *axes.riders, *analysis.scope.searched]))
    frontiers, pairs = analysis.frontiers, analysis.neighbours
    return {
        "summary.tex": summary_table(analysis.scope.name, cells, keys),
        "summary.csv": to_csv(summary_frame(cells, keys)),
        "frontier.csv": to_csv(frontier_frame(frontiers, axes.keys)) if frontiers else None,
        "comparisons.csv": to_csv(comparisons_frame(pairs, axes.keys)) if pairs else None,
    }
