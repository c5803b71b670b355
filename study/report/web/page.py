"""report.html: one file that holds its charting library, and fetches nothing."""

import base64
from collections import Counter
from functools import cache
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from study.report import labels
from study.report.analysis import Analysis
from study.report.figures.catalog import Rendered
from study.report.figures.colours import judged_seeds
from study.report.web.explorer import explorer_data
from study.report.web.mistakes import mistakes
from study.results.by_cell.cells import T
from study.results.by_cell.comparisons import usual_measure
from study.results.by_cell.statistics import mean_and_sd, wilson
from study.results.by_cell.summary import frontier_note
from study.results.by_trial.causes import CAUSES, CONVERGENCES
from study.results.by_trial.columns import MEASURES
from study.results.by_trial.verdicts import VERDICTS
from study.support.wording import counted
from study.tracking.target import RunsPage

MAX_ROWS = 500  # of a table; the CSV files hold the rest
PIXELS = 105  # for an inch of a figure
_FIRST = ("atlas", "accuracy", "map")  # the figures that stand above the frontier
_WEB = Path(__file__).parent


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_WEB),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals["asset"] = lambda name: (_WEB / name).read_text(encoding="utf-8")
    return environment.get_template("page.html")


def page(analysis: Analysis, figures: list[Rendered], runs: RunsPage | None = None) -> str:
    scope, cells = analysis.scope, analysis.cells
    rows = [row for cell in cells for row in cell.rows]
    extras = [measure.name for measure in MEASURES.values() if measure.shown]
    versions = {item for record in scope.records.values() for item in record.versions.items()}
    return _template().render(
        analysis=analysis,
        scope=scope,
        data=explorer_data(analysis) | {"mlflow": runs and runs._asdict()} if rows else None,
        plotly=get_plotlyjs,
        maps=[figure for figure in figures if figure.name.startswith(_FIRST)],
        figures=[figure for figure in figures if not figure.name.startswith(_FIRST)],
        mistakes=mistakes(cells, scope.records),
        frontier_keys=[key for key in analysis.axes.keys if key != T],
        extras=[name for name in extras if any(row.get(name) is not None for row in rows)],
        usual=usual_measure(cells),
        alone=labels.one_seed(cells),
        T=T,
        crashes=Counter(row["error"] for row in scope.failed).most_common(20),
        versions=sorted(versions),
        verdicts=VERDICTS.values(),
        causes=CAUSES,
        convergences=CONVERGENCES,
        judged_seeds=judged_seeds,
        frontier_note=frontier_note,
        max_rows=MAX_ROWS,
        pixels=PIXELS,
        mean_and_sd=mean_and_sd,
        wilson=wilson,
        labels=labels,
        counted=counted,
    )
