"""The exact recipe and a listed class, from the command line to the tables."""

import pandas as pd
import pytest

import study

STUDY = """
teacher: {family: ssm}
eval: {length: 20, sequences: 256}
grid:
  - teacher: {state_dim: 8, width: 8}
    learner.capacity: [6, 8]
    data: {dim: 8, train_length: [1, 2]}
    train.recipe: exact
  - teacher: {state_dim: 2, hidden_layers: 0, biases: false, weight_step: 1, weight_limit: 1}
    data: {dim: 1, train_length: 1}
    train.recipe: listed
seeds: 1
"""


@pytest.fixture(scope="module")
def finished(sandbox):
    (sandbox.path / "exact.yaml").write_text(STUDY)
    output = sandbox.cli("run", "exact.yaml").finish()
    return sandbox.path / "results" / "exact", " ".join(output.split())


def test_the_table_gives_each_failure_its_cause(finished):
    table = pd.read_csv(finished[0] / "results.csv").fillna({"cause": ""})
    causes = table.set_index(["learner.state_dim", "data.train_length"]).cause
    assert causes[[(6, 2), (8, 1), (8, 2), (2, 1)]].tolist() == [
        "approximation",
        "identification",
        "",
        "identification",
    ]


def test_the_closing_summary_counts_convergence_and_causes(finished):
    for phrase in ("Convergence by", "Cause by", "started again", "1,777 need T = 2"):
        assert phrase in finished[1]


def test_only_the_exact_fit_that_generalizes_is_searched_for_a_failing_one(finished):
    table = pd.read_csv(finished[0] / "results.csv").dropna(subset="counterexample")
    assert table[["verdict", "counterexample", "symmetries"]].values.tolist() == [
        ["generalizes", "none", 64]
    ]
    assert "That is no proof" in finished[1]


def test_an_exact_learner_stays_exact_under_a_longer_test(finished):
    again = study.evaluate(finished[0], 500, quiet=True)
    (error,) = again.query("verdict == 'generalizes'").extrapolation_nmse
    assert error < 1e-14
