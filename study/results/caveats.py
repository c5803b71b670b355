"""What a reader must know before quoting a study's results."""

from typing import TYPE_CHECKING

from study.results.by_cell.finite_classes import listed_classes
from study.results.by_trial.tables import Row
from study.results.unused_args import idle_arguments
from study.settings.datasets.caveats import warnings_on
from study.settings.datasets.cells import fits_on_training
from study.settings.training import MAX_FINISHED, forgoes_finish, on_mixed_recipes
from study.store.formats import NUMERICS

if TYPE_CHECKING:
    from study.results.results import Results


def caveats(results: "Results", rows: list[Row]) -> list[str]:
    """`rows` may come from another test of the same learners."""
    stored = {row["id"]: row for row in results.rows if row["id"] in results.records}
    outdated = sum(row["numerics"] < NUMERICS for row in stored.values())
    total = len(results.rows) + results.missing
    tested = {row["id"] for row in rows if row.get("verdict") != "failed"}
    crashed = [row for row in results.failed if row["id"] not in tested]
    crowded = sum(
        "r2" in row and row.get("learner.state_dim", 0) > row["eval.sequences"] / 10 for row in rows
    )
    tuned = results.manifest.search is not None and results.manifest.search.mode == "tune"
    helped = sum(
        any(map(row.get, ("data.train_size", "data.label_noise", "data.file")))
        and not fits_on_training(row)
        and bool(row.get("train.keep_best") or tuned)
        for row in rows
        if row["role"] != "candidate"
    )
    finishes = (results.records[i].finish for i in stored if stored[i].get("train.finish_steps"))
    skipped = sum(finish.ending == "skipped" for finish in finishes if finish)
    pinned = sum(map(forgoes_finish, rows))
    classes = listed_classes(results.cells, results.records)
    cut_off = any(listed.compared_length in listed.sufficient_lengths for listed in classes)
    undecided = [row for row in rows if row.get("decided") is False]
    whole = sum("data.file" in row for row in undecided)
    sampled = len(undecided) - whole
    argued = (e for e in results.manifest.entries if any(".args." in key for key in e.settings))
    idle = idle_arguments(results.records[i] for entry in argued for i in entry.ids if i in stored)
    notes = {
        f"Trials that differ in {' or '.join(idle)} have the very same numbers; check that "
        "your code uses that argument.": idle,
        f"{sampled} learners were tested on too few examples to decide their "
        "horizon; run the study again, which draws more and trains nothing.": sampled,
        f"For {whole} learners the data set has too few examples to decide the fit, or each "
        "length by itself, so their verdicts describe these examples only.": whole,
        "Some values of sufficient_length equal train.compared_length, and the true ones may "
        "be larger; raise that length.": cut_off,
        f"The exact finish was skipped for {pinned} of the learners, as it would take their "
        "weights off the grid of learner.weight_step.": pinned,
        f"The exact finish was skipped for {skipped} of the learners, as they have over "
        f"{MAX_FINISHED:,} parameters.": skipped,
        f"R² is underestimated for {crowded} learners, whose state is large for the number of "
        "test sequences; raise eval.sequences to ten times the state size.": crowded,
        f"{helped} learners had finite or noisy training data, and yet their best weights or "
        "settings were chosen on further sequences with clean labels.": helped,
        f"{results.missing} of {total} trials have not run yet.": results.missing,
        f"{len(crashed)} of {total} trials crashed, and run again next time.": crashed,
        f"{outdated} records predate a correction to the numbers (column numerics below "
        f"{NUMERICS}); to run them again, delete them here and in any --storage.": outdated,
    }
    damaged = [f"{path.name} is damaged and left out." for path in results.damaged]
    on_data = warnings_on(rows, results.manifest.attachments) + on_mixed_recipes(rows)
    return [note for note, applies in notes.items() if applies] + on_data + damaged
