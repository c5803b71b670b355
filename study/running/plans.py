"""Plans: what a study asks to have run."""

from collections.abc import Iterable, Iterator

from study.settings.dotted import Settings
from study.settings.trials import controls
from study.store.formats import Entry

# Yields entries, and is asked for more once each of their trials has finished or failed. A grid
# yields once; a search reads the results and yields again.
Plan = Iterator[list[Entry]]


def map_entries(cells: Iterable[Settings], seeds: list[int]) -> list[Entry]:
    """The cells, then their controls."""
    cells = list(cells)
    entries = [Entry.of("map", cell, seeds) for cell in cells]
    return entries + [Entry.of("control", cell, seeds) for cell in controls(cells)]
