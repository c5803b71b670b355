"""The command `evaluate`, which tests stored learners at another length or on another region."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from study.preflight.trust import allow_code
from study.report.scope import Scope
from study.results.by_cell.cells import Cell
from study.results.by_trial.causes import revise_causes
from study.results.by_trial.columns import Row
from study.results.by_trial.tables import final_error, to_csv, trial_row, trials_frame
from study.results.curves import curves_frame
from study.results.results import Results
from study.running.progress import Progress
from study.running.trained_learners import trained_learners, with_weights
from study.settings import estimates
from study.settings.datasets.checks import check_test_length
from study.settings.document import from_python
from study.settings.dotted import Settings, SettingsConflict
from study.settings.resolve import check_lengths, check_region, has_regions
from study.settings.schema import SETTINGS
from study.settings.study_file.concealment import without_private_text
from study.settings.study_file.resources import Resources
from study.settings.trials import Trial, control_of, digest, tolerances
from study.store.folder import Folder
from study.store.formats import Failure, Record
from study.store.output_files import Files, OutputFiles
from study.support import wording
from study.support.display import Display
from study.support.errors import StudyError
from study.support.paths import typed_path, with_original_paths
from study.support.privacy.secrets import one_line

_FIGURES = ("accuracy", "horizon", "position")


class _Retest(NamedTuple):
    id: str  # that the trial has in the study
    role: str
    trial: Trial  # under the new test
    record: Record
    refusal: str | None  # why this learner cannot take that test


def evaluate(
    path: str | os.PathLike[str],
    length: int | None = None,
    *,
    region: str | None = None,
    sequences: int | None = None,
    trust_code: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Test a study's learners again, write the new tables, and return the rows of results.csv.

    What is left out stays as each trial had it. A learner whose test fails gets a warning, and a
    row with the verdict "failed". Code that this user has not run before needs `trust_code`.
    """
    asked = {"length": length, "region": region, "sequences": sequences}
    changes = {
        f"eval.{name}": SETTINGS[f"eval.{name}"].kind.read(f"--{name}", from_python(x, "evaluate"))
        for name, x in asked.items()
        if x is not None
    }
    results, display = Results(Folder(typed_path(path))), Display(quiet)
    retests = list(_plan_retests(results, changes))
    if not retests:
        raise StudyError(f"{path}: no trial has finished, so there is nothing to evaluate")
    if all(retest.refusal for retest in retests):
        raise StudyError(f"evaluate: {retests[0].refusal}")
    allow_code(results.path, [retest.trial for retest in retests], trust_code)

    by_trial, records = [], {}
    progress = Progress(display)
    for retest in retests:
        progress.add(retest.trial.id, estimates.seconds_to_test(retest.trial.settings))
    display.say(f"Evaluating {wording.counted(len(retests), 'learner')}")
    with progress.shown():
        progress.begin()
        for retest in retests:
            tested, trial = _run_retest(results.folder, retest), retest.trial
            if isinstance(tested, Failure):
                name = f"{trial.settings['learner.family']}, seed {trial.seed}"
                display.warn(f"the test of {retest.id} ({name}) failed: {tested.cause}")
                tested.cause = without_private_text(tested.cause, results.path)
            else:
                records[retest.id] = tested
            row = trial_row(retest.role, trial.settings, trial.seed, tested)
            by_trial.append((trial.settings, [row]))
            progress.finish(trial.id)

    revise_causes(by_trial)
    rows = [row for _, (row,) in by_trial]
    stored_ids = (Trial(retest.record.settings, retest.record.seed).id for retest in retests)
    errors = dict(zip(stored_ids, map(final_error, rows), strict=True))
    for row, retest in zip(rows, retests, strict=True):
        role, record = retest.role, retest.record
        # A control is a learner trained at the test length, so it serves at that length alone.
        at_its_length = row["eval.length"] == record.settings["eval.length"]
        if role == "map" and row["eval.control"] and at_its_length:
            row["control_nmse"] = errors.get(Trial(control_of(record.settings), record.seed).id)
    for note in results.caveats_of(rows):
        display.warn(note)
    table = trials_frame(rows)
    lengths = "_".join(map(str, sorted(set(table["eval.length"]))))
    suffix = f"_at_{lengths}" + (f"_{changes['eval.region']}" if region else "")
    suffix += f"_{changes['eval.sequences']}_sequences" if sequences else ""
    tables: Files = {
        f"results{suffix}.csv": to_csv(table),
        f"curves{suffix}.parquet": curves_frame(records, records).to_parquet(index=False),
    }
    outputs = OutputFiles(results.path, f"tables{suffix}")
    outputs.replace(tables, display.warn, results.trials_digest)
    display.say(f"Wrote {results.path / f'results{suffix}.csv'} and curves{suffix}.parquet")
    _draw(_new_scope(results, rows, records, changes), results.path, suffix, display)
    return table


def _new_scope(
    results: Results, rows: list[Row], records: dict[str, Record], changes: Settings
) -> Scope:
    """Return the study under the new test. Cells that differed only in what it sets are joined."""
    tested, cells = {row["id"]: row for row in rows}, dict[str, Cell]()
    for cell in results.cells:
        settings = cell.settings | changes
        judged = (tested[row["id"]] for row in cell.rows if row["id"] in tested)
        again = [
            trial_row("map", settings, row["seed"], records[row["id"]])
            if row["id"] in records
            else row | settings
            for row in judged
        ]
        cells.setdefault(digest(settings), Cell(settings, cell.planned, again, records))
    revise_causes((cell.settings, cell.rows) for cell in cells.values())
    # A search's summaries are of the stored test.
    scope = replace(Scope.of(results), search=None, search_summaries=[])
    return replace(scope, cells=list(cells.values()), records=records)


def _draw(scope: Scope, path: Path, suffix: str, display: Display) -> None:
    from study.report.analysis import Analysis
    from study.report.figures.catalog import figure_files, render
    from study.report.figures.common.theme import Theme

    analysis = Analysis(scope)
    figures = render(analysis, Theme(), only=_FIGURES)
    OutputFiles(path, f"figures{suffix}").replace(figure_files(figures, suffix), display.warn)
    if figures:
        names = wording.listing(f"{figure.name}{suffix}.png" for figure in figures)
        display.say(f"Drew {names} in {path / 'figures'}, each also as a PDF")
    display.paragraph(analysis.headline)


def _plan_retests(results: Results, changes: Settings) -> Iterator[_Retest]:
    judged_by = tolerances(entry.settings for entry in results.manifest.entries)
    for learner in (x for x in trained_learners(results) if x.role in ("map", "control")):
        try:
            settings, refusal = _checked_settings(learner.trial, changes), None
        except SettingsConflict as error:
            settings, refusal = learner.trial.settings | changes, str(error)
        trial = replace(learner.trial, settings=settings, other_tolerances=judged_by)
        yield _Retest(learner.id, learner.role, trial, learner.record, refusal)


def _checked_settings(trial: Trial, changes: Settings) -> Settings:
    stored, settings = trial.settings, trial.settings | changes
    try:
        check_lengths(settings)
        check_test_length(settings, trial.attachments)
    except SettingsConflict as error:
        raise SettingsConflict(f"--length: {error}") from None
    if "eval.sequences" in changes and "eval.sequences" not in stored:
        raise SettingsConflict("--sequences: a data set is tested whole")
    if "eval.region" in changes:
        if not has_regions(settings):
            raise SettingsConflict("--region: regions need continuous tokens")
        settings = {"data.band": SETTINGS["data.band"].default} | settings
        try:
            check_region(stored["data.train_length"], settings["data.band"], changes["eval.region"])
        except SettingsConflict as error:
            raise SettingsConflict(f"--region: {error}") from None
    needed = estimates.gigabytes(settings)
    if needed > max(Resources.memory_gb, estimates.gigabytes(stored)):
        raise SettingsConflict(
            f"that test would need about {needed:,.0f} GB, above the limit of "
            f"{Resources.memory_gb:g}; lower --length or --sequences"
        )
    return settings


def _run_retest(folder: Folder, retest: _Retest) -> Record | Failure:
    from study import trial

    record = retest.record
    if retest.refusal:
        return Failure(id=retest.id, cause=retest.refusal)
    try:
        stored = with_weights(folder, record)
        measurements = None if record.diverged else trial.retest(retest.trial, stored)
        worst_fit = trial.retest_worst_fit(retest.trial, stored)
    except StudyError as error:
        return Failure(id=retest.id, cause=str(error))
    except Exception as error:  # One learner's test must not take the others' with it.
        return Failure(id=retest.id, cause=with_original_paths(one_line(error)))
    tested = {"id": retest.id, "measurements": measurements, "worst_fit": worst_fit}
    return record.model_copy(update=tested)
