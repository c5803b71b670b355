"""Trying out, before a study starts, the cells that have outside code or data, or list a class."""

from study.settings.attachments import DIGEST_KEYS
from study.settings.dotted import Settings, section
from study.settings.grid import Given, make_cell
from study.settings.study_file import Study
from study.settings.training import lists
from study.settings.trials import Trial, digest

_DECISIVE = (
    *DIGEST_KEYS,
    *("data.dim", "data.train_length", "eval.length", "train.hidden_weight", "train.finish_steps"),
)


def vet(study: Study) -> None:
    """Raises `StudyError`. A study without such cells does not even import torch."""
    distinct = {}
    for cell in _cells(study):
        if lists(cell):
            distinct[digest([section(cell, "learner"), cell["data.dim"]])] = cell
        elif cell.keys() & {*DIGEST_KEYS.values(), "data.digits"}:
            decisive = {k: v for k, v in cell.items() if k in _DECISIVE or ".args." in k}
            distinct[digest(decisive)] = cell
    for cell in distinct.values():
        from study.trial import check

        check(Trial(cell, 0).carrying(study.context.attachments), study.context.source)


def _cells(study: Study) -> list[Settings]:
    """With a search, each searched setting at its ends too."""
    ends = [{k: x} for k, d in (study.search.space if study.search else {}).items() for x in d.ends]
    points = [cell.given | end for cell in study.cells for end in ends]
    searched = [
        make_cell({k: Given(x, "search") for k, x in p.items()}, study.context) for p in points
    ]
    return [cell.settings for cell in study.cells + searched]
