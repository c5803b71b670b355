"""The findings on which learners fit, and on what it took."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from study.report import labels
from study.results.by_cell.cells import Cell, any_unfitted
from study.results.by_trial.columns import Row
from study.settings.catalog import task
from study.support import wording

MAX_NAMED = 12  # cells that a finding names
_REMEDIES = {
    "none": "in the first attempt",
    "more_steps": "with more steps",
    "lower_rate": "at a lower rate",
    "higher_rate": "at a higher rate",
    "curriculum": "with a curriculum",
    "new_draw": "from a new draw",
}


def share_findings(cells: list[Cell], keys: list[str]) -> Iterator[str]:
    """Give the seeds that fit, and of those the seeds that generalize, where accuracy is scored."""
    cells = [cell for cell in cells if task(cell.settings).accuracy and cell.measured]
    if len(cells) < 2 or not any_unfitted(cells) or not any(cell.fitted for cell in cells):
        return
    text = f"Over all cells, {_shares(cells)}."
    if len(cells) > MAX_NAMED:
        yield f"{text} The map and summary.csv give both shares for each cell."
        return
    names = defaultdict(list)
    for cell in cells:
        names[_shares([cell])].append(labels.name(cell.settings, keys))
    yield " ".join([text, *(f"For {wording.listing(x)}, {shares}." for shares, x in names.items())])


def _shares(cells: list[Cell]) -> str:
    fitted, good = sum(x.fitted for x in cells), sum(x.verdicts["generalizes"] for x in cells)
    seeds = wording.counted(sum(cell.measured for cell in cells), "seed")
    text = f"{fitted:,} of {seeds} {labels.conjugate('fit', fitted)}"
    return (
        f"{text}, and {good:,} of those {labels.conjugate('generalize', good)}" if fitted else text
    )


def until_fit_findings(rows: list[Row]) -> Iterator[str]:
    """Say how many steps the fits took, which remedies gave them, and which budget gave none."""
    rows = list({row["id"]: row for row in rows if "steps_to_fit" in row}.values())
    if fitted := [row for row in rows if row["steps_to_fit"] < math.inf]:
        median = statistics.median(row["steps_to_fit"] for row in fitted)
        used, learners = Counter(x["remedy"] for x in fitted), wording.counted(len(rows), "learner")
        how = wording.listing(f"{used[x]:,} {text}" for x, text in _REMEDIES.items() if used[x])
        yield (
            f"Training's own check of the fit, which is stricter than the verdict's, stopped "
            f"{len(fitted):,} of {learners}, after a median of {median:,.0f} steps: {how}."
        )
    if any(row["train.overtrain"] == 1 for row in fitted):
        yield "Training on after the fit, with train.overtrain, can change the verdicts."
    if short := [x for x in rows if x["curriculum_steps"] and x["train.curriculum"] is not True]:
        yield (
            f"As a remedy, {wording.counted(len(short), 'learner')} started on short examples, "
            "which can change what is learned. The column curriculum_steps marks them."
        )
    if unlearned := [row for row in rows if row["cause"] == "unlearned"]:
        budget = labels.value_range(sorted({row["train.max_steps"] for row in unlearned}))
        yield (
            f"{wording.counted(len(unlearned), 'learner')} did not fit within {budget} steps. "
            "Raising train.max_steps gives them more, and leaves the fitted ones alone."
        )
