"""What due trials go on from."""

import shutil
from dataclasses import replace

import pytest

from study.cli.dry_run import preview
from study.settings.study_file.study import read_study
from study.store.folder import Folder
from study.support.display import Display
from study.support.imports import ROOT
from study.trial import stack
from tests.helpers import computed_by
from tests.study.in_process import SOURCE, Killed


@pytest.fixture
def checkpoint(run, tmp_path):
    """The file that a study leaves which is killed at step 40 of 70."""
    with pytest.raises(Killed):
        run(until=40)
    (path,) = tmp_path.glob("study/checkpoints/*")
    return path


def test_a_killed_study_trains_only_the_rest(run, checkpoint, steps):
    run()
    assert sum(steps) == 30


def test_a_checkpoint_serves_the_learner_under_other_tests(run, checkpoint, steps):
    assert run({"eval.length": [20, 12]}).missing == 0
    assert (sum(steps), checkpoint.exists()) == (30, False)


def test_a_checkpoint_goes_when_the_record_is_written(run, checkpoint):
    run()
    assert not checkpoint.exists()


def test_a_checkpoint_left_beside_its_record_goes_at_the_next_run(run, checkpoint, steps):
    content = checkpoint.read_bytes()
    run()
    checkpoint.write_bytes(content)
    run()
    assert (checkpoint.exists(), steps) == (False, [])


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-1],
        lambda b: b[:-500] + bytes(100) + b[-400:],
        lambda b: b.replace(b'"step": 40', b'"step": 60'),
    ],
    ids=["empty", "cut", "zeroed", "header"],
)
def test_a_damaged_checkpoint_is_ignored_with_a_warning(run, checkpoint, steps, capsys, damage):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert run().missing == 0
    assert sum(steps) == 70
    assert (
        capsys.readouterr().err == f"warning: {checkpoint} is damaged, so its trial starts again\n"
    )


def test_a_checkpoint_of_other_code_is_ignored_with_a_warning(run, checkpoint, steps, capsys):
    folder = Folder(checkpoint.parents[1])
    folder.write_checkpoint(replace(folder.checkpoint(checkpoint.stem), code="another"))
    run()
    assert sum(steps) == 70
    assert "saved by another version of the code" in capsys.readouterr().err


@pytest.mark.parametrize(
    "change", [{"eval.length": 30}, {"eval.sequences": 32}, {"eval.region": "corners"}], ids=str
)
def test_a_new_test_trains_nothing_and_gives_what_training_would(run, steps, tmp_path, change):
    (expected,) = run(change, tmp_path / "elsewhere").records.values()
    (source,) = run().records
    (found,) = run(change).records.values()
    assert (steps, found.weights_from) == ([], source)
    assert computed_by(found) == computed_by(expected)


@pytest.mark.parametrize(
    "change", [{"train.lr": 0.02}, {"data.band": 0.4}, {"teacher.seed": 1}, {"seeds": [1]}], ids=str
)
def test_any_other_change_beside_the_test_trains_anew(run, steps, change):
    run()
    run({"eval.length": 30} | change)
    assert sum(steps) == 70


def test_a_control_is_trained_anew_at_a_new_test_length(run, steps):
    controlled = {"data.split": "length", "eval.control": True}
    run(controlled)
    records = run(controlled | {"eval.length": 13}).records.values()
    assert [bool(record.weights_from) for record in records] == [True, False]
    assert sum(steps) == 70


def test_an_axis_of_tests_trains_each_learner_once(run, steps, capsys):
    assert len(run({"eval.length": [8, 12, 16], "seeds": 2}).table) == 6
    assert sum(steps) == 2 * 70
    assert capsys.readouterr().out == "Training 2 learners for 6 trials\n"


def test_a_trial_that_waited_for_a_failed_one_trains_itself(run, monkeypatch):
    measure = stack.measure
    monkeypatch.setattr(
        stack, "measure", lambda s, test, ids: measure(s, test, ids) if test.length > 8 else 1 / 0
    )
    assert run({"eval.length": [8, 12]}).table.error.notna().tolist() == [True, False]


def test_a_diverged_learner_stays_diverged_without_training(run, steps):
    run({"train.lr": 1e30})
    assert run({"train.lr": 1e30, "eval.length": 30}).table.verdict.tolist() == ["diverged"]
    assert steps == []


@pytest.mark.parametrize(
    "damage", [lambda b: b[:100], lambda b: b[:-200] + bytes(200)], ids=["cut", "zeroed"]
)
def test_damaged_weights_are_trained_again_with_a_warning(run, steps, capsys, damage):
    (source,) = (results := run()).records
    path = results.folder.weights_path(source)
    path.write_bytes(damage(path.read_bytes()))
    (found,) = run({"eval.length": 30}).records.values()
    assert (sum(steps), found.weights_from) == (70, None)
    assert f"{path} is damaged, so its learner trains again" in capsys.readouterr().err


def test_missing_weights_are_trained_again(run, steps):
    (source,) = (results := run()).records
    results.folder.weights_path(source).unlink()
    run({"eval.length": 30})
    assert sum(steps) == 70


def test_weights_from_before_a_correction_are_not_taken(run, steps, monkeypatch):
    run()
    monkeypatch.setattr("study.reuse.finished.NUMERICS", 2)
    run({"eval.length": 30})
    assert sum(steps) == 70


def test_the_learners_of_a_released_folder_are_tested_again(run, steps, tmp_path):
    root = shutil.copytree(ROOT / "tests" / "fixtures" / "format_1", tmp_path / "released")
    results = run({"eval.sequences": 48, "train.recipe": "quick"}, root, source=root / "kept.yaml")
    assert (set(results.table["eval.sequences"]), results.missing, steps) == ({48}, 0, [])


def test_a_released_study_without_a_recipe_is_told_how_to_keep_its_trials(tmp_path, capsys):
    root = shutil.copytree(ROOT / "tests" / "fixtures" / "format_1", tmp_path / "released")
    preview(read_study(root / "kept.yaml"), root, Display())
    assert "with train.recipe=quick brings them back" in capsys.readouterr().err


def test_a_dry_run_counts_the_trials_that_need_only_a_test(run, tmp_path, capsys):
    run()
    preview(read_study(SOURCE, {"eval.length": 30, "seeds": 2}), tmp_path, Display())
    assert "Of the missing, 1 can skip training" in capsys.readouterr().out


def test_a_dry_run_counts_the_trials_that_have_a_checkpoint(checkpoint, tmp_path, capsys):
    preview(read_study(SOURCE), tmp_path, Display())
    assert "Of the missing, 1 can go on from a checkpoint" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("changes", "missing"), [({}, 0), ({"eval.length": 30}, 1), ({"data.dim": 2}, 3)]
)
def test_a_dry_run_of_a_search_counts_only_the_records_that_it_still_wants(
    run, tmp_path, capsys, changes, missing
):
    search = {"search": {"train.lr": [0.01, 0.02], "budget": 2}, "train.steps": 5}
    run(search)
    preview(read_study(SOURCE, search | changes), tmp_path, Display())
    assert f"about 3 trials, {missing} missing" in capsys.readouterr().out
