"""The findings on which cells generalize."""

import pytest

from tests.study.report.made_up_teachers import CAPACITY, T, analysis

MISSING = "incomplete: seeds are missing"


def test_constant_labels_are_not_called_a_failure_to_generalize(tmp_path):
    source = {"grid": {"teacher.family": ["deepset", "ssm"], T: [2, 4]}, "seeds": 1}
    verdicts = {"deepset": "uninformative", "ssm": "generalizes"}
    found = analysis(tmp_path, source, lambda s, _: verdicts[s["teacher.family"]])
    assert found.findings[-2] == (
        "Deep set: the labels are nearly constant at every T tried (2 to 4)."
    )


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
    assert (found.findings[-1], found.frontiers[0].note) == (sentence, note)


@pytest.mark.parametrize(("open_seeds", "unsettled"), [(1, False), (2, True)])
def test_a_cell_is_unsettled_if_its_open_seeds_could_tip_it(tmp_path, open_seeds, unsettled):
    def verdict(settings, seed):
        return "unsettled" if seed < open_seeds else "fits_only"

    found = analysis(tmp_path, {"teacher.family": "ssm"}, verdict)
    assert found.findings[-1].endswith("The cell is unsettled.") == unsettled


def test_failed_cells_are_never_said_to_generalize(tmp_path):
    source = {"teacher.family": "ssm", "grid": {CAPACITY: [20, 30], T: [2, 4]}, "seeds": 1}
    found = analysis(tmp_path, source, lambda s, _: "failed" if s[CAPACITY] == 30 else "fits_only")
    assert found.findings[-1].endswith(
        "at 30, too many trials failed or have not run at every T tried (2 to 4)."
    )


def test_an_unsettled_seed_and_one_that_has_not_run_leave_a_cell_open_together(tmp_path):
    source = {"teacher.family": "ssm", "grid": {T: [2, 4]}}
    found = analysis(tmp_path, source, lambda _, seed: ["fits_only", "unsettled", None][seed])
    assert found.findings[-1] == "It is unsettled at every T tried (2 to 4)."
