"""Searches on real Optuna and real records, with trials that are made up or trained in-process."""

import math
from collections import Counter

import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import StudyError
from study.outputs.update import write_report, write_tables
from study.running.search import next_probes
from study.settings.study_file.study import read_study
from study.store.formats import Failure
from study.trial import run_stack
from tests.helpers import SMALL, analysed, made_up_record
from tests.study.in_process import run_in_process

LR = {"train.lr": {"low": 1e-4, "high": 1, "log": True}}
SIZE = {"learner.capacity": {"low": 2, "high": 40}, "data.train_length": [2, 3, 5]}


def follow(root, search, train, most=math.inf, **more):
    """Runs a search for up to `most` trials. Returns its results, and the trials that ran."""
    usual = {"teacher.family": "ssm", "train.recipe": "quick", "seeds": 3}
    study = read_study(usual | {"search": search} | more)
    ran = []

    def run_trial(trial, recorder):
        ran.append(trial)
        if record := train(trial):
            recorder.finished(record, b"weights")
        else:
            recorder.failed(Failure(id=trial.id, cause="made up"))

    return run_in_process(study, root, run_trial, most), ran


def best_near_3e_3(trial):
    """Crashes below 3e-4, and diverges above 0.2."""
    lr = trial.settings["train.lr"]
    error = 1e-6 * (1 + math.log(lr / 3e-3) ** 2)
    if lr < 3e-4:
        return None
    if lr > 0.2:
        return made_up_record(trial, diverged=True)
    if not trial.tuning:
        return made_up_record(trial, fit=error)
    pruned = bool(trial.cutoffs) and error > trial.cutoffs[0]
    # A pruned candidate reports the lowest error of all, and must still not be chosen.
    fields = {"validation_nmse": 0.0, "pruned_at": 260} if pruned else {}
    return made_up_record(trial, error, measurements=None, rungs=[error], **fields)


def needs_20_and_T_3(trial):
    size, T = trial.settings["learner.capacity"], trial.settings["data.train_length"]
    return made_up_record(trial, far=1e-3 / size if size >= 20 and T >= 3 else 1 / T)


def test_tuning_outlasts_bad_candidates_and_reports_the_best_complete_one(tmp_path):
    results, ran = follow(tmp_path, LR | {"budget": 30, "sampler": "random"}, best_near_3e_3)
    candidates = results.candidates
    assert set(candidates.state) == {"complete", "pruned", "diverged", "failed"}
    assert candidates["train.lr"][0] == 0.01  # the cell's own goes first
    complete = candidates[candidates.state == "complete"]
    best = complete.loc[complete.validation_nmse.idxmin()]
    assert candidates.id[candidates.chosen].tolist() == [best.id]
    assert results.table["train.lr"].tolist() == [best["train.lr"]] * 3
    assert not set(candidates.seed) & set(results.table.seed)
    assert not set(candidates.id) & set(results.table.id)
    assert not any(trial.cutoffs for trial in ran if not trial.tuning)
    (study,) = results.optuna_studies
    assert isinstance(study, optuna.Study)
    assert study.best_params == {"train.lr": best["train.lr"]}


@pytest.mark.parametrize(
    ("space", "train"),
    [({"train.lr": LR["train.lr"] | {"low": 1e-3}}, best_near_3e_3), (SIZE, needs_20_and_T_3)],
)
def test_a_search_cut_short_and_enlarged_ends_as_an_unbroken_one(tmp_path, space, train):
    whole, _ = follow(tmp_path / "whole", space | {"budget": 12}, train)
    half, ran = follow(tmp_path, space | {"budget": 8}, train, most=6)
    write_tables(half)
    assert "No trial of the map has finished" in analysed(half).findings[0]
    for budget in (8, 12, 12):
        resumed, more = follow(tmp_path, space | {"budget": budget}, train)
        ran += more
    assert not more
    assert max(Counter(trial.id for trial in ran).values()) == 1
    assert resumed.candidates.equals(whole.candidates)
    assert resumed.table.equals(whole.table)


def test_changing_only_the_test_distribution_leaves_the_tuned_settings(tmp_path):
    def tuned(name, **test):
        given = SMALL | {"data.split": "composition", "train.steps": 45, "seeds": 1} | test
        search = LR | {"budget": 6, "batch": 3}
        return follow(tmp_path / name, search, lambda t: run_stack([t])[0].record, **given)[0]

    near = tuned("near")
    far = tuned("far", **{"eval.region": "corners", "eval.length": 30, "eval.sequences": 32})
    columns = ["id", "state", "chosen", "train.lr", "validation_nmse"]
    assert near.candidates[columns].equals(far.candidates[columns])
    assert near.table["train.lr"].equals(far.table["train.lr"])
    assert near.table.extrapolation_nmse[0] != far.table.extrapolation_nmse[0]
    assert near.candidates.extrapolation_nmse.isna().all()


def test_a_capacity_search_reports_its_pareto_front_on_fresh_seeds(tmp_path):
    search = SIZE | {"minimize": ["extrapolation_nmse", "parameters"], "budget": 16}
    results, _ = follow(tmp_path, search, needs_20_and_T_3)
    candidates, (study,) = results.candidates, results.optuna_studies
    ours = candidates[candidates.chosen][["extrapolation_nmse", "parameters"]]
    assert set(map(tuple, ours.values)) == {tuple(t.values) for t in study.best_trials}
    assert results.table.seed.tolist() == [0, 1, 2] * len(ours)
    assert set(results.table.parameters) == set(ours.parameters)
    write_report(analysed(results), results.path)
    drawn = {path.stem for path in results.path.glob("figures/*.png")}
    assert drawn >= {"pareto", "progress", "importance"}


def test_a_learner_worse_than_a_blind_guess_is_no_finalist_whatever_the_objectives(tmp_path):
    def train(trial):
        return made_up_record(trial, far={2: 1.5, 9: 0.5}[trial.settings["learner.capacity"]])

    search = {"learner.capacity": [2, 9], "minimize": ["extrapolation_mse", "parameters"]}
    results, _ = follow(tmp_path, search, train)
    assert len(results.candidates) == 2
    assert set(results.table["learner.capacity"]) == {9}


def test_an_objective_that_the_task_lacks_stops_the_search_by_name(tmp_path):
    def train(trial):
        record = made_up_record(trial)
        record.measurements.scores.clear()
        return record

    with pytest.raises(StudyError, match="r2 is an objective"):
        follow(tmp_path, SIZE | {"maximize": "r2"}, train)


def test_the_endless_stream_is_the_largest_training_set_of_a_frontier(tmp_path):
    def train(trial):
        return made_up_record(trial, far=1.0 if trial.settings["data.train_size"] == 2 else 1e-6)

    results, _ = follow(tmp_path, {"mode": "frontier", "data.train_size": [64, 2, None]}, train)
    assert list(results.search_summaries[0].flips_row().values()) == [
        "at least from",
        64,
        "64 null",
        "2",
        "2",
    ]


@pytest.mark.parametrize(("size", "warned"), [(8, True), (None, False)])
def test_tuning_beside_a_finite_set_owns_up_to_its_validation_data(tmp_path, size, warned):
    search = {"train.lr": [0.003, 0.01]}
    results, _ = follow(tmp_path, search, best_near_3e_3, **{"data.train_size": size})
    assert any("3 learners had finite" in note for note in results.caveats) == warned


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        (lambda T: T >= 6, ("from", 6)),
        (lambda T: T <= 11, ("up to", 11)),
        (lambda T: True, ("always", None)),
        (lambda T: False, ("never", None)),
        (lambda T: 6 <= T <= 11, ("not monotonic", None)),
    ],
)
def test_a_frontier_search_says_where_the_verdict_flips(tmp_path, passes, expected):
    def train(trial):  # Seed 0 always disagrees, and is outvoted.
        good = passes(trial.settings["data.train_length"]) != (trial.seed == 0)
        return made_up_record(trial, fit=1e-30, far=1e-6 if good else 1.0)

    search = {"mode": "frontier", "data.train_length": {"low": 1, "high": 16}}
    results, _ = follow(tmp_path, search, train)
    flips = results.search_summaries[0].flips_row()
    assert (flips["generalizes"], flips["data.train_length"]) == expected


def test_a_frontier_search_that_is_cut_short_claims_nothing(tmp_path):
    search = {"mode": "frontier", "data.train_length": {"low": 1, "high": 16}}
    results, _ = follow(tmp_path, search, made_up_record, most=4)
    assert results.search_summaries[0].flips_row()["generalizes"] == "incomplete"


@given(st.integers(2, 200), st.data())
def test_bisection_finds_any_single_flip_in_a_logarithmic_number_of_probes(count, data):
    flip, passed = data.draw(st.integers(1, count - 1)), {}
    while wanted := next_probes(count, passed, budget=0):
        passed |= {i: i >= flip for i in wanted}
    assert passed.keys() >= {flip - 1, flip}
    assert len(passed) <= 2 + math.ceil(math.log2(count - 1))


@pytest.mark.parametrize(("frontier", "flip"), [("training", 3), ("every_fit", 7)])
def test_a_frontier_search_follows_trainings_fit_or_every_fit(tmp_path, frontier, flip):
    def train(trial):
        T = trial.settings["data.train_length"]
        other = (1e-25, 1.0) if T < 7 and trial.seed == 1 else ()
        return made_up_record(trial, 1e-30, 1e-30 if T >= 3 else 1.0, other=other)

    search = {"mode": "frontier", "frontier": frontier, "data.train_length": {"low": 1, "high": 12}}
    results, _ = follow(tmp_path, search, train, **{"train.recipe": "exact"})
    (summary,) = results.search_summaries
    assert (summary.flips_row()["generalizes"], summary.frontier.flip) == ("from", flip)
