from study.report.figures.catalog import draw_figures
from tests.helpers import analysed
from tests.study.report.made_up_tokens import made_up_tokens

SOURCE = {"data.task": "copy", "data.train_length": 4, "eval.length": 9, "seeds": 1}
SOURCE["learner.blocks"] = 1


def figures(tmp_path, grid):
    results = made_up_tokens(tmp_path, SOURCE | {"grid": grid}, lambda *_: (0.75, 0.25))
    return results, dict(draw_figures(analysed(results), ["recurrent_state"]))


def test_each_accuracy_stands_at_the_state_of_its_own_length(tmp_path):
    grid = {"learner.family": ["gru", "transformer"], "learner.capacity": [8, 16]}
    results, drawn = figures(tmp_path, grid)
    upper, lower = (
        [line.get_xydata().tolist() for line in ax.lines if line.get_marker() == "s"]
        for ax in drawn["recurrent_state"].panels
    )
    # Copying n symbols takes 2n + 2 tokens, and attention keeps a key and a value for each.
    assert upper == [[[8, 0.75], [16, 0.75]], [[160, 0.75], [320, 0.75]]]
    assert lower == [[[8, 0.25], [16, 0.25]], [[320, 0.25], [640, 0.25]]]
    assert results.table.recurrent_state.tolist() == [8, 16, 320, 640]


def test_learners_of_one_state_get_no_figure(tmp_path):
    assert figures(tmp_path, {"learner.family": ["gru", "rnn"]})[1] == {}
