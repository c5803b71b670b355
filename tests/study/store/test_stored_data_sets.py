"""Results of release 896f0dc, whose tests counted examples that were also in training."""

import shutil

import pandas as pd
import pytest

import study
from study.report.findings.overview import findings
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.support.imports import ROOT

STORED = ROOT / "tests" / "fixtures" / "release_896f0dc_overlap"


@pytest.fixture
def results(tmp_path):
    return study.load(shutil.copytree(STORED / "splits", tmp_path / "splits"))


def test_a_stored_pass_of_a_test_that_overlaps_training_does_not_generalize(results):
    stored = pd.read_csv(STORED / "splits" / "results.csv")
    assert set(stored.verdict) == {"generalizes"}
    assert results.table.unseen_accuracy.tolist() == stored.unseen_accuracy.tolist()
    assert [(row.get("eval.overlap"), row["verdict"]) for row in results.rows] == [
        (20, "contaminated"),
        (20, "contaminated"),
        (0, "generalizes"),
        (20, "contaminated"),
        (None, "generalizes"),
    ]
    assert "20 of the 36 test examples of mixed.tsv have an input" in " ".join(results.caveats)
    told = " ".join(findings(results.cells, results.records, None))
    assert "2 generalize and 3 passed a test that overlaps training" in told


def test_a_stored_trial_opens_with_the_very_examples_of_its_test(results):
    mixed = results.table.id[1]
    tokens = results.sequences(mixed).tokens
    assert len(tokens) == len(results.learner(mixed)(tokens)) == 36


def test_a_new_run_shares_the_learner_and_not_the_test(results):
    entry = results.manifest.entries[1]
    old = Trial(entry.settings, 0)
    overrides = [f"data.test_file={STORED}/mixed.tsv", "train.recipe=quick"]
    new = Trial(read_study(STORED / "splits.yaml", overrides).cells[0].settings, 0)
    assert new.training_id == old.training_id and new.id not in (old.id, *entry.ids)
