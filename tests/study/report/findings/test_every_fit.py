"""What the tables, the findings, the map and MLflow say of the other exact fits."""

import pytest

from study.report.cell_tables import frontier_frame
from study.report.figures.maps import every_fit_figure
from study.report.web.explorer import explorer_data
from study.results.by_trial.tables import trial_row
from study.tracking.content import trial_content
from tests.helpers import analysed, made_up_record, made_up_study, trial

T = "data.train_length"
# By T and then by seed. At T = 3 the search misses what it finds at 4.
SEEDS = {
    1: ["fits_only"] * 3,
    2: ["found", "found", "fits_only"],
    3: ["none", "none", "near"],
    4: ["none", "found", "none"],
    5: ["generalizes", "generalizes", "none"],
    6: ["near", "none", "generalizes"],
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    source = {"teacher.family": "ssm", "grid": {T: list(SEEDS)}, "seeds": 3}
    return made_up_study(tmp_path_factory.mktemp("fits"), source, lambda x, s: SEEDS[x[T]][s])


@pytest.mark.parametrize(
    ("other", "finding", "worst"),
    [
        ((1e-25, 0.8), "found", 0.8),
        ((1e-17, 0.8), "near", 1e-28),
        ((1e-9, 0.8), "near", 1e-28),
        ((1e-4, 0.8), "none", 1e-28),
        ((1e-25, 0.005), None, 0.005),
        ((), "none", 1e-28),
    ],
)
def test_another_fit_counts_only_if_it_is_exact_and_fails(other, finding, worst):
    made = trial("ssm", 0, {"train.recipe": "exact"})
    row = trial_row("map", made.settings, 0, made_up_record(made, 1e-30, 1e-28, other=other))
    assert (row["verdict"], row["counterexample"]) == ("generalizes", finding)
    assert row["worst_nmse"] == pytest.approx(worst, rel=1e-9, abs=0)


def test_every_fit_needs_a_T_beyond_the_last_failure_at_which_most_seeds_were_searched(results):
    (row,) = frontier_frame(analysed(results).frontiers, [T]).to_dict("records")
    found = row["shortest_train_length"], row["exact_fit_fails_at"], row["none_found_from"]
    assert found == (2, 4, 6)


def test_the_findings_give_both_frontiers_and_call_none_no_proof(results):
    text = " ".join(analysed(results).findings)
    assert (
        "Of 11 learners with an exact fit that generalizes, 3 have a known counterexample" in text
    )
    assert "none in 4 tries, though for 2 a nearly exact fit fails. That is no proof" in text
    assert "Most seeds generalize from T = 2." in text
    assert "Failing exact fits: one exists at T = 4, and none was found from T = 6." in text


def test_the_map_tells_the_three_states_and_a_seed_without_a_search_apart(results):
    (legend,) = every_fit_figure(analysed(results).views[0]).legends
    assert [" ".join(text.get_text().split()) for text in legend.texts] == [
        "generalizes, and no failing exact fit was found",
        "generalizes, and had no search",
        "generalizes, but another exact fit fails",
        "fits, but fails to extrapolate (identification)",
    ]
    assert len({(x.get_facecolor(), x.get_hatch()) for x in legend.get_patches()}) == 4


def test_the_page_opens_on_the_state_of_each_cell(results):
    data = explorer_data(analysed(results))
    assert data["start"]["colouring"] == data["colourings"][1]["name"] == "every_fit"
    texts = [cell["shown"][1][1] for cell in data["cells"]]
    assert texts == ["fails", "exists", "none", "exists", "?", "none"]


def test_mlflow_gets_the_columns_and_the_counterexamples_curve(results):
    row = next(row for row in results.rows if row.get("counterexample") == "found")
    content = trial_content(row, results.records[row["id"]], [T])
    series = content.series
    assert content.tags["counterexample"] == "found"
    assert [series[x][0] for x in ("worst_nmse", "symmetries", "free_directions")] == [0.8, 64, 0]
    assert series["counterexample_nmse_by_position"][100] == 0.8
