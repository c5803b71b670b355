import math
import re

import pytest

import study
from study import StudyError
from study.report.cell_tables import cell_tables
from study.report.findings.rules import rules_findings
from study.report.web.page import page
from study.results.by_cell.cells import Cell
from study.results.by_cell.summary import frontier_note
from study.settings.study_file.study import shipped
from tests.helpers import analysed, made_up_record, made_up_study
from tests.study.running.search.test_plans import follow

T, CAPACITY, LAYERS = "data.train_length", "learner.capacity", "learner.hidden_layers"
MISSING = "incomplete: seeds are missing"
FIVE_AXES = {
    "teacher.family": ["ssm", "rnn"],
    CAPACITY: [10, 20],
    T: [2, 4],
    "learner.hidden_layers": [0, 1, 2],
    "train.optimizer": [
        "soap",
        "adamw",
    ],
    "teacher.gap": [0, 0.1],
}


def truth(settings, seed):
    """Too small never fits, and the more spare capacity, the longer T must be."""
    spare = settings["learner.state_dim"] - 20
    if spare < 0:
        return "underfit"
    return "generalizes" if settings[T] >= (4 if spare else 2) else "fits_only"


def analysis(root, source, verdict=truth, **request):
    return analysed(made_up_study(root, source, verdict), **request)


def test_findings_state_the_known_answer(tmp_path):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [10, 20, 30, 40], T: [2, 4]}, "seeds": 2}
    assert analysis(tmp_path, source).findings == [
        "Of 16 learners, 8 generalize, 4 fit but fail to extrapolate and 4 do not fit. To "
        "generalize is to keep the normalized error within 0.01 from T up to position 100. T is "
        "the training length, and the best guess that ignores the input has a normalized error of "
        "1.",
        "The teacher has state size 20, width 20, 1 hidden layer and 200 parameters. Each cell has "
        "2 seeds.",
        "Of the learners that are sure to be able to represent the labels, 8 of 12 generalize; of "
        "the others, 0 of 4.",
        "Of those that do not generalize: in 4, the fit is sure and the test fails, so the "
        "training data leave the test open (identification); in 4, several starts stalled alike, "
        "so the learner probably cannot represent the labels (approximation).",
        "At learner capacity 10, it does not fit at any T tried (2 to 4); at 20, most seeds "
        "generalize at every T tried (2 to 4); at 30 and 40, from T = 4.",
    ]


def test_findings_tell_capacity_from_extrapolation_by_the_control(tmp_path):
    source = {"teacher.family": "ssm", T: 2, "eval.control": True, "grid": {CAPACITY: [10, 40]}}
    assert (
        "Of 6 failing learners with a control, 3 come within"
        in analysis(tmp_path, source).findings[4]
    )


@pytest.mark.parametrize(
    ("verdict", "phrase"),
    [
        ("failed", "3 crashed"),
        ("diverged", "3 diverged"),
        ("uninformative", "3 have nearly constant"),
    ],
)
def test_a_study_with_nothing_to_judge_claims_nothing(tmp_path, verdict, phrase):
    first, second = analysis(tmp_path, {"teacher.family": "ssm"}, lambda *_: verdict).findings
    assert phrase in first
    assert "says nothing on generalization" in second


@pytest.mark.parametrize("name", shipped())
def test_each_place_on_a_map_is_one_cell_so_nothing_is_averaged(tmp_path, name):
    found = analysis(tmp_path, name, lambda *_: None)
    for view in found.views:
        drawn = [key for key in (view.x, view.y, view.panel) if key]
        assert len({cell.at(drawn) for cell in view.cells}) == len(view.cells)
        for key in set(found.axes.keys) - set(drawn):
            assert {cell.settings.get(key) for cell in view.cells} == {view.held.get(key)}
    assert len({cell for view in found.views for cell in view.cells}) == len(found.cells)


def test_the_first_map_is_capacity_by_T_for_each_family(tmp_path):
    view = analysis(tmp_path, "quickstart", lambda *_: None).views[0]
    assert (view.x, view.y, view.panel) == (T, CAPACITY, "teacher.family")
    assert view.held == {"learner.hidden_layers": 1, "teacher.gap": 0}


def test_cells_that_no_map_shows_are_counted_aloud(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    assert len(found.views) == 6
    assert "cells lie outside these maps" in found.remarks[-1]


def test_a_setting_that_moves_with_an_axis_is_stated(tmp_path):
    blocks = [
        {"teacher.family": "ssm", "train.lr": 0.1},
        {"teacher.family": "rnn", "train.lr": 0.2},
    ]
    assert analysis(tmp_path, {"grid": blocks}).remarks == [
        "Learning rate moves with teacher family: 0.1 at SSM; 0.2 at RNN."
    ]


def test_a_request_picks_the_view(tmp_path):
    where = ["teacher.family=SSM", "train.optimizer=adamw", "teacher.gap=1e-1"]
    found = analysis(
        tmp_path, {"grid": FIVE_AXES, "seeds": 1}, x="learner.hidden_layers", y=T, where=where
    )
    (view,) = found.views
    assert (view.x, view.y, view.panel) == ("learner.hidden_layers", T, CAPACITY)
    assert view.held == {"teacher.family": "ssm", "train.optimizer": "adamw", "teacher.gap": 0.1}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"x": "train.steps"}, "--x: train.steps: does not vary"),
        ({"y": "capacity"}, "did you mean learner.capacity"),
        ({"x": CAPACITY, "y": "learner.width"}, "has one value for each"),
        ({"where": [f"{T}=3"]}, "no cell has 3; there is 2, 4"),
        ({"where": ["nonsense"]}, "expected KEY=VALUE"),
    ],
)
def test_a_view_that_does_not_exist_is_refused(tmp_path, request_, message):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [10, 20], T: [2, 4]}, "seeds": 1}
    with pytest.raises(StudyError, match=message):
        analysis(tmp_path, source, **request_)


def test_findings_read_every_cell_of_an_axis_too_long_to_draw(tmp_path):
    source = {"teacher.family": "ssm", CAPACITY: 30, "grid": {T: range(1, 41)}, "seeds": 1}
    found = analysis(tmp_path, source)
    assert found.findings[-1] == "Its one seed generalizes from T = 4."
    assert "drawn at even steps" in found.remarks[-1]


def test_constant_labels_are_not_called_a_failure_to_generalize(tmp_path):
    source = {"grid": {"teacher.family": ["deepset", "ssm"], T: [2, 4]}, "seeds": 1}
    verdicts = {"deepset": "uninformative", "ssm": "generalizes"}
    found = analysis(tmp_path, source, lambda s, _: verdicts[s["teacher.family"]])
    assert found.findings[-2] == (
        "Deep set: the labels are nearly constant at every T tried (2 to 4)."
    )


def test_diverged_learners_and_controls_count_in_every_median(tmp_path):
    def verdict(settings, seed):
        return "diverged" if seed and settings[T] > 2 else "fits_only"

    source = {"teacher.family": "ssm", "eval.control": True, "grid": {T: [2, 4]}}
    short, long = (found := analysis(tmp_path, source, verdict)).cells
    assert (long.median("horizon").value, long.median("r2").value) == (0, float("-inf"))
    assert short.median("control_nmse").value == float("inf")
    assert any("Of 4 failing learners with a control, 2 come" in text for text in found.findings)
    assert "generalizes" not in study.load(tmp_path / "study").table.verdict.tolist()


def test_findings_say_when_they_cover_only_some_cells(tmp_path):
    blocks = [
        {"teacher.family": ["ssm", "rnn"], T: [2, 4]},
        {"teacher.family": "transformer", "learner.heads": [1, 2], T: 2},
    ]
    found = analysis(tmp_path, {"grid": blocks, "seeds": 1})
    assert "What follows is of the first map: 4 of 6 cells." in found.findings


@pytest.mark.parametrize(
    ("verdicts", "sentence", "note"),
    [
        ("uuu", "It is unsettled at every T tried (2 to 4).", "unsettled at T = 2, 3, 4"),
        (
            "fuu",
            "It does not generalize at T = 2, with T = 3 and 4 unsettled.",
            "unsettled at T = 3, 4",
        ),
        (
            "fug",
            "Most seeds generalize from T = 4 at the latest, with T = 3 unsettled.",
            "unsettled at T = 3",
        ),
        ("gug", "Most seeds generalize from T = 2, with T = 3 unsettled.", "unsettled at T = 3"),
        (
            "gfg",
            "Most seeds generalize at T = 2 and 4 but not at T = 3.",
            "not monotonic: fails again at T = 3",
        ),
        (
            "fgu",
            "Most seeds generalize at T = 3 but not at T = 2, with T = 4 unsettled.",
            "unsettled at T = 4",
        ),
        (
            "fcc",
            "It does not generalize at T = 2, with too few finished seeds at T = 3 and 4.",
            MISSING,
        ),
        (
            "cgg",
            "Most seeds generalize from T = 3 at the latest, with too few finished seeds at T = 2.",
            MISSING,
        ),
        (
            "cuu",
            "Nothing is settled at any T tried (2 to 4), with too few finished seeds at T = 2, "
            "and with T = 3 and 4 unsettled.",
            MISSING,
        ),
    ],
)
def test_no_failure_is_claimed_from_an_unsettled_cell(tmp_path, verdicts, sentence, note):
    names = {"u": "unsettled", "f": "fits_only", "g": "generalizes", "c": "failed"}
    source = {"teacher.family": "ssm", "grid": {T: [2, 3, 4]}}
    found = analysis(tmp_path, source, lambda s, _: names[verdicts[s[T] - 2]])
    assert (found.findings[-1], frontier_note(found.frontiers[0])) == (sentence, note)


@pytest.mark.parametrize(("open_seeds", "unsettled"), [(1, False), (2, True)])
def test_a_cell_is_unsettled_if_its_open_seeds_could_tip_it(tmp_path, open_seeds, unsettled):
    def verdict(settings, seed):
        return "unsettled" if seed < open_seeds else "fits_only"

    found = analysis(tmp_path, {"teacher.family": "ssm"}, verdict)
    assert found.findings[-1].endswith("The cell is unsettled.") == unsettled


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"train.recipe": "quick"}, "run with train.recipe=exact"),
        ({}, "raise train.steps and train.finish_steps"),
        ({CAPACITY: 601}, "use learners of at most 6,000 parameters, which can fit exactly"),
        ({"data.label_noise": 0.1}, "set data.label_noise=0, as no fit to noisy labels is exact"),
        ({"teacher.weight_step": 1}, "list the class, if it is small, with train.recipe=listed"),
    ],
)
def test_the_findings_say_how_to_settle_what_is_open(tmp_path, changes, remedy):
    found = analysis(tmp_path, {"teacher.family": "ssm"} | changes, lambda *_: "unsettled")
    assert f"To settle what is unsettled, {remedy}." in found.findings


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


def test_findings_name_every_axis_of_a_study_with_many(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    told = " ".join(text for text in found.findings if not text.startswith("What follows"))
    for phrase in ("SSM", "capacity", "T tried (2 to 4)", "hidden layers", "optimizer", "gap"):
        assert phrase in told


@pytest.mark.parametrize("grid", [{}, {CAPACITY: [10, 20]}, {CAPACITY: [10, 30], T: [2, 4]}])
def test_one_seed_is_never_most_seeds_and_has_no_interval(tmp_path, grid):
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": grid, "seeds": 1})
    text = page(found, []).partition("<script>")[0] + cell_tables(found)["summary.tex"]
    assert "Each cell has one seed" in text and "most seeds" not in text.lower()
    assert not re.search(r"\[([^,\]]+), \1\]", text)


def test_crashed_cells_are_never_said_to_generalize(tmp_path):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [20, 30], T: [2, 4]}, "seeds": 1}
    found = analysis(tmp_path, source, lambda s, _: "failed" if s[CAPACITY] == 30 else "fits_only")
    assert found.findings[-1].endswith(
        "at 30, too many seeds crashed or have not run at every T tried (2 to 4)."
    )


def test_an_unsettled_seed_and_one_that_has_not_run_leave_a_cell_open_together(tmp_path):
    source = {"teacher.family": "ssm", "grid": {T: [2, 4]}}
    found = analysis(tmp_path, source, lambda _, seed: ["fits_only", "unsettled", None][seed])
    assert found.findings[-1] == "It is unsettled at every T tried (2 to 4)."


def by(found, name):
    (sentence,) = (text for text in found.findings if text.startswith(f"By {name}"))
    return sentence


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


def test_a_rule_based_learner_that_crashed_is_not_counted_as_unsegregated():
    rows = [{"learner.rules": 3, "segregation": 1.0}, {"learner.rules": 3, "verdict": "failed"}]
    assert rules_findings([Cell({}, 2, rows)])[0].startswith("In 1 of 1 rule-based learner,")
