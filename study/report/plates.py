"""Which figures a study gets, and their files."""

import io
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib.style
from fontTools.subset import Options

from study.report import style
from study.report.accuracy import CURVES, accuracy_plate, atlas_plate, on_tokens
from study.report.analysis import Analysis
from study.report.gap import GAP
from study.report.learners import identification_plate, sequence_plate
from study.report.maps import map_plate
from study.report.rules import RULE_SIZES, frames_plate, rules_plate
from study.report.searches import search_plates
from study.report.style import Plate
from study.report.trends import axis_plate, parameters_plate, position_plate
from study.report.views import best_with
from study.results.cells import SIZES
from study.support.environment import replaced
from study.support.forks import forked_map

# A PDF holds glyphs that are already placed. Cutting these tables of a font down to its glyphs
# would take a third of a report's time.
_LAYOUT_TABLES = ("GSUB", "GPOS", "GDEF")


class Rendered(NamedTuple):
    name: str
    heading: str
    caption: str
    png: bytes
    pdf: bytes


def _plates(analysis: Analysis) -> Iterator[Plate | None]:
    yield from search_plates(analysis.accounts)
    tokens, keys = on_tokens(analysis.cells), analysis.axes.keys
    yield atlas_plate(tokens, keys)
    for curve in CURVES:
        yield accuracy_plate(tokens, keys, analysis.results.records, curve)
    for number, view in enumerate(analysis.views, 1):
        yield map_plate(view.thinned(), "map" if number == 1 else f"map_{number}")
    if not any("horizon" in row for cell in analysis.cells for row in cell.rows):
        return  # Nothing was measured.
    if analysis.views:
        yield from _trends(analysis)
    yield identification_plate(analysis.by_family)
    yield sequence_plate(analysis.by_family, analysis.results.records, analysis.axes.keys)
    yield rules_plate(analysis.cells, analysis.results.records, analysis.axes.keys)
    yield frames_plate(analysis.cells, analysis.results.records)


def _trends(analysis: Analysis) -> Iterator[Plate]:
    records, main = analysis.results.records, analysis.views[0]
    arguments = [key for key in analysis.axes.keys if key.startswith("learner.args.")]
    sized = best_with(analysis.options, [*SIZES, *RULE_SIZES, *arguments])
    if sized and any("parameters" in row for cell in sized.cells for row in cell.rows):
        yield parameters_plate(sized, records)
    elif main.x and GAP not in (main.x, main.y):
        yield axis_plate(main.along(main.x).thinned(), "errors")
    yield position_plate(main.along(main.x), records)
    if gapped := best_with(analysis.options, [GAP]):
        yield axis_plate(gapped.thinned(), "gap")


def _rendered(plate: Plate) -> Rendered:
    png, pdf = io.BytesIO(), io.BytesIO()
    plate.figure.get_layout_engine().execute(plate.figure)  # type: ignore[union-attr]
    plate.figure.set_layout_engine(None)  # Once is enough for both files.
    plate.figure.savefig(png, format="png")
    plate.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Rendered(plate.name, plate.heading, plate.caption, png.getvalue(), pdf.getvalue())


def render(analysis: Analysis) -> list[Rendered]:
    # From matplotlib's defaults, so that a user's matplotlibrc does not restyle the figures.
    with (
        matplotlib.style.context(["default", style.RC]),
        warnings.catch_warnings(),
        replaced(Options, _drop_tables_default=[*Options().drop_tables, *_LAYOUT_TABLES]),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        return forked_map(_rendered, filter(None, _plates(analysis)))
