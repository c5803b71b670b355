"""A study of token tasks, from its file to its tables, its report and its MLflow runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import study
from study.cli.commands import app
from study.report.figures.catalog import draw_figures
from study.report.findings.overview import findings
from study.report.web.page import render_page
from study.results.by_trial.outcomes import outcome
from study.results.results import Results
from study.settings.realizability import realizable
from study.settings.study_file.study import read_study
from study.settings.trials import Trial, control_of
from study.store.folder import Folder
from study.tracking.content import trial_content
from study.trial import run_stack
from tests.helpers import analysed, built, checked_trials, made_up_study, on_tokens, trial

COPY = {"data.task": "copy", "learner.family": "transformer"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Majority of two letters is quickly learned, and copying is not."""
    source = {"grid.data.task": ["binary_majority", "copy"], "data.train_length": 5, "seeds": 1}
    source["learner"] = {"family": "transformer", "capacity": 8, "blocks": 1, "heads": 1}
    source |= {"train": {"steps": 200, "lr": 0.02}, "eval": {"length": 7, "sequences": 256}}
    planned = made_up_study(tmp_path_factory.mktemp("tokens"), source, lambda *_: None)
    for entry in planned.manifest.entries:
        planned.folder.write_record(*run_stack(entry.trials())[0])
    return Results(Folder(planned.path))


def test_verdicts_and_horizons_keep_their_meaning(results):
    table = results.table
    assert table[["verdict", "horizon"]].values.tolist() == [["generalizes", 7], ["underfit", 0]]
    assert table.convergence[0] == "exact" and not table.realizable.any()


def test_the_accuracy_columns_are_exact_match_by_length(results):
    row = results.table.iloc[1]
    curves = results.curves.query("id == @row.id").set_index("length")
    assert curves.index.tolist() == [1, 2, 3, 4, 5, 6, 7] and curves.position.isna().all()
    assert row.fit_accuracy == pytest.approx(curves.accuracy.loc[:5].mean())
    assert row.unseen_accuracy == pytest.approx(curves.accuracy.loc[6:].mean())
    assert row.extrapolation_accuracy == curves.accuracy[7] < row.token_accuracy
    np.testing.assert_allclose(curves.nmse, (1 - curves.accuracy) / (1 - curves.chance))


def test_evaluate_at_a_greater_length_repeats_the_shorter_lengths(results):
    table = study.evaluate(results.path, 9, quiet=True)
    again = pd.read_parquet(results.path / "curves_at_9.parquet").query("length <= 7")
    assert again.accuracy.tolist() == results.curves.accuracy.tolist()
    assert table["eval.length"].tolist() == [9, 9]
    drawn = {path.name for path in results.path.glob("figures/*_at_9.png")}
    assert drawn >= {"accuracy_at_9.png", "position_at_9.png"}


def test_the_report_draws_accuracy_against_length_with_T_marked(results):
    figures = dict(draw_figures(analysed(results)))
    _, median, _, mark = figures["accuracy"].axes[1].lines
    copied = results.curves.query("id == @results.table.id[1]")
    assert median.get_xydata().tolist() == copied[["length", "accuracy"]].values.tolist()
    assert list(mark.get_xdata()) == [5, 5]
    assert {"atlas", "token_accuracy"} <= figures.keys()


def test_the_report_shows_real_mistakes_beside_their_prompts(results):
    mistakes = results.records[results.table.id[1]].measurements.mistakes
    html = render_page(analysed(results), [])
    assert mistakes[-1].length == 7 and "<mark>" in html.partition('id="mistakes"')[2]
    for wrong in mistakes:
        assert wrong.answer == f"{wrong.prompt} <end>" != wrong.given
        assert f"<code>{wrong.prompt} &lt;end&gt;</code>" in html


def test_mlflow_gets_both_accuracies_by_length(results):
    row = results.rows[1]
    measured = results.records[row["id"]].measurements
    metrics = trial_content(row, results.records[row["id"]], []).metrics
    for name in ("accuracy", "token_accuracy"):
        logged = [(step, x) for key, x, step in metrics if key == f"{name}_by_length"]
        assert logged == list(zip(measured.points, measured.test[name], strict=True))


def test_a_stored_test_that_decides_too_little_says_how_to_draw_more(results):
    assert not results.caveats and results.table.decided.all()
    (caveat,) = results.caveats_of([results.rows[0] | {"decided": False}])
    assert "too few examples" in caveat and "run the study again" in caveat


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data.task": "sort", "eval.length": 151}, "eval.length: .* at most 150, .* data.symbols"),
        ({"data.task": "count", "data.symbols": 30}, "data.symbols: the test length is 60"),
        ({"data.task": "recall", "data.train_length": 15}, "at least 16, .* lower data.pairs"),
        ({"data.task": "recall", "data.pairs": 33}, "33 pairs need 66 symbols"),
        ({"data.task": "flip_flop", "data.train_length": 1}, "at least 2, as a read follows"),
        ({"data.task": "addition", "data.index_hints": True, "eval.length": 150}, "at most 149"),
        ({"data.task": "group_product", "data.group": "S9"}, "expected a group: S2 to S6"),
        ({"learner.positions": "learned", "learner.max_positions": 121}, "has 122 tokens"),
        ({"learner.positions": "hard_alibi", "learner.heads": 1}, "needs two heads or more"),
        ({"learner.positions": "hard_alibi", "learner.masked_heads": 5}, "where there are 4"),
        ({"learner.householder": 2}, "applies only where learner.family is deltanet"),
        ({"learner.family": "mamba", "learner.positions": "alibi"}, "is transformer"),
        ({"learner.family": "deltanet", "learner.capacity": 10}, "4 heads do not divide"),
        ({"data.scratchpad": True}, "applies only where data.task is final_parity"),
        ({"data.split": "composition"}, "composition needs continuous tokens"),
        ({"learner.output_map": "log"}, "symbols, and not numbers"),
        (
            {"search": {"mode": "capacity", "learner.blocks": [1, 2], "maximize": ["r2"]}},
            "search.maximize: copy has no r2",
        ),
        (
            {"data.task": "addition", "data.index_hints": True, "data.hint_symbols": 10_000}
            | {"eval.length": 2000},
            "would need about",
        ),
        ({"train.recipe": "exact"}, "needs a squared-error loss"),
        (
            {"data.task": "running_sum", "learner.positions": "learned", "train.recipe": "exact"},
            "needs a loss that is not random",
        ),
        (
            {
                "data.task": "teacher",
                "teacher": {"family": "transformer", "positions": "randomized"},
            },
            "only a learner can be randomized",
        ),
    ],
)
def test_what_cannot_work_is_refused_on_reading(changes, cause):
    with pytest.raises(study.StudyError, match=cause):
        read_study(COPY | changes)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"learner.positions": "learned"}, "has 304 tokens"), ({"data.task": "sort"}, "at most 150")],
)
def test_evaluate_refuses_a_length_beyond_the_table_or_the_alphabet(tmp_path, changes, cause):
    stored = made_up_study(tmp_path, COPY | changes, lambda *_: "generalizes")
    with pytest.raises(study.StudyError, match=f"evaluate: --length: .*{cause}"):
        study.evaluate(stored.path, 151)


@pytest.mark.parametrize(("alias", "name"), [("RoPE", "rotary"), ("nope", "none")])
def test_the_fields_names_for_schemes_give_the_same_trial(alias, name):
    one, other = (trial(*on_tokens(changes={"learner.positions": x})) for x in (alias, name))
    assert one.id == other.id


@pytest.mark.parametrize(
    "varied",
    [
        {"grid.data.train_length": [4, 8]},
        {"search": {"mode": "frontier", "data.train_length": {"low": 4, "high": 8}}},
    ],
)
def test_all_values_of_T_face_the_same_test_by_default(varied):
    assert {cell.settings["eval.length"] for cell in read_study(COPY | varied).cells} == {24}


def test_a_length_with_a_single_answer_is_judged_by_its_mistakes():
    changes = {"data.symbols": 18, "train.steps": 2}
    ((record, _),) = run_stack([trial(*on_tokens("sort", changes=changes))])
    row = outcome(record, record.settings)
    assert record.measurements.test["chance"][-1] == 1
    usual = record.measurements.fit["baseline"].mean()
    with_the_one_before = (usual + record.measurements.test["baseline"][-2]) / 2
    assert row["verdict"] == "underfit"
    assert row["extrapolation_nmse"] == pytest.approx(1 / with_the_one_before)


@pytest.mark.parametrize(("error", "able"), [(0.005, "1 comes"), (0.015, "0 come")])
def test_a_control_fits_only_within_the_tolerance(results, error, able):
    cell = results.cells[1]
    controlled = replace(cell, rows=[cell.rows[0] | {"control_nmse": error}])
    assert f"with a control, {able} within" in " ".join(findings([controlled], {}, None))


def test_a_teachers_table_of_positions_does_not_follow_the_test():
    one, other = (
        built("transformer", 0, {"teacher.positions": "learned", "eval.length": n})[0].state_dict()
        for n in (12, 50)
    )
    assert all(one[name].equal(other[name]) for name in one)


def test_a_control_trains_at_the_test_length_within_its_table():
    cell = trial(*on_tokens(changes={"learner.positions": "learned", "train.steps": 2})).settings
    ((record, _),) = run_stack([Trial(control_of(cell), 0)])
    assert record.measurements.fit_at[-1] == 18


def test_a_users_model_takes_integer_tokens(tmp_path):
    (tmp_path / "m.py").write_text("from torch.nn import Embedding\nclass M(Embedding): pass\n")
    source = COPY | {"learner.family": f"{tmp_path}/m.py:M", "train.steps": 2, "eval.sequences": 16}
    (made,) = checked_trials(read_study(source))
    assert run_stack([made])[0].record.parameters == 30 * 30


@pytest.mark.parametrize(
    ("family", "changes", "expected"),
    [
        ("mamba", {"teacher.backbone": "residual"}, True),
        ("ssm", {"teacher.backbone": "residual", "learner.capacity": 8}, False),
        ("ssm", {"learner.backbone": "residual"}, False),
        ("mamba", {"learner.state_dim": 8}, False),
        ("deltanet", {"learner.householder": 2}, False),
        ("transformer", {"teacher.positions": "learned"}, False),
        (
            "transformer",
            {"teacher.positions": "alibi", "learner": {"heads": 2, "capacity": 8}},
            False,
        ),
    ],
)
def test_realizable_is_false_where_nothing_guarantees_it(family, changes, expected):
    assert realizable(trial(family, 0, changes).settings) == expected


def test_sample_prints_examples_with_the_scored_tokens_marked():
    printed = CliRunner().invoke(app, ["sample", "positions", "data.task=reverse", "--count", "2"])
    examples = [line.split() for line in printed.stdout.splitlines() if "→" in line]
    assert printed.exit_code == 0 and len(examples) == 2 * printed.stdout.count("data.task=") > 0
    for words in examples:
        prompt, answer = words[1 : words.index("→")], words[words.index("→") + 1 :]
        assert answer == [f"[{word}]" for word in (*prompt[::-1], "<end>")]


def test_sample_prints_a_teachers_labels_too():
    printed = CliRunner().invoke(app, ["sample", "smoke", "data.train_length=3", "--count", "1"])
    assert printed.stdout.splitlines()[-1].count("[") == 3
