"""The opening findings: which kind of learner leads, by how much, and how surely."""

import numpy as np
import pytest
from scipy import stats

from study.outputs.run_summary import RunSummary
from study.results.by_cell.ranking import rank_learners
from tests.helpers import analysed, made_up_study
from tests.study.report.made_up_tokens import made_up_tokens

T, POSITIONS, FAMILY = "data.train_length", "learner.positions", "learner.family"
SCHEMES = ["none", "rotary", "alibi"]
COPY = {"data.task": "copy", FAMILY: "transformer", T: 4, "eval.length": 12}
SCORES = {"none": [0.0, 0.02, 0.01], "rotary": [0.2, 0.21, 0.19], "alibi": [0.6, 0.62, 0.58]}


def steady(settings, seed):
    return 1, SCORES[settings[POSITIONS]][seed]


def schemes(root, accuracy=steady, grid=None, seeds=3, **more):
    source = {key: x for key, x in COPY.items() if key not in (grid or {})}
    source |= {"grid": {POSITIONS: SCHEMES} | (grid or {}), "seeds": seeds}
    return analysed(made_up_tokens(root, source, accuracy, **more))


def test_three_sentences_say_which_leads_by_how_much_and_how_surely(tmp_path):
    assert schemes(tmp_path).findings[:4] == [
        "Of 3 position schemes, alibi has the highest exact match, 0.60, and rotary is next with "
        "0.20 (the share of examples longer than the training length T whose whole answer is "
        "right, as a mean over 3 seeds).",
        "That lead of 0.40 is unlikely to be chance: it shows in 3 of 3 seeds, and its 95% "
        "interval over seeds, widened for picking the best of 3 after looking, runs from 0.36 to "
        "0.44.",
        "Of 3 learners each, 3 of alibi and 3 of rotary fit (on the training lengths, their error "
        "is at most 0.01 times that of the best guess that ignores the input), so the lead is one "
        "of extrapolation.",
        "Then comes positions = none with 0.01 (3 fit). Such an interval puts positions = none "
        "behind alibi.",
    ]


def test_the_interval_is_scipys_over_seeds_and_allows_for_every_pair(tmp_path):
    scores = np.random.default_rng(0).uniform(0, 0.3, (3, 2, 4)) + np.arange(3)[:, None, None] / 3

    def accuracy(settings, seed):
        return 1, scores[SCHEMES.index(settings[POSITIONS]), settings[T] // 6, seed]

    found = schemes(tmp_path, accuracy, {T: [4, 6]}, seeds=4)
    test = stats.ttest_rel(scores[2].mean(0), scores[1].mean(0))
    expected = (scores[2] - scores[1]).mean(), *test.confidence_interval(1 - 0.05 / 3)
    assert rank_learners(found.cells, found.axes.keys).lead(1) == pytest.approx(expected)


def test_a_lead_that_only_a_plain_t_test_would_accept_may_be_chance(tmp_path):
    scores = SCORES | {"alibi": [0.27, 0.31, 0.32]}
    assert stats.ttest_rel(scores["alibi"], scores["rotary"]).pvalue < 0.05
    found = schemes(tmp_path, lambda s, seed: (1, scores[s[POSITIONS]][seed]))
    assert found.findings[1].startswith("That lead of 0.10 may be chance")


def test_a_lead_that_reverses_at_one_T_holds_only_on_average(tmp_path):
    def accuracy(settings, seed):
        if settings[POSITIONS] == "alibi":
            return 1, 0.1 if settings[T] == 6 else 0.8
        return steady(settings, seed)

    found = schemes(tmp_path, accuracy, {T: [4, 6]})
    assert "holds only on average (rotary is ahead at T = 6)" in found.findings[1]


def test_one_seed_shows_no_certainty(tmp_path):
    found = schemes(tmp_path, seeds=1).findings
    assert (
        found[1] == "That lead of 0.40 rests on one seed, which cannot show whether it is chance."
    )
    assert "interval" not in " ".join(found)


def test_a_leader_that_does_not_fit_says_nothing_of_extrapolation(tmp_path):
    def accuracy(settings, seed):
        return 0.9 if settings[POSITIONS] == "alibi" else 1, steady(settings, seed)[1]

    assert (
        schemes(tmp_path, accuracy)
        .findings[2]
        .endswith("nothing of extrapolation, and the best with a learner that fits is rotary.")
    )


def test_the_lead_is_also_given_among_the_learners_that_fit(tmp_path):
    def accuracy(settings, seed):
        if settings[POSITIONS] == "rotary":
            return (0.5, 0) if seed else (1, 0.9)
        return steady(settings, seed)

    assert schemes(tmp_path, accuracy).findings[2].endswith("(1 pair), rotary is ahead by 0.30.")


def test_a_narrow_lead_is_given_with_the_digits_that_show_it(tmp_path):
    scores = {"none": 0, "rotary": 0.1261, "alibi": 0.13}
    found = schemes(tmp_path, lambda s, _: (1, scores[s[POSITIONS]]), seeds=1)
    assert "exact match, 0.130, and rotary is next with 0.126 " in found.findings[0]


def test_a_tie_has_no_leader(tmp_path):
    found = schemes(tmp_path, lambda s, _: (1, 0.5 if s[POSITIONS] == "none" else 1))
    assert found.findings[0].startswith(
        "Of 3 position schemes, no single one leads: rotary and alibi tie"
    )


def test_a_seed_that_failed_in_one_cell_is_left_out_of_all(tmp_path):
    def accuracy(settings, seed):
        return "failed" if (settings[POSITIONS], seed) == ("none", 2) else steady(settings, seed)

    found = schemes(tmp_path, accuracy).findings
    assert "exact match, 0.61," in found[0] and "The ranking counts 6 of 9 learners" in found[3]


def test_a_lead_that_was_measured_at_one_T_alone_says_so(tmp_path):
    def accuracy(settings, seed):
        return None if (settings[POSITIONS], settings[T]) == ("none", 6) else steady(settings, seed)

    assert schemes(tmp_path, accuracy, {T: [4, 6]}).findings[0].endswith("seeds, only at T = 4).")


def test_a_diverged_seed_counts_against_its_kind(tmp_path):
    def accuracy(settings, seed):
        lost = (settings[POSITIONS], seed) == ("alibi", 2)
        return "diverged" if lost else steady(settings, seed)

    assert "alibi has the highest exact match, 0.41," in schemes(tmp_path, accuracy).findings[0]


def test_the_ranking_says_that_the_learners_differ_in_size(tmp_path):
    found = schemes(tmp_path, parameters_of=lambda s: 13_504 if s[POSITIONS] == "alibi" else 6_816)
    assert found.findings[3].endswith("also differ in the number of parameters (up to 2.0-fold).")


def test_the_line_that_says_how_a_study_stands_still_counts_the_verdicts(tmp_path):
    closing = RunSummary.of(schemes(tmp_path))
    assert closing.headline.startswith("Of 9 learners") and closing.headline in closing.findings


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    def accuracy(settings, seed):
        if settings["data.task"] == "addition":
            return 0.1, 0
        if settings[FAMILY] == "gru":
            return 1, 1 if settings["data.task"] == "sort" else 0.1
        return 1, 0.8 + 0.05 * seed

    grid = {"data.task": ["copy", "reverse", "sort", "addition"], FAMILY: ["gru", "mamba"]}
    root = tmp_path_factory.mktemp("tasks")
    return analysed(made_up_tokens(root, {T: 4, "grid": grid}, accuracy)).findings


def test_a_mean_over_tasks_gets_no_test_and_names_the_tasks_that_it_hides(tasks):
    assert tasks[1] == (
        "That lead of 0.34 holds only on average (GRU is ahead at task = sort; GRU ties at task = "
        "addition), and it shows in 3 of 3 seeds, ranging from 0.30 to 0.38; a mean over different "
        "tasks gets no test, so this does not rule out chance."
    )


def test_each_task_is_said_to_be_generalized_fitted_or_neither(tasks):
    assert tasks[-2:] == [
        "1 of 8 cells generalizes in most seeds, with 2 unsettled: for sort, GRU.",
        "For copy and reverse, some learners fit, but no cell generalizes. For addition, no "
        "learner fits, so nothing follows about extrapolation.",
    ]


def test_an_amount_that_only_one_family_varies_makes_kinds_of_its_own(tmp_path):
    blocks = [
        {FAMILY: "transformer", "learner.blocks": [1, 2]},
        {FAMILY: "gru", "learner.blocks": 1},
    ]
    source = {"data.task": "copy", T: 4, "grid": blocks, "seeds": 1}
    found = analysed(made_up_tokens(tmp_path, source, lambda s, _: (1, s["learner.blocks"] / 4)))
    assert "Transformer (blocks = 2) has the highest exact match, 0.50" in found.findings[0]


def test_families_that_met_on_no_task_are_not_ranked(tmp_path):
    blocks = [{"data.task": "copy", FAMILY: "gru"}, {"data.task": "sort", FAMILY: "mamba"}]
    found = analysed(made_up_tokens(tmp_path, {T: 4, "grid": blocks}, lambda *_: (1, 0.5)))
    assert found.findings[0] == found.headline


@pytest.mark.parametrize(
    ("other", "lead"),
    [
        ("fits_only", "That lead of a factor of 5.0e5 is the same in all 3 seeds"),
        ("diverged", "That lead shows in 3 of 3 seeds, with no interval, as a learner of adamw"),
    ],
)
def test_a_lead_in_squared_error_is_a_factor(tmp_path, other, lead):
    def verdict(settings, seed):
        return "generalizes" if settings["train.optimizer"] == "soap" else other

    source = {"teacher.family": "ssm", "grid": {"train.optimizer": ["adamw", "soap"]}}
    first, second, *_ = analysed(made_up_study(tmp_path, source, verdict)).findings
    assert "soap has the lowest extrapolation error, 1.0e-6" in first and second.startswith(lead)


def test_a_study_of_three_axes_has_a_short_summary(tmp_path):
    found = schemes(tmp_path, grid={T: [4, 6], "learner.capacity": [16, 32]}).findings
    assert len(found) <= 10 and "all else equal" not in " ".join(found)
