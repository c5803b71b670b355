"""A study's findings, as sentences computed from its cells."""

from collections import Counter
from collections.abc import Mapping

from study.report import labels
from study.report.findings.by_task import task_findings
from study.report.findings.causes import cause_findings
from study.report.findings.effects import effect
from study.report.findings.leader import leader_findings
from study.report.findings.rules import rules_findings
from study.report.findings.shortest_length import length_findings
from study.report.views import View
from study.results.by_cell.cells import Axes, Cell, T, all_on_tokens, levels
from study.results.by_cell.confounders import names_task
from study.results.by_cell.ranking import ranking
from study.results.by_trial.tables import Row
from study.results.by_trial.verdicts import JUDGED, TRIED, VERDICTS
from study.settings.datasets.cells import fits_on_training
from study.store.formats import Record
from study.support import wording


def findings(
    cells: list[Cell], records: Mapping[str, Record], main: View | None, axes: Axes | None = None
) -> list[str]:
    """The sentences, with the leader first. `axes` are those to speak of, and `main` their map."""
    rows = [row for cell in cells for row in cell.rows]
    if not rows:
        return [tally(cells)]
    if not any(row["verdict"] in JUDGED for row in rows):
        return [tally(cells), "None could be judged, so this study says nothing on generalization."]
    ranked = ranking(cells, axes.keys, records) if axes else None
    sentences = leader_findings(ranked, cells) if ranked else []
    sentences += [tally(cells), f"{_teachers(cells, records)} {_seeds(cells)}".strip()]
    sentences += _by_realizability(rows) + cause_findings(rows) + _attempts(rows)
    sentences += _controls(cells) + rules_findings(cells)
    if not (main and axes):
        return sentences
    told, outcomes = _where_it_generalizes(cells, main.along(T), axes.keys)
    if ranked:  # The ranking has compared these, if it counts every cell.
        whole = len(ranked.cells) * len(ranked.cells[0]) == len(cells)
        told += ranked.keys[:1] if whole else []
    effects = (effect(cells, axes.keys, key, records) for key in axes.keys if key not in told)
    return [*sentences, *filter(None, effects), *outcomes]


def tally(cells: list[Cell]) -> str:
    """How many learners have each verdict, and what the verdicts mean."""
    rows = [row for cell in cells for row in cell.rows]
    if not rows:
        return "No trial of the map has finished, so there is no finding yet."
    counts = Counter(row["verdict"] for row in rows)
    verdicts = wording.listing(
        f"{counts[name]:,} {verdict.many if counts[name] > 1 else verdict.one}"
        for name, verdict in VERDICTS.items()
        if counts[name]
    )
    learners = wording.counted(len({row["id"] for row in rows}), "learner")
    if len({row["id"] for row in rows}) < len(rows):  # as along an axis of tolerances
        learners = f"{len(rows):,} verdicts on {learners}"
    if not any(counts[verdict] for verdict in JUDGED):
        return f"Of {learners}, {verdicts}."
    return (
        f"Of {learners}, {verdicts}. {_criterion(cells)} T is the training length, and the best "
        "guess that ignores the input has a normalized error of 1."
    )


def _where_it_generalizes(
    cells: list[Cell], main: View, keys: list[str]
) -> tuple[list[str | None], list[str]]:
    """The axes that need no further sentence, and the sentences."""
    on_tokens = all_on_tokens(cells)
    if main.x != T or (on_tokens and not any(cell.generalizes for cell in main.cells)):
        task_keys = [key for key in keys if names_task(key, cells)]
        return list(task_keys), task_findings(cells, task_keys, keys)
    sentences = length_findings(main)
    if main.held:
        sentences.insert(0, f"What follows holds {labels.assignments(main.held)}.")
    elif len(main.cells) < len(cells):
        part = f"{len(main.cells)} of {len(cells)} cells"
        sentences.insert(0, f"What follows is of the first map: {part}.")
    # These sentences leave out the accuracy, so on tokens each axis still gets its own.
    return [] if on_tokens else [main.x, main.y, main.panel], sentences


def _teachers(cells: list[Cell], records: Mapping[str, Record]) -> str:
    counts = {r.teacher_parameters for cell in cells for r in cell.among(records)}
    if not (taught := [cell for cell in cells if "teacher.family" in cell.settings]):
        return ""

    def values(name: str) -> str:
        return labels.span([x for x in levels(taught, f"teacher.{name}") if x is not None])

    sizes = []
    if state := values("state_dim"):  # A teacher of the user's has only its count of parameters.
        layers, blocks = values("hidden_layers"), values("blocks")
        sizes = [f"state size {state}", f"width {values('width')}"]
        sizes.append("1 hidden layer" if layers == "1" else f"{layers} hidden layers")
        if blocks != "1":
            sizes.append(f"{blocks} blocks")
    if parameters := labels.span(sorted(count for count in counts if count is not None)):
        sizes.append(f"{parameters} parameters")
    return f"The teacher has {wording.listing(sizes)}." if sizes else ""


def _seeds(cells: list[Cell]) -> str:
    if labels.one_seed(cells):
        return "Each cell has one seed, so nothing here shows how much a result varies."
    return f"Each cell has {labels.span(sorted({cell.planned for cell in cells}))} seeds."


def _by_realizability(rows: list[Row]) -> list[str]:
    parts = []
    for kind in (True, False):
        tried = [row for row in rows if row["realizable"] == kind and row["verdict"] in TRIED]
        if not tried:
            return []
        good = sum(row["verdict"] == "generalizes" for row in tried)
        unsettled = labels.unsettled(sum(row["cause"] == "unsettled" for row in tried))
        parts.append(f"{good:,} of {len(tried):,}{' generalize' if kind else ''}{unsettled}")
    return [
        f"Of the learners that are sure to be able to represent the labels, {parts[0]}; of the "
        f"others, {parts[1]}."
    ]


def _attempts(rows: list[Row]) -> list[str]:
    attempts = {row["id"]: row["attempts"] for row in rows if row.get("attempts", 1) > 1}
    if not attempts:
        return []
    return [
        f"{wording.counted(len(attempts), 'learner')} stalled and started again, with up to "
        f"{max(attempts.values())} attempts. Each kept the one that fitted its training data best."
    ]


def _criterion(cells: list[Cell]) -> str:
    def stated(key: str, otherwise: str, unit: str = "") -> str:
        values = levels(cells, key)
        return unit + labels.value(key, values[0]) if len(values) == 1 else otherwise

    whole = "An example is right only if its whole answer is."
    if on_training := sum(fits_on_training(cell.settings) for cell in cells):
        where = "The" if on_training == len(cells) else "Where no example is held out, the"
        whole += f" {where} fit is measured on the training examples."
    keep = "To generalize is to keep the normalized error"
    within = f"within {stated('eval.tolerance', 'the tolerance')}"
    if all(cell.settings.get("data.test_file") for cell in cells):
        return f"{whole} {keep} on the test file {within}.{_left_out(cells)}"
    if all_on_tokens(cells):
        end = stated("eval.length", "the test length", "length ")
        return f"{whole} {keep} {within} from T up to {end}."
    end = stated("eval.length", "the test length", "position ")
    unseen = " on unseen combinations" if levels(cells, "data.split") == ["composition"] else ""
    return f"{keep} {within} from T up to {end}{unseen}."


def _left_out(cells: list[Cell]) -> str:
    """Return a sentence on the test examples that do not count, after a space, if there are any."""
    counts = levels(cells, "eval.left_out")
    if not any(counts):
        return ""
    most = wording.counted(max(counts), "example")
    return (
        f" The test leaves out {'up to ' if len(counts) > 1 else ''}{most} whose input is not new."
    )


def _controls(cells: list[Cell]) -> list[str]:
    """Tells a failure to represent from a failure to extrapolate."""
    able = [
        row["control_nmse"] <= row["eval.tolerance"]
        for cell in cells
        for row in cell.rows
        if row["verdict"] in JUDGED
        and row["verdict"] != "generalizes"
        and row.get("control_nmse") is not None
    ]
    if not able:
        return []
    return [
        f"Of {wording.counted(len(able), 'failing learner')} with a control, {sum(able):,} "
        f"come{'s' * (sum(able) == 1)} within the tolerance when trained at the test length"
        + (": there, capacity is not what failed." if any(able) else ".")
    ]
