"""The trials that a study's grid asks for."""

from collections.abc import Iterable

from study.settings.catalog import Settings
from study.settings.trials import controls
from study.store.formats import Entry


def map_entries(cells: Iterable[Settings], seeds: list[int]) -> list[Entry]:
    """The cells, then their controls."""
    cells = list(cells)
    entries = [Entry.of("map", cell, seeds) for cell in cells]
    return entries + [Entry.of("control", cell, seeds) for cell in controls(cells)]
