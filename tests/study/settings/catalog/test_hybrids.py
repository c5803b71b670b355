"""The settings of hybrids, and those that choose between a layer's forms."""

from itertools import permutations

import pytest

from study import StudyError
from study.report import labels
from study.settings.catalog.families import mixers_of
from study.settings.realizability import realizable
from study.settings.resolve import resolve
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.store.migrate import complete_settings
from tests.helpers import FAMILIES, built, on_tokens, trial


def cell(family, **options):
    changes = {f"learner.{name}": x for name, x in options.items()}
    (found,) = read_study({"data.task": "copy", "learner.family": family} | changes).cells
    return found.settings


def test_a_hybrid_may_be_typed_with_spaces_and_in_any_case():
    assert cell("Mamba + Transformer") == cell("mamba+transformer") != cell("transformer+mamba")
    assert labels.value("learner.family", "mamba+transformer") == "Mamba + Transformer"


@pytest.mark.parametrize("value", [1, "rbf", "a+b"])
def test_an_argument_named_family_is_shown_as_it_is(value):
    assert labels.value("learner.args.family", value) == str(value)


def test_the_mixers_take_turns_over_the_blocks():
    _, model = built(*on_tokens("copy", "gru+gru+transformer", {"learner.blocks": 5}))
    names = [type(block.mixer).__name__ for block in model.blocks]
    assert names == [*["GatedRecurrent"] * 2, "Attention", *["GatedRecurrent"] * 2]


def test_a_hybrid_has_a_block_for_each_mixer_by_default():
    assert (
        cell("gru+rnn+ssm")["learner.blocks"]
        == trial("gru+rnn+ssm").settings["learner.blocks"]
        == 3
    )


def test_in_every_pair_each_mixer_has_the_options_that_it_has_alone():
    alone = {name: mixers_of(cell(name), "learner")[0][1] for name in FAMILIES}
    alone["mamba"]["hidden_layers"] = 1  # Its own blocks ignore that.
    for pair in permutations(FAMILIES, 2):
        settings = cell("+".join(pair))
        assert [options for _, options in mixers_of(settings, "learner")] == [
            alone[x] for x in pair
        ]
        assert resolve(settings) == settings


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("mamba+transformer", {"blocks": 1}, "blocks: .* each of its 2 mixers, and has 1"),
        ("gru+transformer", {"channel_state": 4}, "channel_state: applies only where .* mamba"),
        ("gru+mamba", {"window": 4}, "window: applies only where .* transformer"),
        ("mamba+transformr", {}, "did you mean transformer"),
        ("mamba-transformer", {}, r"a hybrid is written mamba\+transformer"),
        ("mamba+attention", {}, "'attention' is no family"),
        ("mixer", {"mixer": "torch.nn:Identity", "init": "gpt2"}, "init: applies only"),
        ("mamba+", {}, "expected one of"),
        ("mamba+rules", {}, "rules has no mixer"),
        ("mamba+my.py:Mixer", {}, "name your code as learner.mixer"),
        ("mixer+mamba", {}, "learner.mixer: is required"),
        ("gru+transformer", {"heads": 3}, "3 heads do not divide"),
        ("transformer", {"positions": "relative", "window": None}, "need a window"),
    ],
)
def test_a_hybrid_that_cannot_be_built_is_refused(family, options, message):
    with pytest.raises(StudyError, match=message):
        cell(family, **options)


@pytest.mark.parametrize(
    ("family", "changes", "expected"),
    [
        ("ssm+gru", {"learner.state_dim": 6}, True),
        ("ssm+mamba", {}, True),
        ("ssm+mamba", {"learner.state_dim": 6}, False),
        ("ssm+gru", {"learner.family": "gru+ssm"}, False),
        ("mamba", {"learner.form": "published"}, False),
        ("transformer", {"teacher.window": 2}, True),
        ("transformer", {"learner.window": 2}, False),
        ("transformer", {"learner.log_scaling": True}, False),
    ],
)
def test_a_teacher_is_realizable_only_if_every_mixer_holds_its_own(family, changes, expected):
    assert realizable(trial(family, 0, changes).settings) == expected


def test_only_the_residual_backbone_has_the_published_forms_by_default():
    for backbone, expected in (("residual", "published"), ("bare", "simplified")):
        settings = cell(
            "deltanet+transformer", backbone=backbone, positions="alibi", heads=3, capacity=6
        )
        assert settings["learner.form"] == expected
        assert (settings["learner.slopes"] == "interleaved") == (expected == "published")
        assert (settings["learner.eigenvalues"] == "positive") == (expected == "published")


def test_a_published_mamba_has_an_mlp_only_on_request():
    for options, layers in (({}, 0), ({"hidden_layers": 2}, 2), ({"mamba_mlp": True}, 1)):
        settings = cell("mamba", **options)
        assert (settings["learner.mamba_mlp"], settings["learner.hidden_layers"]) == (
            layers > 0,
            layers,
        )


def test_a_learner_without_relative_positions_does_not_inherit_their_window():
    changes = {"teacher.positions": "relative", "learner.positions": "rotary"}
    assert trial("transformer", 0, changes).settings["learner.window"] is None


@pytest.mark.parametrize("family", ["mamba", "deltanet", "transformer"])
def test_the_changelogs_settings_give_the_id_of_a_trial_stored_without_them(family):
    old = {"learner.positions": "alibi", "learner.slopes": "geometric", "learner.heads": 3}
    old = old if family == "transformer" else {"learner.form": "simplified"}
    kept = trial(*on_tokens("copy", family, old | {"learner.capacity": 12}))
    new = ("form", "mamba_mlp", "slopes", "log_scaling", "window", "parameters", "decayed")
    stored = {key: x for key, x in kept.settings.items() if key.partition(".")[2] not in new}
    assert Trial(stored, 0).id == kept.id
    assert complete_settings(stored) == kept.settings


def test_a_second_teacher_keeps_the_form_that_its_trials_were_stored_with():
    changes = {"teacher.backbone": "residual", "teacher.gap": 0.1, "teacher.gap_family": "mamba"}
    options = Spec.of(trial("gru", 0, changes)).task.teacher.gap_model.options
    assert (options["form"], options["mamba_mlp"]) == ("simplified", True)
