"""The parameters, tags and metrics of a study's MLflow runs."""

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from study.results.by_cell.cells import FAMILY_KEYS
from study.results.by_trial.causes import CAUSES
from study.results.by_trial.columns import COLUMNS, Row
from study.results.by_trial.verdicts import VERDICTS
from study.results.results import Results
from study.scores.normalized import nmse
from study.settings.catalog import family
from study.settings.dotted import Settings
from study.settings.trials import digest
from study.store.formats import Record
from study.tracking.annotations import JUDGEMENTS, NAME, NOTE, Tags, as_markdown, keep_edits

SUMMARY = "summary"  # the role and the name of the run that holds a study's report
POINTS = 25  # of each curve: a point costs about as much as a parameter
LARGEST = 1e30  # stands for infinity, which MLflow would store as 1.8e308 and fail to chart
SMALLEST = 1e-32  # stands for 0 in a logarithm
LONGEST_CELL = 200  # characters of a cell's name
LONGEST_NAME = 230  # of a run's. MLflow takes 250, and a hidden run's name gains a prefix.
# Parameters are text to MLflow, so the settings of the four main axes are metrics too, under short
# names: `metrics.capacity > 20` then filters, and any chart can take them as an axis.
_AXES = {
    "capacity": "learner.capacity",
    "hidden_layers": "learner.hidden_layers",
    "train_length": "data.train_length",
    "gap": "teacher.gap",
}
# MLflow's scatter plots have no log scale, so these are also logged as log10_NAME.
_LOGARITHMS = {"train_loss", "finish_nmse", "nmse_by_position", "nmse_by_length"}
_LOGARITHMS.add("counterexample_nmse_by_position")
_LOGARITHMS |= {name for name, column in COLUMNS.items() if column.log10}
_NOT_METRICS = {"seed", "numerics"} | {name for name, x in COLUMNS.items() if not x.tracked}
_SHORT = {"train_length": "T", "hidden_layers": "layers"}
_BY_LENGTH = ("accuracy", "token_accuracy")  # the curves of a test by length, beside its error
Point = tuple[str, float, int]  # a metric's name, value and step


@dataclass(frozen=True)
class RunContent:
    """Everything that one run should hold, but for its files."""

    params: dict[str, str]
    tags: Tags
    metrics: list[Point] = field(default_factory=list)

    @cached_property
    def fingerprint(self) -> str:
        return digest([self.params, self.metrics])

    @property
    def series(self) -> dict[str, dict[int, float]]:
        """Return each metric's values by step."""
        found: dict[str, dict[int, float]] = {}
        for name, value, step in self.metrics:
            found.setdefault(name, {})[step] = value
        return found

    def tags_keeping_edits(self, current: Tags) -> Tags:
        return keep_edits(current, self.tags, self.params)


def is_our_metric(metric: str) -> bool:
    """Return whether a record gives this metric, as opposed to a user who logged it."""
    return metric.removeprefix("log10_") in {*COLUMNS, *_AXES, *_LOGARITHMS}


def cell_name(settings: Settings, axes: list[str]) -> str:
    """Return a name such as "ssm capacity=32 T=4", of only what varies, as the UI cuts it short."""
    families = [key for key in FAMILY_KEYS if key in axes and key in settings]
    shown = [settings[key] for key in families]
    if len(set(shown)) == 1:
        shown = shown[:1]
    for key in axes:
        if key not in families and (value := settings.get(key)) is not None:
            short = re.sub(r"^((learner|data)(\.args)?|train)\.|^teacher\.(?=gap)", "", key)
            short = _SHORT.get(short, short)
            shown.append(f"{short}={value:.4g}" if isinstance(value, float) else f"{short}={value}")
    name = " ".join(shown)
    if len(name) > LONGEST_CELL:  # Two cells may differ only in the part that is cut off.
        return f"{name[: LONGEST_CELL - 9]}…{digest(name)[:8]}"
    return name


def initial_content(
    trial_id: str, settings: Settings, seed: int, role: str, axes: list[str]
) -> RunContent:
    """Return what a trial's run holds before training."""
    params = {key: str(value) for key, value in settings.items() if value is not None}
    cell, kind = cell_name(settings, axes), settings["learner.family"]
    name = [f"seed={seed}"]  # It comes first, as the UI shows only the start.
    if role != "map":
        name.append(f"({role})")
    if cell:
        name.append(cell)
    if kind not in cell.split():
        name.append(kind)
    tags = {"trial_id": trial_id, "role": role, "family": kind, "cell": cell or kind}
    tags[NAME] = " ".join(name)[:LONGEST_NAME]
    return RunContent(params | {"seed": str(seed)}, tags)


def trial_content(row: Row, record: Record | None, axes: list[str]) -> RunContent:
    """Return what the run of a trial holds once it has ended."""
    settings = {key: value for key, value in row.items() if "." in key}
    start = initial_content(row["id"], settings, row["seed"], row["role"], axes)
    tags = {name: str(row[name]) for name in JUDGEMENTS if row.get(name)}
    if row.get("pruned_at"):
        tags["pruned"] = "true"
    tags["realizable"] = str(row["realizable"]).lower()
    numbers = {name: row.get(key) for name, key in _AXES.items()}
    numbers["capacity"] = numbers["capacity"] or row.get("learner.state_dim")
    numbers |= {name: x for name, x in row.items() if "." not in name and name not in _NOT_METRICS}
    points = [(name, x, 0) for name, x in numbers.items() if type(x) in (int, float)]
    if record:
        points += _curves(row, record)
    return RunContent(start.params, start.tags | tags, _chartable(points, _LOGARITHMS))


def _curves(row: Row, record: Record) -> Iterator[Point]:
    """Yield the thinned curves of a trial's training and of its test, and then its tallies."""
    every = math.ceil(len(record.steps) / POINTS)
    losses = list(zip(record.loss, record.steps, strict=True))[::-every]
    yield from (("train_loss", loss, step) for loss, step in reversed(losses))
    if record.finish and (errors := record.finish.errors):
        yield from (("finish_nmse", errors[i], i) for i in _thinned(len(errors), 0))
    if measured := record.measurements:
        curves = {"nmse": nmse(measured).tolist()}
        if row.get("counterexample") == "found" and record.other_test:
            curves["counterexample_nmse"] = nmse(record.other_test).tolist()
        if measured.axis == "length":
            curves |= {name: measured.test[name] for name in _BY_LENGTH if name in measured.test}
        at_T = int(np.searchsorted(measured.points, row["data.train_length"]))
        for i in _thinned(len(measured.points), at_T):
            step = int(measured.points[i])
            yield from ((f"{name}_by_{measured.axis}", x[i], step) for name, x in curves.items())
        for table, name_of in family(row, "learner").count_tables.items():
            for (i, j), count in np.ndenumerate(measured.tables.get(table, [])):
                yield f"{table}/{name_of(row, i, j)}", count, 0


def summary_content(results: Results, findings: list[str]) -> RunContent:
    mapped = [row for row in results.rows if row["role"] == "map"]
    counts = Counter(row.get(column) for row in mapped for column in ("verdict", "cause"))
    note = as_markdown(filter(None, [results.manifest.question, *results.caveats, *findings]))
    tags = {"role": SUMMARY, NAME: SUMMARY, NOTE: note}
    return RunContent({}, tags, [(f"count_{x}", counts[x], 0) for x in (*VERDICTS, *CAUSES)])


def live_metrics(step: int, loss: float) -> list[Point]:
    """Return the metrics of a trial that is still training."""
    return _chartable([("live_loss", loss, step)], ["live_loss"])


def _chartable(points: Iterable[tuple[str, Any, int]], logarithms: Container[str]) -> list[Point]:
    """Return the points as finite numbers, and the log10 of those whose names are given."""
    finite = [
        (name, float(max(-LARGEST, min(x, LARGEST))), step)
        for name, x, step in points
        if not math.isnan(x)
    ]
    return finite + [
        (f"log10_{name}", math.log10(max(x, SMALLEST)), step)
        for name, x, step in finite
        if name in logarithms
    ]


def _thinned(length: int, kept: int) -> list[int]:
    """Return some indexes of a curve, more of them near its start, with `kept` and the next."""
    spread = np.linspace(1, math.sqrt(length), POINTS) ** 2
    indexes = [*(spread.round().astype(int) - 1).tolist(), kept, kept + 1]
    return sorted({min(i, length - 1) for i in indexes})
