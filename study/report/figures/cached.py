"""Rendering only the figures whose cells have changed, as a large map takes seconds."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial

import matplotlib
from pydantic_core import from_json, to_json

from study.report.analysis import Analysis
from study.report.figures import catalog
from study.report.figures.catalog import Rendered
from study.report.figures.common.theme import Theme
from study.report.views import View
from study.results.by_cell.cells import Cell
from study.results.records import Records
from study.store.cache import Cache
from study.store.files import checksum


def render_changed(analysis: Analysis, theme: Theme, stored: Cache) -> list[Rendered]:
    """Return what `catalog.render` gives, taking unchanged figures from `stored`, and save that."""
    describe = cache(_describe_cell)
    sources = {
        name: _source(draw, theme, describe) for name, draw in catalog.list_drawings(analysis)
    }
    found = {name: stored.get(name, source) for name, source in sources.items() if source}
    figures = {name: _decode(name, encoded) for name, encoded in found.items() if encoded}
    for figure in catalog.render(analysis, theme, only=sources.keys() - figures.keys()):
        figures[figure.name] = figure
        if source := sources[figure.name]:
            stored.put(figure.name, source, _encode(figure))
    stored.save(figures)
    return [figures[name] for name in sources if name in figures]


def _source(draw: object, theme: Theme, describe: Callable[[Cell], str]) -> str | None:
    """Return a digest of a drawing's function and all its arguments, or None if one is unknown.

    A figure is a function of those and of the theme alone.
    """

    def plain(value: object) -> object:
        if isinstance(value, Cell) and isinstance(value.stored, Records):
            return describe(value)
        if isinstance(value, View):
            return [plain(getattr(value, field.name)) for field in fields(value)]
        if isinstance(value, Records):
            return value.checksums
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, dict):
            return [(key, plain(x)) for key, x in value.items()]
        if isinstance(value, str | int | float | None):
            return value
        raise TypeError

    if not isinstance(draw, partial):
        return None
    try:
        arguments = plain([draw.args, draw.keywords])
    except TypeError:
        return None
    return checksum(to_json([draw.func.__name__, arguments, repr(theme), matplotlib.__version__]))


def _describe_cell(cell: Cell) -> str:
    assert isinstance(cell.stored, Records)
    records = [cell.stored.checksums.get(row["id"]) for row in cell.rows]
    return checksum(to_json([cell.settings, cell.planned, cell.rows, records]))


def _encode(figure: Rendered) -> bytes:
    heading = [figure.heading, figure.caption, figure.inches, len(figure.png)]
    return to_json(heading) + b"\n" + figure.png + figure.pdf


def _decode(name: str, encoded: bytes) -> Rendered:
    line, _, files = encoded.partition(b"\n")
    heading, caption, inches, size = from_json(line)
    return Rendered(name, heading, caption, inches, files[:size], files[size:])
