"""A study of files in their published shapes, from the command line to MLflow."""

import itertools

import pandas as pd

from tests.end_to_end.harness import mlflow_runs, recorded

STUDY = """
learner: {family: gru, capacity: 8, blocks: 1}
train: {steps: 30}
grid:
  - {data.file: train.txt, data.test_file: test.txt}
  - {data.file: train.tsv, data.test_file: test.tsv, data.columns: [[1, 2], [1, 3]]}
seeds: 1
"""


def test_cells_share_a_trial_exactly_where_their_files_hold_the_same_examples(sandbox):
    for name, lengths in {"train": (1, 2, 3), "test": (0, 1, 4)}.items():
        inputs = [" ".join(word) for n in lengths for word in itertools.product("ab", repeat=n)]
        rows = [(given, given.count("a") % 2, given.count("b") % 2) for given in inputs]
        for ending, line in {"txt": "IN: {} OUT: {}\n", "tsv": "{}\t{}\t{}\n"}.items():
            text = "".join(line.format(*row) for row in rows)
            (sandbox.path / f"{name}.{ending}").write_text(text)
    (sandbox.path / "shapes.yaml").write_text(STUDY)
    sandbox.cli("run", "shapes.yaml").finish()

    folder = sandbox.path / "results" / "shapes"
    table = pd.read_csv(folder / "results.csv", dtype={"id": str})
    assert table.id[0] == table.id[1] != table.id[2] and len(recorded(folder)) == 2
    assert table["data.columns"].tolist()[1:] == ["[1, 2]", "[1, 3]"]
    assert table["eval.left_out"].tolist() == [2, 2, 2]
    params = {run.data.tags.get("trial_id"): run.data.params for run in mlflow_runs(folder)}
    assert params[table.id[2]]["data.columns"] == "[1, 3]"
    assert "2 of the 19 test examples of test.tsv" in (folder / "report.html").read_text()
