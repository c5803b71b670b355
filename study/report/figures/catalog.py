"""Which figures a study gets, and their files."""

import io
from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import NamedTuple

from fontTools.subset import Options

from study.report.analysis import Analysis
from study.report.figures.accuracy import CURVES, accuracy_plate, atlas_plate, on_tokens
from study.report.figures.curves import position_plate
from study.report.figures.gap import GAP
from study.report.figures.layout import Plate, Sheet
from study.report.figures.learners import identification_plate, sequence_plate
from study.report.figures.maps import map_plate
from study.report.figures.rules import RULE_SIZES, frames_plate, rules_plate
from study.report.figures.searches import search_plates
from study.report.figures.theme import Theme
from study.report.figures.trends import axis_plate, horizon_plate, parameters_plate
from study.report.views import best_with
from study.results.by_cell.cells import SIZES, T, is_ordered
from study.support.environment import replaced
from study.support.errors import StudyError
from study.support.forks import forked_map

# A PDF holds glyphs that are already placed. Cutting these tables of a font down to its glyphs
# would take a third of a report's time.
_LAYOUT_TABLES = ("GSUB", "GPOS", "GDEF")
Drawings = Iterator[tuple[str, Callable[[], Plate | None]]]  # None stands for nothing to show.


class Rendered(NamedTuple):
    name: str
    heading: str
    caption: str
    inches: float  # its width, at the usual font
    png: bytes
    pdf: bytes


def _drawings(analysis: Analysis) -> Drawings:
    yield from search_plates(analysis.search_summaries)
    cells, records = analysis.cells, analysis.scope.records
    tokens, keys = on_tokens(cells), analysis.axes.keys
    yield "atlas", partial(atlas_plate, tokens, keys)
    for curve in CURVES:
        yield curve, partial(accuracy_plate, tokens, keys, records, curve)
    for number, view in enumerate(analysis.views, 1):
        name = "map" if number == 1 else f"map_{number}"
        yield name, partial(map_plate, view.thinned(), name)
    if not any("horizon" in row for cell in cells for row in cell.rows):
        return  # Nothing was measured.
    if analysis.views:
        yield from _trends(analysis)
    yield "identification", partial(identification_plate, analysis.by_family)
    yield "sequence", partial(sequence_plate, analysis.by_family, records, keys)
    yield "rules", partial(rules_plate, cells, records, keys)
    yield "frames", partial(frames_plate, cells, records)


def _trends(analysis: Analysis) -> Drawings:
    records, main = analysis.scope.records, analysis.views[0]
    main = main.along(main.x).coloured().thinned()
    arguments = [key for key in analysis.axes.keys if key.startswith("learner.args.")]
    sizes = [key for key in (*SIZES, *RULE_SIZES, *arguments) if is_ordered(analysis.cells, key)]
    sized = best_with(analysis.options, sizes)
    if sized and any("parameters" in row for cell in sized.cells for row in cell.rows):
        yield "parameters", partial(parameters_plate, sized.coloured().thinned(), records)
    elif main.x and GAP not in (main.x, main.y):
        yield "errors", partial(axis_plate, main, "errors")
    reach = best_with(analysis.options, [T, *sizes])
    yield "horizon", partial(horizon_plate, reach.coloured().thinned() if reach else main)
    yield "position", partial(position_plate, main, records)
    if gapped := best_with(analysis.options, [GAP]):
        yield "gap", partial(axis_plate, gapped.coloured().thinned(), "gap")


def _plates(analysis: Analysis, only: Container[str] | None = None) -> Iterator[Plate]:
    wanted = (draw for name, draw in _drawings(analysis) if only is None or name in only)
    return filter(None, (draw() for draw in wanted))


def _rendered(plate: Plate) -> Rendered:
    png, pdf, sheet = io.BytesIO(), io.BytesIO(), plate.figure
    sheet.get_layout_engine().execute(sheet)  # type: ignore[union-attr]
    sheet.set_layout_engine(None)  # Once is enough for both files.
    sheet.savefig(png, format="png")
    sheet.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    texts = plate.name, plate.heading, plate.caption
    return Rendered(*texts, sheet.width, png.getvalue(), pdf.getvalue())


def render(analysis: Analysis, look: Theme, only: Container[str] | None = None) -> list[Rendered]:
    with (
        look.applied(),
        replaced(Options, _drop_tables_default=[*Options().drop_tables, *_LAYOUT_TABLES]),
    ):
        return forked_map(_rendered, _plates(analysis, only))


def files_of(figures: list[Rendered], suffix: str = "") -> dict[str, bytes]:
    """By their paths in a study's folder."""
    return {
        f"figures/{f.name}{suffix}.{kind}": getattr(f, kind)
        for f in figures
        for kind in ("png", "pdf")
    }


def figure(analysis: Analysis, look: Theme, name: str) -> Sheet:
    with look.applied():
        for plate in _plates(analysis, [name]):
            # Ticks are made on drawing, and take the style that holds then.
            plate.figure.draw_without_rendering()
            return plate.figure
        names = [plate.name for plate in _plates(analysis)]
    raise StudyError(
        f"figure: {analysis.scope.name} has no figure named {name}; it has "
        f"{', '.join(names) or 'none yet'}"
    )
