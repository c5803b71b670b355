"""A layer of the user's as a mixer, alone and in a hybrid."""

import pytest
import torch

from models.weight_decay import not_matrices
from study import StudyError, load
from study.settings.spec import Spec
from study.settings.study_file.study import read_study
from study.support.imports import ROOT
from study.trial import parameter_count, run_stack
from study.trial.build import build_learner, build_task
from tests.helpers import checked_trials, stored_study
from tests.study.trial.test_checkpoints import assert_identical, unbroken

SOURCE = """
import torch
from torch import nn

class Mixer(nn.Module):
    def __init__(self, width, heads=1):
        super().__init__()
        assert width % heads == 0
        self.map, self.drop = nn.Linear(width, width), nn.Dropout(0.1)

    def forward(self, x):
        self.h = h = self.drop(self.map(x))
        return {returned}

    {methods}
"""
STUDY = """
data: {task: copy, train_length: 3}
learner.mixer: my.py:Mixer
train: {steps: 44, batch_size: 8, optimizer: adamw}
eval: {length: 5, sequences: 16}
"""
HYBRID = "learner.family=mixer+transformer", "learner.positions=learned"


@pytest.fixture
def study_of(written):
    def study_of(
        *overrides, returned="h.cumsum(1)", methods="", text=STUDY + "learner.capacity: 8"
    ):
        return written(
            {"my.py": SOURCE.format(returned=returned, methods=methods)}, text, *overrides
        )

    return study_of


def learner_of(made):
    return build_learner(spec := Spec.of(made), build_task(spec))


def test_a_trained_hybrid_resumes_and_opens_as_its_blocks_applied_by_hand(study_of, tmp_path):
    (made,) = checked_trials(study := study_of(*HYBRID))
    finished, kept = unbroken([made])
    assert_identical(run_stack([made], kept[40]), finished)
    results = load(stored_study(tmp_path / "results", study, [made]).folder.path)
    learner, tokens = results.learner(made.id, trust_code=True), torch.tensor([[1, 9, 7, 2, 9]])
    backbone, own = learner.module.backbone, learner.module.backbone.blocks[0]
    stream = backbone.embedding.weight[0, tokens] + own.mixer.positions.table.weight[:, :5]
    normed = torch.nn.functional.layer_norm(stream, [8], own.norm.gain[0], own.norm.bias[0])
    stream = (stream + own.mixer.layer.map(normed).cumsum(1))[None].transpose(1, 3)
    last = backbone.norm(backbone.blocks[1](stream + own.mlp(stream)))
    torch.testing.assert_close(learner(tokens), backbone.embedding.scores(last)[0].permute(2, 1, 0))


def test_the_optimizer_sees_every_matrix_as_one_and_decays_no_vector(study_of):
    learner = learner_of(checked_trials(study_of(*HYBRID))[0])
    shapes, exempt = dict(learner.stacked_parameters()), not_matrices(learner)
    for name, weight in learner.named_parameters():
        assert (len(shapes[weight]) == 2) == (weight not in exempt) == name.endswith(".weight")


def test_a_penalty_of_each_block_is_added(study_of):
    (made,) = checked_trials(study_of(methods="def penalty(self): return self.h.square().mean()"))
    learner = learner_of(made).train()
    penalty = learner(torch.tensor([1, 9, 7]).view(1, 1, 3, 1)).penalty
    assert penalty == sum(layer.h.square().mean() for layer in learner.module.user_layers()) > 0


def test_a_mixer_brings_the_residual_backbone_to_a_task_on_vectors(study_of):
    text = STUDY.replace("copy", "running_sum, dim: 2") + "learner.capacity: 4"
    (made,) = checked_trials(study_of(text=text))
    assert made.settings["learner.backbone"] == "residual"
    assert made.settings["train.recipe"] == "exact"


def test_an_edit_or_an_argument_gives_new_ids_only_to_the_cells_with_the_mixer(study_of):
    families = "learner.family=[mixer, gru]"
    studies = (
        study_of(families),
        study_of(families, returned="h"),
        study_of(families, "learner.args.heads=2"),
    )
    own, others = zip(*([x.id for x in checked_trials(study)] for study in studies), strict=True)
    assert (len(set(own)), len(set(others))) == (3, 1)


def test_a_whole_model_beside_a_mixer_keeps_its_own_digest(written):
    files = {"my.py": SOURCE.format(returned="h", methods=""), "net.py": "class Net: pass"}
    study = written(files, STUDY + 'grid.learner.family: [mixer, "net.py:Net"]')
    digests = [study.context.attachments[name].digest for name in ("my.py:Mixer", "net.py:Net")]
    assert [cell.settings["learner.digest"] for cell in study.cells] == digests


def test_a_budget_is_met_by_the_true_count_at_a_width_that_the_mixer_takes(study_of):
    overrides = "learner.parameters=30000", "learner.args.heads=3"
    (made,) = checked_trials(study_of(*overrides))
    # The embedding has 30 rows, and a block has its map, its MLP and two norms.
    counts = {w: 32 * w + 2 * (9 * w * w + 10 * w) for w in range(3, 100, 3)}
    width = min(counts, key=lambda w: abs(counts[w] - 30_000))
    assert (made.settings["learner.width"], parameter_count(made)) == (width, counts[width])


@pytest.mark.parametrize(
    ("overrides", "returned", "message"),
    [
        ((), "h[..., :4]", r"my.py:Mixer: it must keep the shape .* into \(8, \d+, 4\)"),
        ((), "h[:, -1:]", "it must keep the shape"),
        ((), "h.roll(-1, 1)", "my.py:Mixer: .*later"),
        (HYBRID, "h + h.mean(1, keepdim=True)", "my.py:Mixer: .*later"),
        (HYBRID, "h.flip(1) if self.training else h", "in training mode"),
        ((), "h.detach()", "no gradient reaches"),
        (("learner.backbone=bare",), "h", "needs the residual backbone"),
        ((*HYBRID[:1], "learner.positions=randomized"), "h", "randomized positions"),
        (("learner.mixer=Mixer",), "h", "expected your own code as FILE.py:NAME"),
        (
            ("learner.parameters=9000",),
            "h[0]",
            "yaml: learner.mixer: my.py:Mixer: .* keep the shape",
        ),
        (("learner.parameters=20",), "h", "no width of mixer comes within a tenth"),
    ],
)
def test_a_mixer_that_breaks_a_rule_is_refused(study_of, overrides, returned, message):
    with pytest.raises(StudyError, match=message):
        checked_trials(study_of(*overrides, returned=returned))


def test_a_mixer_that_no_family_uses_is_refused(study_of):
    with pytest.raises(StudyError, match=r"learner\.mixer: applies only where"):
        study_of(text=STUDY + "learner.family: gru+transformer")


def test_the_example_passes_its_rehearsal_at_its_budget():
    small = ["train.batch_size=4", "learner.family=mixer+transformer"]
    (made,) = checked_trials(read_study(ROOT / "examples" / "own_mixer.yaml", small))
    assert parameter_count(made) == pytest.approx(20_000, rel=0.1)
