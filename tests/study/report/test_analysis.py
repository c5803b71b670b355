import re

import pytest

import study
from study import StudyError
from study.report.by_cell import cell_tables
from study.report.page import page
from study.results.summary import frontier_note
from study.settings.study_file import shipped
from tests.helpers import analysed, made_up_study

T, CAPACITY, LAYERS = "data.train_length", "learner.capacity", "learner.hidden_layers"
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
        "generalize is to keep the normalized error within 0.01 from T up to position 100.",
        "The teacher has state size 20, width 20, 1 hidden layer and 200 parameters. Each cell has "
        "2 seeds.",
        "Of the learners that are sure to be able to represent the labels, 8 of 12 generalize; of "
        "the others, 0 of 4.",
        "Of those that do not generalize: in 4, the fit is exact, so the training data leave the "
        "test open (identification); in 4, training stalled, and the learner probably cannot "
        "represent the labels (approximation).",
        "At learner capacity 10, it does not generalize at any T tried (2 to 4); at 20, most seeds "
        "generalize from T = 2; at 30 and 40, from T = 4.",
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
    assert "nearly constant labels hide" in found.findings[-2]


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
    found = analysis(tmp_path, "automata", lambda *_: "generalizes")
    assert "What follows is of the first map: 12 of 20 cells." in found.findings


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
            "Most seeds generalize from T = 2, though not for every longer T.",
            "not monotonic: fails again at T = 3",
        ),
    ],
)
def test_no_failure_is_claimed_from_an_unsettled_cell(tmp_path, verdicts, sentence, note):
    names = {"u": "unsettled", "f": "fits_only", "g": "generalizes"}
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
        ({}, "run with train.recipe=exact"),
        ({"train.recipe": "exact"}, "raise train.steps and train.finish_steps"),
        ({CAPACITY: 601}, "use train.recipe=exact on learners of at most 6,000 parameters"),
        ({"data.label_noise": 0.1}, "set data.label_noise=0, as no fit to noisy labels is exact"),
        ({"teacher.weight_step": 1}, "list the class, if it is small, with train.recipe=listed"),
    ],
)
def test_the_findings_say_how_to_settle_what_is_open(tmp_path, changes, remedy):
    found = analysis(tmp_path, {"teacher.family": "ssm"} | changes, lambda *_: "unsettled")
    assert f"To settle what is unsettled, {remedy}." in found.findings


def test_findings_speak_of_depth_and_the_gap_where_all_else_is_equal(tmp_path):
    def verdict(settings, seed):
        return "underfit" if settings["teacher.gap"] or not settings[LAYERS] else "generalizes"

    found = analysis(tmp_path, "quickstart", verdict).findings
    assert found[1].startswith("The teacher has state size 8, width 8, 1 hidden layer and")
    assert found[1].endswith("Each cell has 3 seeds.")
    assert [text for text in found if text.startswith("By ")] == [
        "By learner hidden layers, with all else equal (learner capacity = 9, T = 3, realizability "
        "gap ε = 0): 0 of 12 learners generalize at 0 (median extrapolation error 1.0); 12 of 12 "
        "at 1 (1.0e-6).",
        "By realizability gap ε, with all else equal (learner capacity = 9, learner hidden layers "
        "= 1, T = 3): 12 of 12 learners generalize at 0 (median extrapolation error 1.0e-6); 0 of "
        "12 at 0.01 (1.0).",
    ]


def test_findings_name_every_axis_of_a_study_with_many(tmp_path):
    found = analysis(tmp_path, {"grid": FIVE_AXES, "seeds": 1})
    told = " ".join(text for text in found.findings if not text.startswith("What follows"))
    for phrase in ("SSM", "capacity", "T = ", "hidden layers", "optimizer", "gap"):
        assert phrase in told


@pytest.mark.parametrize("grid", [{}, {CAPACITY: [10, 20]}, {CAPACITY: [10, 30], T: [2, 4]}])
def test_one_seed_is_never_most_seeds_and_has_no_interval(tmp_path, grid):
    found = analysis(tmp_path, {"teacher.family": "ssm", "grid": grid, "seeds": 1})
    text = page(found, []).partition("<script>")[0] + cell_tables(found)["summary.tex"]
    assert "Each cell has one seed" in text and "most seeds" not in text.lower()
    assert not re.search(r"\[([^,\]]+), \1\]", text)
