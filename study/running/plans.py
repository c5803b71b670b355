"""Plans, by which a grid or a search asks for trials."""

from collections.abc import Iterable, Iterator

from study.settings.dotted import Settings
from study.settings.trials import controls
from study.store.formats import Entry

# A plan yields entries, and is asked for more once all their trials have finished or failed. A grid
# yields once, and a search reads the results and yields again.
Plan = Iterator[list[Entry]]


def map_entries(cells: Iterable[Settings], seeds: list[int]) -> list[Entry]:
    """Return an entry for each cell, and then one for each of their controls."""
    cells = list(cells)
    entries = [Entry.of("map", cell, seeds) for cell in cells]
    return entries + [Entry.of("control", cell, seeds) for cell in controls(cells)]
