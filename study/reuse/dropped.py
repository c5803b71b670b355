"""The finished trials that leave a study's tables when its file or the code changes."""

from collections.abc import Iterable, Iterator

from study.settings.datasets.files import PARTS
from study.settings.schema import SETTINGS
from study.settings.study_file.study import Study
from study.settings.training import DEFAULT
from study.settings.trials import computed
from study.store.folder import OUTDATED, Folder
from study.store.formats import Entry
from study.support import wording

EARLIER = "the earlier command"


def finished(folder: Folder, entries: Iterable[Entry]) -> set[str]:
    return {i for entry in entries for i in entry.ids}.intersection(folder.recorded())


def leaving(ids: set[str], planned: set[str], earlier: list[Entry]) -> set[str]:
    """Return those of the earlier trials that are not planned, even under the id of today."""
    gone = ids - planned
    for entry in (entry for entry in earlier if gone.intersection(entry.ids)):
        if all(key in SETTINGS for key in entry.settings):
            gone -= {i for i, t in zip(entry.ids, entry.trials(), strict=True) if t.id in planned}
    return gone


def at_risk(study: Study, folder: Folder, earlier: list[Entry]) -> set[str]:
    """The finished trials that leave unless the study plans them at its start.

    A search plans as it goes, so further ones may turn out to have left when it ends.
    """
    possible = still_wanted(earlier, study) if study.search else []
    return finished(folder, earlier) - {i for entry in possible for i in entry.ids}


def earlier_command(study: Study, earlier: list[Entry]) -> str:
    """Name the command that brings the earlier trials back."""
    if len(_with_todays_default(earlier, study)) < len(earlier):
        return f"{EARLIER} with train.recipe=quick"
    return EARLIER


def _with_todays_default(entries: list[Entry], study: Study) -> list[Entry]:
    """Leave out entries stored as "default", which meant quick, if the study's default is exact."""
    if not any(cell.is_exact_by_default for cell in study.cells):
        return entries
    return [entry for entry in entries if entry.settings["train.recipe"] != DEFAULT]


def on_leaving(count: int, folder: Folder, command: str = EARLIER) -> str:
    return (
        f"{folder.path} no longer asks for {wording.counted(count, 'finished trial')}, which its "
        f"tables and MLflow will leave out. The records stay, so {command} brings them back. To "
        "keep both studies, give one another name, as with name=NEW"
    )


def on_outdated(count: int, folder: Folder) -> str:
    return (
        "today's code computes other numbers than those of "
        f"{wording.counted(count, 'stored trial')}."
        f" A run trains such trials again, and keeps the old records in {folder.path / OUTDATED}"
    )


def still_wanted(entries: list[Entry], study: Study) -> Iterator[Entry]:
    """Those of the last run's entries that have the values which the search now gives some cell."""
    assert study.search
    digests = [part.digest for part in PARTS]  # They stand for the files that a cell names.
    cells = [([*cell.given, *digests], computed(cell.settings)) for cell in study.cells]
    for entry in _with_todays_default(entries, study):
        theirs, free = computed(entry.settings), set(study.search.space)
        if entry.role == "control":
            free.add("data.train_length")
        if entry.tuning:
            free.update(key for key in SETTINGS if key.startswith("eval."))
        if any(
            all(theirs.get(k) == ours.get(k) for k in given if k not in free)
            for given, ours in cells
        ):
            yield entry
