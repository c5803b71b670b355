"""Real wrong answers on token tasks, for the page."""

from collections.abc import Mapping
from typing import NamedTuple

from study.results.by_cell.cells import Cell
from study.results.by_trial.tables import Row
from study.scores.normalized import mean
from study.store.formats import Measurements, Record

MAX_CELLS = 200


class Shown(NamedTuple):
    cell: Cell
    seed: int
    length: int
    prompt: str
    pairs: list[tuple[str, str]]  # each token of the answer, and the learner's


def mistakes(cells: list[Cell], records: Mapping[str, Record]) -> list[Shown]:
    """Return each cell's mistakes, from the median seed among the seeds that made any."""
    shown = []
    for cell in cells[:MAX_CELLS]:
        erring = [
            (_rank(row, measured), row["seed"], measured.mistakes)
            for row in cell.rows
            if row["id"] in records
            and (measured := records[row["id"]].measurements)
            and measured.mistakes
        ]
        if erring:
            _, seed, made = sorted(erring, key=lambda entry: entry[:2])[len(erring) // 2]
            for wrong in made:
                pairs = list(zip(wrong.answer.split(), wrong.given.split(), strict=True))
                shown.append(Shown(cell, seed, wrong.length, wrong.prompt, pairs))
    return shown


def _rank(row: Row, measured: Measurements) -> tuple[float, float]:
    """Order seeds from best to worst, by their accuracy on the unseen and then by all their errors.

    The error at the last length would not do, as most seeds get every example wrong there.
    """
    return -(row.get("unseen_accuracy") or 0), mean(measured.test, "error")
