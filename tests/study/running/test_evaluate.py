"""`evaluate`, where the test of one learner fails, or goes no further than training."""

import pytest

import study
from tests.helpers import SHORT, checked_trials, stored_study

TABLE = """
import sys, torch
class Net(torch.nn.Linear):
    def forward(self, x):
        if x.shape[1] > 50:
            sys.exit("far too long")
        return super().forward(x) + torch.zeros(20, 1)[: x.shape[1]]
"""
STUDY = """
teacher.family: ssm
train.recipe: quick
grid:
  - learner.family: [net.py:Net, ssm]
  - learner: {family: transformer, positions: learned, max_positions: 40}
"""


@pytest.fixture
def results(written, tmp_path):
    read = written({"net.py": TABLE}, STUDY, *SHORT)
    return stored_study(tmp_path / "results", read, checked_trials(read))


def test_a_crash_costs_one_line_and_the_others_get_their_rows(results, capsys):
    table = study.evaluate(results.path, 30, quiet=True)
    assert table.verdict.tolist() == ["failed", "underfit", "underfit"]
    (line,) = (x for x in capsys.readouterr().err.splitlines() if "R²" not in x)
    assert f"the test of {table.id[0]} (net.py:Net, seed 0) failed: RuntimeError" in line
    assert (results.path / "results_at_30.csv").exists()


def test_an_exit_and_a_table_that_is_too_short_fail_only_their_own_learners(results):
    table = study.evaluate(results.path, 60, quiet=True)
    assert table.verdict.tolist() == ["failed", "underfit", "failed"]
    assert "sys.exit('far too long')" in table.error[0]
    assert "learner.max_positions is 40" in table.error[2]


def test_missing_weights_fail_only_their_own_learner(results):
    results.folder.weights_path(results.table.id[1]).unlink()
    table = study.evaluate(results.path, quiet=True)
    assert table.verdict.tolist() == ["underfit", "failed", "underfit"]
    assert "is missing or damaged" in table.error[1]


@pytest.mark.parametrize(
    ("tolerance", "count"), [(0.5, "1 fits the training lengths"), (1e-9, "1 does not fit")]
)
def test_a_test_within_the_training_length_says_only_who_fits(
    written, tmp_path, capsys, tolerance, count
):
    short = "teacher.family: ssm\ntrain: {recipe: quick, steps: 200}\neval.sequences: 64"
    read = written({}, short, "data.train_length=4", f"eval.tolerance={tolerance}")
    study.evaluate(stored_study(tmp_path / "results", read, checked_trials(read)).path, 4)
    limit = "The test ends within the training length, so it can only judge the fit."
    assert f"Of 1 learner, {count}. {limit}" in " ".join(capsys.readouterr().out.split())
