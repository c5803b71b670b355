import pytest

from study import StudyError
from study.settings.resolve import resolve
from study.settings.study_file.study import read_study, shipped
from study.settings.trials import Trial, controls
from tests.helpers import trial

SSM = "teacher: {family: ssm}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *overrides):
        (tmp_path / "my.yaml").write_text(text)
        return read_study(tmp_path / "my.yaml", overrides)

    return read


def values(study, *keys):
    return [tuple(cell.settings.get(key) for key in keys) for cell in study.cells]


def test_defaults_are_those_of_the_contract_and_the_learner_follows_the_teacher(read):
    study = read("teacher: {family: rnn, state_dim: 7}\nlearner: {width: 40}")
    (cell,) = study.cells
    expected = {
        "teacher.style": "balanced",
        "teacher.width": 20,
        "teacher.hidden_layers": 1,
        "teacher.gap": 0,
        "learner.family": "rnn",
        "learner.state_dim": 7,
        "learner.width": 40,
        "data.task": "teacher",
        "data.dim": 20,
        "data.train_length": 10,
        "data.split": "length",
        "train.optimizer": "soap",
        "eval.length": 100,
        "eval.tolerance": 0.01,
    }
    assert cell.settings.items() >= expected.items()
    assert study.name == "my"
    assert resolve(cell.settings) == cell.settings


def test_blocks_are_a_union_without_repeats(read):
    study = read(SSM + "grid:\n- learner.width: [8, 20]\n- data.train_length: [2, 10]")
    assert values(study, "learner.width", "data.train_length") == [(8, 10), (20, 10), (20, 2)]


def test_an_axis_collapses_where_it_cannot_apply(read):
    study = read("grid: {teacher.family: [ssm, transformer], teacher.heads: [1, 2]}")
    assert values(study, "teacher.heads") == [(None,), (1,), (2,)]


def test_an_override_replaces_an_axis_or_adds_one(read):
    text = SSM + "grid: {learner.width: [8, 16]}"
    assert values(read(text, "learner.width=4"), "learner.width") == [(4,)]
    assert len(read(text, "train.lr=[1e-3, 1e-2]").cells) == 4
    assert read(text, "seeds=[4, 9]").seeds == [4, 9]


def test_an_override_may_take_a_keys_purpose_away(read):
    study = read("teacher: {family: transformer, heads: 2}", "teacher.family=ssm")
    assert values(study, "teacher.family", "teacher.heads") == [("ssm", None)]


def test_capacity_sets_both_sizes_unless_one_is_given(read):
    keys = "learner.capacity", "learner.state_dim", "learner.width"
    assert values(read(SSM + "learner.capacity: 8"), *keys) == [(8, 8, 8)]
    assert values(read(SSM + "learner.capacity: 8", "learner.width=9"), *keys) == [(None, 8, 9)]


def test_the_papers_recipe_is_one_override():
    study = read_study("paper_length", ["train.recipe=paper"])
    keys = "train.optimizer", "train.lr", "train.batch_size", "train.weight_decay"
    assert set(values(study, *keys)) == {("adamw", 1e-3, 256, 0.01)}
    assert values(study, "train.steps") == [(100_000,), (100_000,), (10_000,), (10_000,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            SSM + "learner: {widht: 3}",
            "my.yaml:2: learner.widht: unknown key; did you mean learner.width?",
        ),
        (SSM + "seed: 3", "my.yaml:2: seed: unknown key"),
        (SSM + "seeds: 1\nseeds: 2", "my.yaml:3: seeds: duplicate key, first given at"),
        (SSM + "teacher.family: rnn", "my.yaml:2: teacher.family: duplicate key"),
        (SSM + "train: {steps: many}", "my.yaml:2: train.steps: expected auto, or a whole number"),
        (SSM + "train: {steps: 2.5}", "train.steps: expected auto, or a whole number"),
        (SSM + "train: {steps: true}", "train.steps: expected auto, or a whole number"),
        (SSM + "train: {lr: .nan}", "train.lr: expected a number"),
        (SSM + "train: {lr: 0}", "train.lr: expected a number in (0,"),
        (SSM + "train: {lr: [1, 2]}", "values to compare go under grid"),
        (SSM + "train:\n  lr:", "my.yaml:3: train.lr: has no value"),
        (SSM + "teacher.gap: 2", "my.yaml:2: teacher.gap: expected a number in [0, 1]"),
        (SSM + "eval: {length: 10}", "my.yaml:2: eval.length: the test length (10) must exceed"),
        (
            SSM + "grid:\n  data.train_length: [2, 200]",
            "my.yaml:3: data.train_length: the test length",
        ),
        (SSM + "grid: {train.lr: []}", "an axis needs at least one value"),
        (
            SSM + "teacher.heads: 2",
            "teacher.heads: applies only where teacher.family is transformer",
        ),
        (SSM + "eval.region: corners", "eval.region: applies only where data.split is composition"),
        (SSM + "data: {split: composition, train_length: 1}", "the test region is empty"),
        (SSM + "data: {split: composition, band: 3}\neval.region: corners", "corners overlap"),
        (SSM + "data: {split: composition, vocabulary: 4}", "needs continuous tokens"),
        (SSM + "data.task: running_sum\nlearner.family: ssm", "teacher.family: applies only"),
        (SSM + "seeds: [1, 1]", "seeds: a list of seeds needs at least one, and none twice"),
        (SSM + "seeds: 0", "seeds: expected a whole number from 1"),
        ("teacher: {family: transformer, heads: 3}", "teacher.heads: 3 heads do not divide"),
        ("teacher: {family: rnnn}", "did you mean rnn?"),
        ("teacher: ssm", "teacher: expected keys and values"),
        ("data.task: running_sum", "learner.family: is required"),
        ("", "my.yaml: teacher.family: is required"),
        ("- 1", "my.yaml:1: expected keys and values"),
        ("teacher: {family: ssm", "my.yaml:1: not valid YAML"),
    ],
)
def test_bad_input_is_refused_in_one_line_with_its_place_key_and_cause(read, text, message):
    with pytest.raises(StudyError) as refusal:
        read(text)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_missing_file_and_a_bad_override_are_named():
    with pytest.raises(StudyError, match=r"quickstrat: no such file.*did you mean quickstart"):
        read_study("quickstrat")
    with pytest.raises(StudyError, match=r"command line: lr: unknown key; did you mean train\.lr"):
        read_study("smoke", ["lr=1"])
    with pytest.raises(StudyError, match="expected key=value"):
        read_study("smoke", ["seeds"])


def test_a_trials_id_is_pinned():
    """If this fails, every stored trial would run again. Give the new setting a neutral value."""
    (cell,) = read_study({"teacher.family": "ssm", "train.recipe": "quick"}).cells
    assert Trial(cell.settings, 0).id == "33970e88c95d71d7"


def test_an_id_follows_what_is_computed_and_nothing_else():
    base = trial().id
    for same in [
        {"eval.tolerance": 0.5},
        {"teacher.seed": 0},
        {"learner.width": 5},
        {"resources.cpus": 2},
        {"teacher.gap": "-0.0"},
    ]:
        assert trial(changes=same).id == base
    others = [{"eval.length": 13}, {"teacher.seed": 1}, {"train.lr": 0.02}, {"learner.blocks": 2}]
    assert len({base, trial(seed=1).id, *(trial(changes=other).id for other in others)}) == 6


def test_cells_that_differ_only_in_T_share_a_control(read):
    study = read(
        SSM + "eval.control: true\ngrid: {data.train_length: [2, 3], learner.width: [8, 9]}"
    )
    found = controls([cell.settings for cell in study.cells])
    assert [(c["learner.width"], c["data.train_length"]) for c in found] == [(8, 100), (9, 100)]


@pytest.mark.parametrize("name", shipped())
def test_each_shipped_study_reads_and_asks_a_question(name):
    assert "?" in read_study(name).question


def test_shipped_studies_have_their_promised_sizes():
    sizes = {
        n: len(s.cells) * len(s.seeds)
        for n in ("quickstart", "capacity_map")
        if (s := read_study(n))
    }
    assert 90 <= sizes["quickstart"] <= 120
    assert sizes["capacity_map"] >= 1000


def test_capacity_is_never_ignored_in_silence(read):
    sized = SSM + "learner: {width: 8, state_dim: 8}\n"
    with pytest.raises(StudyError, match=r":3: learner\.capacity: applies only where"):
        read(sized + "grid: {learner.capacity: [10, 40]}")
    assert values(read(sized, "learner.capacity=9"), "learner.width", "learner.state_dim") == [
        (9, 9)
    ]
