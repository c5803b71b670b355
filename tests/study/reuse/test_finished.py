"""Which stored trials a run trusts, takes from other studies, or leaves behind."""

import math
import os
import shutil

import pytest
import safetensors.numpy

import study
from study.cli.dry_run import preview
from study.results import index
from study.settings.study_file.study import read_study
from study.support.display import Display
from tests.helpers import computed_by
from tests.study.in_process import SOURCE

BRIEF = {"train.steps": 5}
SEARCH = BRIEF | {"search": {"train.lr": [0.01, 0.02], "budget": 2}}


@pytest.fixture(autouse=True)
def _files_count_as_settled(monkeypatch):
    monkeypatch.setattr(index, "SETTLED_SECONDS", 0)


def zero_the_learner(path):
    """The file keeps its form, its size and its date."""
    before, tensors = path.stat(), safetensors.numpy.load_file(path)
    changed = {name: x * (not name.startswith("learner.")) for name, x in tensors.items()}
    path.write_bytes(safetensors.numpy.save(changed))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def only_weights(results):
    (trial_id,) = results.records
    return results.folder.weights_path(trial_id)


def as_released(results, **changes):
    """Rewrites the only record without its checksum."""
    (record,) = results.records.values()
    record = record.model_copy(update=changes | {"weights_sha256": None})
    results.folder.write_record(record, only_weights(results).read_bytes())


@pytest.mark.parametrize(("harm", "word"), [(zero_the_learner, "damaged"), (os.remove, "missing")])
def test_unsound_weights_are_named_and_run_trains_them_again(run, steps, capsys, harm, word):
    run(BRIEF)
    path = only_weights(first := run(BRIEF))  # The index now has them as sound.
    sound = path.read_bytes()
    harm(path)
    preview(read_study(SOURCE, BRIEF), first.path.parent, Display())
    assert "1 missing" in (said := capsys.readouterr()).out and f"{path} is {word}" in said.err
    run(BRIEF)
    assert f"{path} is {word}" in capsys.readouterr().err
    assert (sum(steps), path.read_bytes()) == (5, sound)
    assert len(list(first.path.glob("damaged/*.json"))) == 1


def test_evaluate_gives_no_number_from_damaged_weights(run):
    zero_the_learner(path := only_weights(results := run(BRIEF)))
    (row,) = study.evaluate(results.path, quiet=True).itertuples()
    assert (row.verdict, math.isnan(row.fit_nmse)) == ("failed", True)
    assert row.error == f"records/{path.name} is missing or damaged; `run` trains it again"


def test_damage_that_leaves_no_trace_is_mended_once_evaluate_has_met_it(run, steps, monkeypatch):
    monkeypatch.setattr(index, "_stamp", lambda path: "always the same")
    run(BRIEF)
    zero_the_learner(only_weights(results := run(BRIEF)))
    study.evaluate(results.path, quiet=True)
    run(BRIEF)
    assert sum(steps) == 5


@pytest.mark.parametrize("changes", [{}, {"validation_nmse": math.inf}], ids=["finite", "infinite"])
def test_without_a_checksum_evaluate_checks_the_stored_errors(run, changes):
    as_released(results := run(), **changes)
    assert study.evaluate(results.path, sequences=32, quiet=True).error.isna().all()
    zero_the_learner(only_weights(results))
    (row,) = study.evaluate(results.path, sequences=32, quiet=True).itertuples()
    assert row.verdict == "failed" and "do not give the errors in its record" in row.error


def test_without_a_checksum_only_torn_weights_are_trained_again(run, steps):
    as_released(results := run(BRIEF))
    run(BRIEF)
    assert steps == []
    os.truncate(path := only_weights(results), path.stat().st_size - 1)
    run(BRIEF)
    assert sum(steps) == 5


def test_a_trial_that_another_study_has_run_is_copied(run, steps, tmp_path, capsys):
    (theirs,) = run(BRIEF | {"name": "first"}).records.values()
    preview(read_study(SOURCE, BRIEF | {"seeds": 2}), tmp_path, Display())
    assert "Of the missing, 1 can be copied" in capsys.readouterr().out
    assert not (tmp_path / "study").exists()
    ours = run(BRIEF | {"seeds": 2}).records[theirs.id]
    assert "Copied 1 trial that first has already run" in capsys.readouterr().out
    assert (sum(steps), ours.copied_from, computed_by(ours)) == (5, "first", computed_by(theirs))
    shutil.rmtree(tmp_path / "first")
    assert (run(BRIEF | {"seeds": 2}).missing, steps) == (0, [])


def test_another_studys_learner_takes_a_new_test_without_training(run, steps):
    (source,) = run(BRIEF | {"name": "first"}).records
    (found,) = run(BRIEF | {"eval.length": 30}).records.values()
    assert (steps, found.weights_from) == ([], source)


def test_a_search_takes_another_studys_candidates(run, steps):
    first = run(SEARCH | {"name": "first"})
    assert run(SEARCH).candidates.equals(first.candidates) and steps == []


@pytest.mark.parametrize("flaw", ["damaged", "outdated", "of a later format"])
def test_nothing_unsound_is_taken_from_another_study(run, steps, flaw):
    path = only_weights(first := run(BRIEF | {"name": "first"}))
    if flaw == "damaged":
        zero_the_learner(path)
    else:
        as_released(first, **({"numerics": 0} if flaw == "outdated" else {"format": 99}))
    before = {x: x.read_bytes() for x in first.path.glob("records/*")}
    run(BRIEF)
    assert sum(steps) == 5
    assert before == {x: x.read_bytes() for x in first.path.glob("records/*")}


@pytest.mark.parametrize(
    ("before", "after", "count"),
    [
        (BRIEF | {"seeds": 3}, BRIEF, "2 finished trials"),
        (SEARCH, SEARCH | {"data.dim": 2}, "3 finished trials"),
    ],
    ids=["grid", "search"],
)
def test_run_and_its_preview_say_when_trials_leave(run, tmp_path, capsys, before, after, count):
    run(before)
    preview(read_study(SOURCE, after), tmp_path, Display())
    assert f"no longer asks for {count}" in capsys.readouterr().err
    run(after)
    assert capsys.readouterr().err.count(f"no longer asks for {count}") == 1
    run(after)
    assert capsys.readouterr().err == ""


def test_a_search_says_at_its_end_which_further_trials_have_left(run, capsys):
    run(SEARCH | {"seeds": 2})
    run(SEARCH)
    assert "no longer asks for 1 finished trial" in capsys.readouterr().err


def test_a_study_that_only_grows_or_is_judged_anew_loses_nothing(run, capsys):
    run(BRIEF)
    run(BRIEF | {"seeds": 2, "eval.tolerance": 0.5})
    assert capsys.readouterr().err == ""


def test_a_trial_with_the_users_code_stays_within_its_study(run, steps, tmp_path):
    """The code may read a file that the study does not declare, and that has changed since."""
    (tmp_path / "label.py").write_text("def label(x):\n    return x.cumsum(1)")
    source = {key: x for key, x in SOURCE.items() if not key.startswith("teacher.")} | BRIEF
    source |= {"learner.family": "ssm", "data.task": f"{tmp_path}/label.py:label"}
    run({"name": "first"}, source=source)
    run(source=source)
    assert sum(steps) == 5


@pytest.mark.parametrize(("harm", "trained"), [(os.stat, 0), (zero_the_learner, 5)])
def test_another_studys_weights_without_a_checksum_are_checked_first(run, steps, harm, trained):
    as_released(first := run(BRIEF | {"name": "first"}))
    harm(only_weights(first))
    (ours,) = run(BRIEF).records.values()
    assert (sum(steps), ours.copied_from) == (trained, None if trained else "first")
    assert ours.weights_sha256


def test_a_neighbour_that_is_no_study_is_passed_over(run, tmp_path):
    (tmp_path / "web").mkdir()
    for name in ("manifest.json", "records"):
        (tmp_path / "web" / name).write_text("{}")
    assert run(BRIEF).missing == 0
    assert len(list((tmp_path / "web").iterdir())) == 2
