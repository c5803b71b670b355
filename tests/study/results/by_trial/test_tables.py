import csv
import io

import numpy as np
import pandas as pd

from study.results.by_trial.tables import rows_frame, to_csv
from study.settings.schema import SETTINGS
from tests.helpers import made_up_study

T = "data.train_length"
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


def test_csv_text_is_that_of_pandas():
    floats = np.random.default_rng(0).integers(-(2**63), 2**63, 2000).view(float).tolist()
    columns = {
        "float": [0.0, -0.0, None, np.nan, np.inf, -np.inf, 1e16, 1e15, 1e-4, 1e-5, 3.0, *floats],
        "count": [20, None, -3, 2**62],
        "whole": [1, 2],
        "flag": [True, False],
        "flag or none": [True, None, False],
        "text, quoted": ["a", None, "", " b ", 'c"', "d,e", "f\ng", "é"],
        "mixed": [1, True, 1.0, "1", None, np.nan, [1, "a"]],
        "empty": [None],
    }
    rows = [{name: x[i % len(x)] for name, x in columns.items()} for i in range(2020)]
    for frame in (rows_frame(rows), rows_frame(rows)[:0], rows_frame([])):
        assert to_csv(frame) == frame.to_csv(index=False, lineterminator="\n")


def test_a_control_is_a_row_of_its_own_and_a_column_of_its_cells(tmp_path):
    source = {"teacher.family": "ssm", "eval.control": True, "grid": {T: [2, 3]}, "seeds": 1}
    results = made_up_study(
        tmp_path, source, lambda s, _: "generalizes" if s[T] == 100 else "fits_only"
    )
    assert results.table.role.tolist() == ["map", "map", "control"]
    assert results.table.control_nmse.tolist()[:2] == [1e-6, 1e-6]
    assert len(results.cells) == 2
