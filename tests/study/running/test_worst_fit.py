"""The search for the worst exact fit, as a part of whole runs."""

import shutil
from functools import partial

import pytest
import torch

import study
from study import StudyError
from study.cli.dry_run import preview
from study.settings.study_file.study import read_study
from study.store.folder import Folder
from study.support.display import Display
from study.trial.worst_fit.search import Search
from tests.helpers import SMALL
from tests.study.in_process import Killed, run_in_process, train

# Both learners generalize. Only the larger one has another exact fit that fails.
SOURCE = SMALL | {"teacher.family": "rnn", "teacher.state_dim": 3, "teacher.width": 3, "seeds": 1}
SOURCE |= {"train.recipe": "exact", "train.steps": 400, "train.batch_size": 64, "name": "fits"}
SOURCE |= {"data.train_length": 2, "grid": {"learner.state_dim": [3, 4]}}
OFF = {"eval.worst_fit": False}
NEW = ["counterexample", "worst_nmse", "free_directions", "symmetries"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    return run_in_process(read_study(SOURCE, OFF), root, train)


@pytest.fixture
def again(run, trained, tmp_path):
    """Runs the study on a copy of its trained learners, which have had no search."""
    shutil.copytree(trained.path, tmp_path / "fits")
    return partial(run, source=SOURCE)


@pytest.fixture(scope="module")
def searched(trained, tmp_path_factory):
    root = tmp_path_factory.mktemp("searched")
    shutil.copytree(trained.path, root / "fits")
    return study.load(run_in_process(read_study(SOURCE), root, train).path)


def test_a_run_that_turns_it_off_leaves_the_columns_empty(trained):
    assert list(trained.table.verdict) == ["generalizes"] * 2
    assert trained.table[NEW].isna().all(axis=None) and not trained.caveats


def test_stored_learners_are_searched_without_training_and_keep_their_numbers(
    again, trained, steps
):
    table = again().table
    assert not steps and list(table.counterexample) == ["none", "found"]
    own = ["id", "verdict", "fit_nmse", "extrapolation_nmse", "train_seconds", "test_seconds"]
    assert table[own].equals(trained.table[own])


def test_a_first_run_searches_by_default_and_finds_the_same(run, searched):
    assert run(source=SOURCE).table[NEW].equals(searched.table[NEW])


def test_a_killed_search_goes_on_from_its_next_try(again, searched, monkeypatch):
    with pytest.raises(Killed):
        again(tries=3)
    names, solve = [], Search._solve
    monkeypatch.setattr(
        Search, "_solve", lambda s, name, *x: names.append(name) or solve(s, name, *x)
    )
    assert again().table[NEW].equals(searched.table[NEW])
    assert [name for name in names if name.startswith("try")][:2] == ["try 3", "try 0"]


def test_a_search_that_crashes_costs_no_learner_and_is_named(again, monkeypatch, capsys):
    monkeypatch.setattr(Search, "conclude", lambda *_: 1 / 0)
    results = again()
    assert list(results.table.verdict) == ["generalizes"] * 2
    assert "the search for the worst exact fit of" in capsys.readouterr().err
    assert results.caveats[0].startswith("The search for a failing exact fit is missing for 2")


def test_a_cell_that_asks_for_it_gets_it_beside_one_that_shares_its_trial(run):
    changes = {"learner.state_dim": 4, "eval.worst_fit": [False, True]}
    assert list(run(changes, source=SOURCE).table.counterexample.fillna("")) == ["", "found"]


def test_a_dry_run_counts_the_searches_that_are_missing(trained, capsys):
    preview(read_study(SOURCE), trained.path.parent, Display())
    said = " ".join(capsys.readouterr().out.split())
    assert "0 missing. The search for the worst exact fit is missing for 2 stored learners" in said
    assert "is the search for the worst exact fit" in said


def test_a_counterexample_opens_as_a_module_with_the_recorded_error(searched):
    found = searched.table.iloc[1]
    other, (tokens, labels, *_) = searched.counterexample(found.id), searched.sequences(found.id)
    with torch.no_grad():
        errors = (other(tokens) - labels).square().mean((0, 2)) / labels.var(0, correction=0).mean(
            1
        )
    assert errors[:2].max() < 1e-16
    assert float(errors[-1]) == pytest.approx(found.worst_nmse)


def test_where_there_is_no_counterexample_the_error_says_why(searched, trained):
    with pytest.raises(StudyError, match="the search found none"):
        searched.counterexample(searched.table.id[0])
    with pytest.raises(StudyError, match=r"a search needs eval\.worst_fit"):
        study.load(trained.path).counterexample(trained.table.id[1])


def test_a_counterexample_whose_weights_have_changed_is_refused(searched, tmp_path):
    folder, trial_id = (
        Folder(shutil.copytree(searched.path, tmp_path / "fits")),
        searched.table.id[1],
    )
    record = folder.record(trial_id)
    record.worst_fit.best.weights["learner.mixers.0.B.weight"][0, 0, 0] += 1e-6
    folder.record_path(trial_id).write_bytes(record.dump())
    with pytest.raises(StudyError, match="weights of its counterexample do not give"):
        study.load(folder.path).counterexample(trial_id)


def test_a_longer_test_is_taken_by_the_counterexample_too(searched, tmp_path):
    longer = study.evaluate(shutil.copytree(searched.path, tmp_path / "fits"), 30, quiet=True)
    assert list(longer.counterexample) == ["none", "found"]
    assert 0.01 < longer.worst_nmse[1] != searched.table.worst_nmse[1]


def test_a_fetched_record_gains_the_search_that_ran_elsewhere_later(trained, searched, tmp_path):
    folder = Folder(shutil.copytree(trained.path, tmp_path / "fits"))
    wanted = searched.folder.complete_files() - folder.complete_files(final=True)
    assert folder.receive((name, (searched.path / name).read_bytes()) for name in wanted) == 0
    assert all(folder.record(i).worst_fit.ended for i in trained.table.id)
    assert not (folder.path / "damaged").exists()
