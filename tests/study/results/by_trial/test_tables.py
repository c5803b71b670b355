import csv
import io
import math

import pandas as pd

from study.results.by_cell.frontiers import frontiers
from study.results.by_cell.summary import frontier_frame, summary_frame
from study.results.by_trial.tables import to_csv
from study.settings.schema import SETTINGS
from tests.helpers import made_up_study

T, WIDTH = "data.train_length", "learner.width"
CONTRACT = [
    *("id", "seed", "verdict", "realizable", "parameters", "fit_mse", "fit_nmse", "test_mse"),
    *("extrapolation_mse", "extrapolation_nmse", "horizon", "r2", "r2_untrained", "r2_transfer"),
    "train_seconds",
]


def test_every_column_is_there_and_one_that_cannot_apply_is_empty(tmp_path):
    source = {"grid": {"teacher.family": ["ssm", "transformer"]}, "seeds": 1, "eval.length": 12}
    results = made_up_study(tmp_path, source, lambda *_: "generalizes")
    ssm, transformer = csv.DictReader(io.StringIO(to_csv(results.table)))
    assert ssm.keys() >= {*CONTRACT, *SETTINGS}
    assert (ssm["learner.heads"], transformer["learner.heads"]) == ("", "1")
    assert list(results.curves)[:6] == [
        "id",
        "position",
        "mse",
        "label_variance",
        "nmse",
        "gap_share",
    ]
    assert results.curves.position.tolist() == [*range(1, 13)] * 2


def test_text_that_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers():
    frame = pd.DataFrame(
        {"text": ["=1+1", "@x", 'a,"b"'], "mixed": [-1, "-x", None], "r2": [-0.5] * 3}
    )
    rows = list(csv.reader(io.StringIO(to_csv(frame))))[1:]
    assert rows == [["'=1+1", "-1", "-0.5"], ["'@x", "'-x", "-0.5"], ['a,"b"', "", "-0.5"]]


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


def test_a_control_is_a_row_of_its_own_and_a_column_of_its_cells(tmp_path):
    source = {"teacher.family": "ssm", "eval.control": True, "grid": {T: [2, 3]}, "seeds": 1}
    results = made_up_study(
        tmp_path, source, lambda s, _: "generalizes" if s[T] == 100 else "fits_only"
    )
    assert results.table.role.tolist() == ["map", "map", "control"]
    assert results.table.control_nmse.tolist()[:2] == [1e-6, 1e-6]
    assert len(results.cells) == 2
