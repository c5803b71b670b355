import math

import pandas as pd

from study.report.cell_tables import frontier_frame, summary_frame
from study.results.by_cell.frontiers import frontiers
from tests.helpers import made_up_study

T, WIDTH = "data.train_length", "learner.width"


def test_diverged_seeds_count_against_a_cell(tmp_path):
    verdicts = ["generalizes", "diverged", "diverged"]
    results = made_up_study(tmp_path, {"teacher.family": "ssm"}, lambda _, seed: verdicts[seed])
    (row,) = summary_frame(results.cells, []).to_dict("records")
    assert (row["share"], row["extrapolation_nmse"], row["extrapolation_nmse_low"]) == (
        1 / 3,
        math.inf,
        1e-6,
    )


def test_the_frontier_is_the_shortest_T_with_a_majority_and_says_when_it_is_unsure(tmp_path):
    seeds_that_generalize = {  # at T = 2, 3, 4, of four seeds
        1: [0, 0, 2],  # half is not most
        2: [1, 3, 4],
        3: [4, 0, 4],
        4: [None, 4, 4],
    }

    def verdict(settings, seed):
        count = seeds_that_generalize[settings[WIDTH]][settings[T] - 2]
        return None if count is None else "generalizes" if seed < count else "fits_only"

    source = {"teacher.family": "ssm", "grid": {WIDTH: [1, 2, 3, 4], T: [4, 2, 3]}, "seeds": 4}
    cells = made_up_study(tmp_path, source, verdict).cells
    table = frontier_frame(frontiers(cells, [WIDTH, T]), [WIDTH, T])
    assert table.shortest_train_length.tolist() == [pd.NA, 3, 2, 3]
    assert table.share.tolist()[1:] == [0.75, 1, 1]
    assert table.note.tolist() == [
        "fits_only at T = 4",
        "",
        "not monotonic: fails again at T = 3",
        "incomplete: seeds are missing",
    ]
