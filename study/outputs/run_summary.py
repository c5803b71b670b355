"""The summary that ends a run. It is stored with the report, so an unchanged study repeats it."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from rich import box
from rich.table import Table
from rich.text import Text

from study.report import labels
from study.report.analysis import Analysis
from study.report.views import rows_of
from study.results.by_cell.cells import group_cells
from study.results.by_trial.causes import CAUSES, CONVERGENCES
from study.results.by_trial.verdicts import COUNTEREXAMPLES, VERDICTS
from study.store.formats import Model
from study.support import wording
from study.support.display import Display
from study.tracking.target import Target

_COUNTED: dict[str, Iterable[str]] = {
    "verdict": VERDICTS,
    "convergence": CONVERGENCES,
    "cause": CAUSES,
}
_COUNTED |= {"counterexample": COUNTEREXAMPLES}


class RunSummary(Model):
    """The counts, findings and caveats that a run prints last."""

    tables: list[list[list[str]]]  # Each has a heading row first.
    findings: list[str]
    headline: str  # the finding that says how the study stands
    caveats: list[str]
    crashes: list[tuple[str, int]]  # the commonest causes, and their counts

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        scope = analysis.scope
        return cls(
            tables=[rows for item in _COUNTED.items() if (rows := _count_table(analysis, *item))],
            findings=analysis.findings,
            headline=analysis.headline,
            caveats=scope.caveats,
            crashes=Counter(row["error"] for row in scope.failed).most_common(3),
        )

    def show(self, path: Path, target: Target, display: Display) -> None:
        display.say()
        for heading, *rows in self.tables:
            table = Table(*heading, box=box.SIMPLE_HEAD, show_edge=False)
            for row in rows:
                table.add_row(*map(Text, row))
            display.console.print(table, "")
        for finding in self.findings:
            say = display.announce if finding == self.headline else display.paragraph
            say(finding)
        display.say()
        display.say(f"Report   {path / 'report.html'}")
        display.say(f"Table    {path / 'results.csv'}")
        display.say(f"Figures  {path / 'figures'}")
        if (path / "logs").exists():
            display.say(f"Prints   {path / 'logs'}")
        browse = f"capacity-study ui {display.quoted(target.root)}"
        display.say(f"MLflow   {target if target.remote else browse}")
        for caveat in self.caveats:
            display.warn(caveat)
        for cause, count in self.crashes:
            display.warn(f"{wording.counted(count, 'trial')}: {cause} (see {path / 'failures'})")


def _count_table(analysis: Analysis, column: str, names: Iterable[str]) -> list[list[str]]:
    """Count the learners by family and by their value in a column, if any has a value."""
    key, cells = analysis.by_family.panel or "learner.family", analysis.cells
    counts = {
        value: Counter(row.get(column) for row in rows_of(group))
        for (value,), group in group_cells(cells, [key]).items()
    }
    present = [name for name in names if any(found[name] for found in counts.values())]
    rows = [[f"{column.capitalize()} by {labels.short_label(key)}", *present]]
    for value, found in counts.items():
        rows.append([labels.value(key, value), *(str(found[name]) for name in present)])
    return rows if present else []
