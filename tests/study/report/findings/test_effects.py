"""The findings on what changes along one axis."""

import math

from tests.helpers import analysed, made_up_record
from tests.study.report.made_up_teachers import CAPACITY, FIVE_AXES, LAYERS, T, analysis
from tests.study.running.test_search import follow


def by(found, name):
    (sentence,) = (text for text in found.findings if text.startswith(f"By {name}"))
    return sentence


def test_findings_speak_of_depth_and_the_gap_where_the_other_axes_agree(tmp_path):
    def verdict(settings, seed):
        return "underfit" if settings["teacher.gap"] or not settings[LAYERS] else "generalizes"

    found = analysis(tmp_path, "quickstart", verdict).findings
    assert found[1].startswith("The teacher has state size 8, width 8, 1 hidden layer and")
    assert found[1].endswith("Each cell has 3 seeds.")
    assert [text for text in found if text.startswith("By ")] == [
        "By learner hidden layers (at learner capacity = 9, T = 3, realizability gap ε = 0), which "
        "also changes learner hidden layers in φ: of 12 learners at each, none fit and generalize "
        "at 0 and 12 at 1. Including those that do not fit, their median extrapolation error is "
        "1.0 at 0 and 1.0e-6 at 1.",
        "By realizability gap ε (at learner capacity = 9, learner hidden layers = 1, T = 3): of 12 "
        "learners at each, 12 fit and generalize at 0 and none at 0.01. Including those that do "
        "not fit, their median extrapolation error is 1.0e-6 at 0 and 1.0 at 0.01.",
    ]


def test_a_sentence_on_an_axis_says_that_the_count_of_parameters_changes(tmp_path):
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": {CAPACITY: [20, 40]}, "seeds": 1})
    assert "which also changes the number of parameters (up to 2.0-fold):" in by(found, "learner")


def test_a_sentence_on_an_axis_names_the_tuned_settings_that_differ(tmp_path):
    def train(trial):
        best = {16: 1e-3, 24: 0.1}[trial.settings["train.batch_size"]]
        error = 1e-6 * (1 + math.log(trial.settings["train.lr"] / best) ** 2)
        fields = {"measurements": None, "rungs": [error]} if trial.tuning else {}
        return made_up_record(trial, error, **fields)

    search = {"mode": "tune", "train.lr": [1e-3, 0.1], "prune": False, "budget": 4}
    results, _ = follow(tmp_path, search, train, seeds=1, grid={"train.batch_size": [16, 24]})
    assert ", which also changes learning rate:" in by(analysed(results), "batch size")


def test_the_scores_of_different_teachers_are_not_compared(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    assert by(found, "teacher family").endswith(
        "The task or the test differs between SSM and RNN, so their scores are not compared."
    )


def test_an_axis_that_never_changes_alone_is_given_no_effect(tmp_path):
    blocks = [{"train.steps": x, "train.batch_size": y} for x, y in ((9, 8), (9, 16), (20, 32))]
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": [*blocks, blocks[2] | {T: 3}]})
    assert not [text for text in found.findings if text.startswith("By training steps")]
    assert any(text.startswith("No two cells with results differ in") for text in found.findings)


def test_a_value_that_does_best_only_on_average_is_said_to(tmp_path):
    def verdict(settings, seed):
        helps = settings[CAPACITY] > 20
        return "generalizes" if (settings["train.steps"] == 20) == helps else "fits_only"

    grid = {CAPACITY: [20, 30, 40], "train.steps": [10, 20]}
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": grid, "seeds": 1}, verdict)
    assert by(found, "training steps").endswith(
        "but another value beats 20 in 1 of 3 combinations of the other axes."
    )
