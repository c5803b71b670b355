"""Plans, by which a grid or a search asks for trials."""

from collections.abc import Iterable, Iterator

from study.results.by_trial.columns import Row
from study.results.by_trial.tables import trial_row
from study.settings.dotted import Settings
from study.settings.trials import Trial, controls
from study.store.folder import Folder
from study.store.formats import Entry

# A plan yields entries, and is asked for more once all their trials have finished or failed. A grid
# yields once, and a search reads the results and yields again.
Plan = Iterator[list[Entry]]


def map_entries(cells: Iterable[Settings], seeds: list[int]) -> list[Entry]:
    """Return an entry for each cell, and then one for each of their controls."""
    cells = list(cells)
    entries = [Entry.of("map", cell, seeds) for cell in cells]
    return entries + [Entry.of("control", cell, seeds) for cell in controls(cells)]


def stored_row(folder: Folder, entry: Entry, trial: Trial) -> Row:
    """Return the row of a trial that has its record or its failure."""
    stored = folder.record(trial.id) or folder.failure(trial.id)
    assert stored is not None
    return trial_row(entry.role, entry.settings, trial.seed, stored)
