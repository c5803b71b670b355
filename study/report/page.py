"""report.html: one file, with no script and nothing to fetch."""

import base64
from collections import Counter
from pathlib import Path

import jinja2

from study.report import words
from study.report.analysis import Analysis
from study.report.mistakes import mistakes
from study.report.plates import Rendered
from study.results.causes import CAUSES, CONVERGENCES
from study.results.cells import T
from study.results.measures import MEASURES
from study.results.statistics import wilson
from study.results.summary import frontier_note
from study.results.verdicts import VERDICTS

MAX_ROWS = 2000  # of a table; the CSV files hold the rest
_FIRST = ("atlas", "accuracy", "map")  # the figures that stand above the frontier


def page(analysis: Analysis, figures: list[Rendered]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    results = analysis.results
    rows = [row for cell in analysis.cells for row in cell.rows]
    searched = results.manifest.search.space if results.manifest.search else {}
    extras = [measure.name for measure in MEASURES.values() if measure.shown]
    versions = {item for record in results.records.values() for item in record.versions.items()}
    return environment.get_template("page.html").render(
        analysis=analysis,
        results=results,
        maps=[figure for figure in figures if figure.name.startswith(_FIRST)],
        figures=[figure for figure in figures if not figure.name.startswith(_FIRST)],
        mistakes=mistakes(analysis.cells, results.records),
        keys=list(dict.fromkeys([*analysis.axes.keys, *searched])),
        frontier_keys=[key for key in analysis.axes.keys if key != T],
        extras=[name for name in extras if any(row.get(name) is not None for row in rows)],
        crashes=Counter(row["error"] for row in results.failed).most_common(20),
        versions=sorted(versions),
        verdicts=VERDICTS.values(),
        causes=CAUSES,
        convergences=CONVERGENCES,
        frontier_note=frontier_note,
        max_rows=MAX_ROWS,
        wilson=wilson,
        words=words,
    )
