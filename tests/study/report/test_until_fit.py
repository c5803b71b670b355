"""What tables, findings and figures say of learners that train until they fit."""

import math

import pandas as pd
import pytest

from study.report.cell_tables import summary_frame
from study.report.figures.catalog import draw_figures
from study.report.figures.common.theme import Theme
from study.report.web.explorer import explorer_data
from study.results.results import Results
from study.store.formats import Finished, Snapshot
from study.support.errors import StudyError
from tests.helpers import analysed
from tests.study.report.figures.overlaps import faults
from tests.study.report.made_up_tokens import made_up_tokens

CAPACITY = "learner.capacity"
SOURCE = {"data": {"task": "copy", "train_length": 4}, "learner.family": "gru", "seeds": 4}
SOURCE |= {"eval": {"length": 8, "snapshots": 2}, "grid": {CAPACITY: [8, 16, 32]}}
UNFIT = (0.5, 0.1)
# By capacity and seed: the exact match up to T, and beyond.
SCORES = {8: [UNFIT] * 4, 16: [(1, 1), (1, 0.5), (1, 0.2), UNFIT], 32: [(1, 1)] * 4}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Seed 1 needed a second attempt, with a curriculum. Each has a snapshot at step 100."""
    made = made_up_tokens(tmp_path_factory.mktemp("r"), SOURCE, lambda x, i: SCORES[x[CAPACITY]][i])
    for record in made.records.values():
        (log,) = record.attempt_logs
        failed = log.model_copy(update={"ending": "unfitted"})
        if record.measurements.fit["error"].any():
            record.attempt_logs = [failed]
        elif record.seed == 1:
            short = {"remedy": "curriculum", "curriculum": True, "draw": 1, "steps": 1500}
            record.attempt_logs, record.kept_attempt = [failed, log.model_copy(update=short)], 1
        record.snapshots = [Snapshot(step=100, measurements=record.measurements)]
        made.folder.write_record(*Finished(record, b"weights").with_checksum())
    return Results(made.folder)


def test_the_summary_has_the_share_that_fits_and_the_share_of_those_that_generalize(results):
    table = summary_frame(results.cells, [CAPACITY])
    assert table.fit_share.tolist() == [0, 0.75, 1]
    assert table.share_of_fitted.tolist() == pytest.approx([math.nan, 1 / 3, 1], nan_ok=True)


def test_a_seed_that_never_fitted_counts_in_the_median_of_the_steps(results):
    assert [x.median("steps_to_fit").value for x in results.cells] == [math.inf, 950, 200]


def test_the_findings_give_both_shares_the_remedies_and_the_budget(results):
    text = " ".join(analysed(results).findings)
    assert "For capacity = 16, 3 of 4 seeds fit, and 1 of those generalizes." in text
    assert "5 in the first attempt and 2 with a curriculum" in text
    assert "2 learners started on short examples" in text
    assert "5 learners did not fit within 16,000 steps" in text


def test_a_cell_of_unlearned_seeds_is_no_proven_failure(results):
    assert [cell.unsettled for cell in results.cells] == [True, False, False]


def test_the_page_can_be_coloured_by_either_share(results):
    data = explorer_data(analysed(results))
    names = [x["name"] for x in data["colourings"]]
    shown = dict(zip(names, data["cells"][1]["shown"], strict=True))
    assert (shown["fits"], shown["generalizes_if_fit"]) == ([0.75, "3/4"], [0.333, "1/3"])


def test_a_comparison_can_keep_to_the_fitted_seeds_and_counts_them(results):
    found = results.compare({CAPACITY: 32}, {CAPACITY: 16}, fitted=True)
    assert (list(found.by_seed), found.both_fit, found.left_out) == ([0, 1, 2], 3, 1)
    assert found.difference == pytest.approx(1.3 / 3) and "the 3 of 4 where both fit" in repr(found)
    with pytest.raises(StudyError, match="no seed fits"):
        results.compare({CAPACITY: 32}, {CAPACITY: 8}, fitted=True)


def test_the_last_snapshot_of_each_trial_is_its_own_test(results):
    last = results.snapshots.groupby("id").last().loc[results.table.id].reset_index()
    assert len(results.snapshots) == 24 and last.step.tolist() == results.table.steps_taken.tolist()
    columns = ["fit_nmse", "extrapolation_nmse", "unseen_accuracy"]
    pd.testing.assert_frame_equal(last[columns], results.table[columns])


def test_the_figures_fit_a_column_and_the_map_has_both_shares(results):
    with Theme("column").applied():
        figures = dict(draw_figures(analysed(results), ["map", "snapshots", "steps_to_fit"]))
        assert [faults(figure) for figure in figures.values()] == [[], [], []]
    texts = [
        x.get_text().replace("fit ", "").replace("gen ", "") for x in figures["map"].axes[0].texts
    ]
    assert texts == ["0/4\n–", "3/4\n1/3", "4/4\n4/4"]
