"""Testing stored learners again, at another length or on another region, without training."""

import os
from pathlib import Path

import pandas as pd
from safetensors import SafetensorError

from study.report import words
from study.results.results import Results
from study.results.tables import curves_frame, final_error, to_csv, trial_row, trials_frame
from study.running.progress import Progress
from study.settings import footprint
from study.settings.document import from_python
from study.settings.dotted import Impossible, Settings
from study.settings.lengths import check_lengths
from study.settings.resolve import check_region, has_regions
from study.settings.resources import Resources
from study.settings.schema import SETTINGS
from study.settings.trials import Trial, control_of
from study.store.files import write_atomically
from study.store.folder import Folder
from study.store.formats import Finished, Record
from study.support.display import Display
from study.support.errors import StudyError


def evaluate(
    path: str | os.PathLike[str],
    length: int | None = None,
    *,
    region: str | None = None,
    sequences: int | None = None,
    quiet: bool = False,
) -> pd.DataFrame:
    """Returns the rows of results.csv under the new test, and writes results_at_LENGTH.csv.

    What is left out stays as each trial had it.
    """
    asked = {"length": length, "region": region, "sequences": sequences}
    changes = {
        f"eval.{name}": SETTINGS[f"eval.{name}"].kind.read(f"--{name}", from_python(x, "evaluate"))
        for name, x in asked.items()
        if x is not None
    }
    results, display = Results(Folder(Path(path))), Display(quiet)
    planned = [
        (entry.role, Trial(_changed(entry.settings, changes), seed), results.records[trial_id])
        for entry, seed, trial_id in results.manifest.trials()
        if entry.role in ("map", "control") and trial_id in results.records
    ]
    if not planned:
        raise StudyError(f"{path}: no trial has finished, so there is nothing to evaluate")

    rows, records = [], {}
    progress = Progress(display)
    for _, trial, _ in planned:
        progress.add(trial.id, footprint.seconds_to_test(trial.settings))
    display.say(f"Evaluating {words.counted(len(planned), 'learner')}")
    with progress.shown():
        progress.begin()
        for role, trial, record in planned:
            records[record.id] = _retested(
                results.folder, trial.carrying(results.manifest.attachments), record, display
            )
            rows.append(trial_row(role, trial.settings, trial.seed, records[record.id]))
            progress.finish(trial.id)

    errors = {row["id"]: final_error(row) for row in rows}
    for row, (role, _, record) in zip(rows, planned, strict=True):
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
    write_atomically(results.path / f"results{suffix}.csv", to_csv(table))
    curves = curves_frame(records.values()).to_parquet(index=False)
    write_atomically(results.path / f"curves{suffix}.parquet", curves)
    display.say(f"Wrote {results.path / f'results{suffix}.csv'} and curves{suffix}.parquet")
    return table


def _changed(stored: Settings, changes: Settings) -> Settings:
    settings = stored | changes
    try:
        check_lengths(settings)
    except Impossible as error:
        raise StudyError(f"evaluate: --length: {error}") from None
    if "eval.region" in changes:
        if not has_regions(settings):
            raise StudyError("evaluate: --region: regions need continuous tokens")
        settings = {"data.band": SETTINGS["data.band"].default} | settings
        try:
            check_region(
                settings["data.train_length"], settings["data.band"], settings["eval.region"]
            )
        except Impossible as error:
            raise StudyError(f"evaluate: --region: {error}") from None
    needed = footprint.gigabytes(settings)
    if needed > max(Resources.memory_gb, footprint.gigabytes(stored)):
        raise StudyError(
            f"evaluate: that test would need about {needed:,.0f} GB, above the limit of "
            f"{Resources.memory_gb:g}; lower --length or --sequences"
        )
    return settings


def _retested(folder: Folder, trial: Trial, record: Record, display: Display) -> Record:
    from study.trial import retest

    if record.diverged:
        return record
    weights = folder.weights_path(record.id)
    try:
        measurements = retest(trial, Finished(record, weights.read_bytes()), display.warn)
        return record.model_copy(update={"measurements": measurements})
    except (OSError, SafetensorError):
        raise StudyError(
            f"{weights}: is missing or damaged; delete {record.id}.json beside it and run the "
            "study again"
        ) from None
