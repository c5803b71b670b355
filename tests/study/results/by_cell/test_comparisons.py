import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from study import StudyError
from study.outputs.update import write_tables
from study.report.cell_tables import summary_frame
from study.results.by_cell.cells import Cell
from study.results.by_cell.comparisons import compare, compare_neighbours
from study.results.results import Results
from study.results.search import Candidate
from study.running.planner import map_entries
from study.store.formats import Measurements
from tests.helpers import analysed, made_up_study, on_tokens, trial
from tests.study.report.made_up_tokens import made_up_tokens

T, CAPACITY, ERROR = "data.train_length", "learner.capacity", "extrapolation_nmse"
GRID = {"teacher.family": "ssm", "grid": {CAPACITY: [10, 20, 40], T: [2, 3]}, "seeds": 3}


def cell(values, measure=ERROR, settings=None, seeds=None):
    """A value may be a verdict instead, of a seed that has no measurement."""
    rows = [
        {"seed": seed} | ({"verdict": x} if isinstance(x, str) else {measure: x})
        for seed, x in zip(seeds or range(len(values)), values, strict=True)
    ]
    return Cell(settings or trial().settings, len(rows), rows)


def assert_is(found, test, mean):
    expected = (mean, *test.confidence_interval(0.95), test.pvalue)
    assert (found.difference, found.low, found.high, found.p_value) == pytest.approx(expected)


@pytest.mark.parametrize("count", [2, 3, 5, 30])
def test_errors_are_compared_as_scipy_compares_their_logarithms(count):
    a, b = np.random.default_rng(count).uniform(-12, 2, (2, count))
    found = compare(cell(10**a), cell(10**b), ERROR)
    assert_is(found, stats.ttest_rel(a, b), np.mean(a - b))
    assert (found.scale, found.a_higher, found.b_higher) == ("log10", sum(a > b), sum(a < b))


@pytest.mark.parametrize(
    ("task", "measure"), [("copy", "unseen_accuracy"), ("copy", ERROR), ("parity", ERROR)]
)
def test_counted_mistakes_are_compared_as_they_are(task, measure):
    a, b, settings = [0.0, 0.5, 1.0, 0.25], [0.1, 0.0, 0.7, 0.25], trial(*on_tokens(task)).settings
    found = compare(cell(a, measure, settings), cell(b, measure, settings), measure)
    assert_is(found, stats.ttest_rel(a, b), np.mean(a) - np.mean(b))


def test_seeds_are_paired_by_their_number_and_one_that_a_cell_lacks_is_left_out():
    a = cell([1e-1, 1e-2, "failed", 1e-5], seeds=[7, 3, 5, 1])
    found = compare(a, cell([1e-4, 1e-3, 1e-3, 1e-9], seeds=[1, 3, 5, 7]), ERROR)
    assert found.seeds.set_index("seed").difference.to_dict() == pytest.approx({7: 8, 3: 1, 1: -1})


def test_exact_fits_do_not_differ_by_their_rounding():
    found = compare(cell([1e-25, 1e-24, 0]), cell([1e-30, 1e-31, 1e-29]), ERROR)
    assert (found.difference, found.a_higher, found.b_higher) == (0, 0, 0)


def test_a_diverged_seed_counts_against_its_cell():
    found = compare(cell([1e-9, 1e-9, "diverged"]), cell([0.1, 0.2, 0.3]), ERROR)
    assert found.difference == math.inf and math.isnan(found.p_value)


@pytest.mark.parametrize(("a", "b"), [([0.1], [0.2]), ([0.1, 0.3, 0.7], [1, 3, 7])])
def test_no_interval_is_claimed_without_a_spread(a, b):
    found = compare(cell(a), cell(b), ERROR)
    assert all(map(math.isnan, (found.low, found.high, found.p_value)))
    assert "no interval" in repr(found)


def test_the_summary_has_numpys_mean_and_standard_deviation():
    errors = [0.2, 3e-4, 7.0, 1e-9]
    cells = [cell([*errors, "failed"]), cell([0.1, "diverged"]), cell([0.1])]
    summary = summary_frame(cells, [])[[f"{ERROR}_mean", f"{ERROR}_sd"]].to_numpy()
    expected = [[np.mean(errors), np.std(errors, ddof=1)], [np.inf, np.nan], [0.1, np.nan]]
    np.testing.assert_allclose(summary, expected)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    def verdict(settings, seed):
        return "fits_only" if settings[CAPACITY] == 40 and seed else "generalizes"

    return made_up_study(tmp_path_factory.mktemp("compared"), GRID, verdict)


def test_cells_are_named_by_their_settings_as_a_study_file_would(results):
    found = results.compare({CAPACITY: 40, T: 2}, {"learner": {"width": np.int64(20)}, T: "2"})
    a, b = np.log10([1e-6, 0.5, 0.5]), np.log10([1e-6] * 3)
    assert_is(found, stats.ttest_rel(a, b), np.mean(a - b))


@pytest.mark.parametrize(
    ("a", "measure", "message"),
    [
        ({CAPACITY: 40}, None, r"a: 2 cells match; also give data.train_length \(2, 3\)"),
        ({CAPACITY: 30, T: 2}, None, "no cell has 30; there is 10, 20, 40"),
        ({"capacity": 40}, None, "did you mean learner.capacity"),
        ({"seed": 0}, None, "each cell holds all its seeds"),
        ({"horizon": 100}, None, "is a measurement"),
        ({CAPACITY: 10, T: 2}, None, "the same cell"),
        ({CAPACITY: 40, T: 2}, "horizn", "did you mean horizon"),
        ({CAPACITY: 40, T: 2}, "unseen_accuracy", "no seed has unseen_accuracy"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(results, a, measure, message):
    with pytest.raises(StudyError, match=message):
        results.compare(a, {CAPACITY: 10, T: 2}, measure)


def test_the_table_compares_each_cell_with_its_neighbours(results):
    write_tables(results)
    table = pd.read_csv(results.path / "comparisons.csv")
    steps = table.groupby(["setting", "a", "b"]).size().to_dict()
    assert steps == {(CAPACITY, 20, 10): 2, (CAPACITY, 40, 20): 2, (T, 3, 2): 3}
    (row,) = table.query(f"a == 40 and `{T}` == 3").itertuples()
    direct = results.compare({CAPACITY: 40, T: 3}, {CAPACITY: 20, T: 3})
    assert (row.low, row.high) == pytest.approx((direct.low, direct.high))


def test_named_values_are_each_compared_with_all_others():
    key = "train.schedule"
    cells = [cell([0.1], settings=trial().settings | {key: name}) for name in "abc"]
    pairs = {
        pair.a.settings[key] + pair.b.settings[key] for pair in compare_neighbours(cells, [key])
    }
    assert pairs == {"ba", "ca", "cb"}


def test_a_shorter_T_gains_nothing_from_its_easier_unseen_lengths(tmp_path):
    """Each learner is right up to 4 tokens beyond its T. T = 12 skips some of T = 6's lengths."""
    source = {"data.task": "copy", "learner.family": "gru", "eval.length": 18, "seeds": 1}
    folder = made_up_study(tmp_path, source | {"grid": {T: [6, 12]}}, lambda *_: "fits_only").folder
    for record in map(folder.record, folder.recorded_ids()):
        length = record.settings[T]
        at = np.arange(6, 19) if length == 6 else np.array([12, 15, 18])
        right, ones = (at <= length + 4) * 1.0, np.ones(len(at))
        test = {"accuracy": right, "error": 1 - right, "baseline": ones, "chance": 0 * ones}
        test |= {"examples": 512 * ones}
        fit = {name: curve[:1] for name, curve in test.items()}
        parts = {"metric": "mismatch_rate", "scores": {}, "example": {}, "axis": "length"}
        record.measurements = Measurements(fit=fit, test=test, test_at=at.tolist(), **parts)
        folder.write_record(record, b"")
    results = Results(folder)
    assert results.table.unseen_accuracy.tolist() == pytest.approx([4 / 12, 1 / 2])
    assert results.compare({T: 12}, {T: 6}).by_seed == {0: (0.5, 0, 0.5)}
    (told,) = (text for text in analysed(results).findings if text.startswith("By T"))
    assert told.endswith("that none of them saw is 0 at 6 and 0.50 at 12.")


@pytest.mark.parametrize(
    ("task", "measure"),
    [("copy", "unseen_accuracy"), ("copy", "token_accuracy"), ("parity", "horizon")],
)
def test_a_cell_whose_seeds_all_diverged_scores_the_worst(task, measure):
    settings = trial(*on_tokens(task)).settings
    lost, kept = (cell(x, measure, settings) for x in (["diverged"] * 2, [0.5, 1.0]))
    assert compare(lost, kept, measure).difference == -0.75
    assert summary_frame([lost], [])[f"{measure}_mean"].item() == 0


def test_a_diverged_cell_gets_no_score_that_its_task_lacks():
    assert math.isnan(cell(["diverged"]).median("unseen_accuracy").value)


def test_a_diverged_candidate_ranks_below_a_horizon_of_zero():
    (entry,) = map_entries([trial().settings], [0])
    assert Candidate(entry, [{"verdict": "diverged"}]).value("horizon", "maximize") == -1e30


@pytest.mark.parametrize(
    ("key", "a", "b"),
    [
        ("data.task", "copy", "sort"),
        ("data.group", "Z2", "S3"),
        ("teacher.family", "ssm", "rnn"),
        ("eval.length", 20, 40),
    ],
)
def test_there_is_no_p_value_across_tasks_or_tests(key, a, b):
    first = cell([0.1, 0.2, 0.4], settings=trial().settings | {key: a})
    second = cell([0.5, 0.7, 0.8], settings=trial().settings | {key: b})
    found = compare(first, second, ERROR)
    assert found.difference < 0 and np.isnan([found.low, found.high, found.p_value]).all()
    assert "no interval across tasks" in repr(found)


def test_an_amount_that_varies_one_task_keeps_its_p_value():
    gapped = cell([0.5, 0.7, 0.8], settings=trial(changes={"teacher.gap": 0.1}).settings)
    assert compare(gapped, cell([0.1, 0.2, 0.4]), ERROR).p_value < 0.1


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The file comparisons.csv of two tasks, where only the wider learners fit."""

    def accuracy(settings, seed):
        size = settings[CAPACITY] / 32
        return 1 if size > 0.3 else 0.5, size * (0.5 + 0.01 * seed * len(settings["data.task"]))

    grid = {"data.task": ["copy", "reverse"], CAPACITY: [8, 16, 32]}
    source = {"learner.family": "gru", T: 4, "grid": grid}
    root = tmp_path_factory.mktemp("tasks")
    write_tables(results := made_up_tokens(root, source, accuracy, lambda s: s[CAPACITY] ** 2))
    return pd.read_csv(results.path / "comparisons.csv")


def test_the_table_has_no_p_value_across_tasks(table):
    empty = table[["low", "high", "p_value", "p_corrected"]].isna()
    assert empty.eq(table.setting == "data.task", axis=0).all(axis=None)


def test_the_table_corrects_for_the_number_of_its_p_values(table):
    assert table.p_corrected.min() == pytest.approx(4 * table.p_value.min())


def test_the_table_says_where_learners_differ_in_size_or_do_not_fit(table):
    sizes = table.query("setting == @CAPACITY and `data.task` == 'copy'")
    assert sizes[["also_changed", "both_fit"]].values.tolist() == [
        ["parameters", 0],
        ["parameters", 3],
    ]
