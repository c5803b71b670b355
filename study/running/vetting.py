"""Trying out, before a study starts, the cells that have code or data from outside."""

from study.settings.attachments import DIGEST_KEYS
from study.settings.dotted import Settings
from study.settings.grid import Given, make_cell
from study.settings.study_file import Study
from study.settings.trials import Trial, digest

_DECISIVE = (*DIGEST_KEYS, "data.dim", "data.train_length", "eval.length", "train.hidden_weight")


def vet(study: Study) -> None:
    """Raises `StudyError`. A study without such cells does not even import torch."""
    distinct = {}
    for cell in _cells(study):
        if cell.keys() & {*DIGEST_KEYS.values(), "data.digits"}:
            distinct[digest({k: v for k, v in cell.items() if k in _DECISIVE or ".args." in k})] = (
                cell
            )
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
