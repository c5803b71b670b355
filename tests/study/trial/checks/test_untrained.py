"""Every weight of a user's model trains or is frozen, and no loss of its own is dropped."""

import copy
from dataclasses import replace

import pytest
import torch
from torch import nn

from models.stacking import copy_member, stack
from models.user_model.adapter import BrokenRule
from models.weight_decay import exempt_from_decay
from study import StudyError
from study.settings.spec import Spec
from study.trial import CPU, StoredTrial, run_stack
from study.trial.rehearsal.short_trial import can_finish
from study.trial.state import State
from study.trial.tensors import from_bytes
from tests.study.trial.user_code.nets import changed, checked, source, trial_of

LAYER, WEIGHT = "nn.Linear(6, 6)", "nn.Parameter(torch.ones(6))"
EXTRA, GATE = f"self.extra = {LAYER}", "self.gate = nn.Parameter(torch.zeros(()))"
STRAY, CUT, DROPPED = ".*parameters.. leave out", ".*no gradient reaches", ".*penalty\\(\\)"


def net(built="", called="", **more):
    return {"built": built, "called": called} | more


def penalty(value, called="self.size = h.square().mean()", **more):
    return net(called=called, methods=f"def penalty(self): return {value}", **more)


REFUSED = {
    r"uses layers\[0\].bias, layers\[0\].weight" + STRAY: net(
        f"self.layers = [{LAYER}]", "h = self.layers[0](h)"
    ),
    r"uses by_name\['a'\]" + STRAY: net(
        f"self.by_name = {{'a': {WEIGHT}}}", "h = h * self.by_name['a']"
    ),
    "uses f.w" + STRAY: net(f"w = {WEIGHT}; self.f = lambda h: h * w", "h = self.f(h)"),
    "uses net.W" + STRAY: net(top=f"W = {WEIGHT}", called="h = h * W"),
    "uses box.w" + STRAY: net(
        f"self.box = types.SimpleNamespace(w={WEIGHT})", "h = h * self.box.w"
    ),
    "uses w" + STRAY: net("self.w = torch.ones(6, requires_grad=True)", "h = h * self.w"),
    "uses scaled" + STRAY: net(f"self.scaled = {WEIGHT} + 1", "h = h * self.scaled"),
    r"Linear.weight \(made in forward\)" + STRAY: net(called=f"h = {LAYER}(h)"),
    r"uses kept\[0\]" + STRAY: net(f"self.kept = [{WEIGHT}]", "h = h * self.kept[0].data"),
    "parameter shared.weight is made only once": net(
        "self.shared = SHARED", "h = self.shared(h)", top=f"SHARED = {LAYER}"
    ),
    "on embed.weight, embed.bias" + CUT: net(called="h = h.detach()"),
    "on w," + CUT: net(f"self.w = {WEIGHT}", "h = h * self.w.data"),
    "on extra.weight, extra.bias" + CUT: net(
        f"{EXTRA}; {GATE}", "with torch.no_grad(): g = self.extra(h)\nh = h + self.gate * g"
    ),
    "on extra.weight" + CUT: net(EXTRA, "h = h * self.extra(h).argmax(-1, keepdim=True)"),
    "on extra.w" + CUT: net(EXTRA, "h = h + self.extra(h).sign()"),
    "on w" + CUT: net(f"self.w = {WEIGHT}", "h = h if self.training else h * self.w"),
    r"its output\[1\] looks like a second loss" + DROPPED: net(returned="self.out(h), h.var()"),
    r"its output\['aux_loss'\]" + DROPPED: net(
        returned="{'logits': self.out(h), 'aux_loss': h.var()}"
    ),
    r"its output\[2\] looks": net(returned="self.out(h), h, h.square().sum((1, 2))"),
    r"its output\['kl_loss'\]": net(returned="{'logits': self.out(h), 'kl_loss': h.var(2)}"),
    "on embed.weight" + CUT: penalty(
        "1e-6 * sum(p.square().sum() for p in self.parameters())", "h = h.detach()"
    ),
    "in training mode, it looks ahead": net(called="h = h + self.training * h.roll(-1, 1)"),
    "embed.kl looks like a second loss" + DROPPED: net(called="self.embed.kl = h.var()"),
    "other looks like a second loss.*add it": penalty(
        "self.size", "self.size, self.other = h.var(), h.abs().mean()"
    ),
    "its layer out has a penalty": net("self.out.penalty = lambda: self.out.weight.var()"),
    r"penalty\(\) must return a real scalar": penalty("self.out.bias", ""),
    r"penalty\(\) must return a scalar, not a NoneType": penalty("None", ""),
    r"penalty\(\) is inf": penalty("self.size / 0"),
    r"penalty\(\) has no gradient": penalty("self.size", "self.size = h.var().item()"),
    "as probabilities do.*logits": net(returned="self.out(h).softmax(-1)", tokens=True),
    "as probabilities do": net(returned="self.out(h).sigmoid()", tokens=True),
    "sets the state of torch's": net(first="torch.default_generator.manual_seed(0)"),
    "sets the state of python's": net(called="random.setstate(random.Random(0).getstate())"),
}
SOUND = {
    "unused": net(f"{EXTRA}; self.spare = [{LAYER}]"),
    "used in training": net(EXTRA, "h = self.extra(h) if self.training else h"),
    "frozen": net(f"self.fixed = [{LAYER}.requires_grad_(False)]", "h = self.fixed[0](h)"),
    "listed twice": net(f"{EXTRA}; self.order = [self.extra]", "h = self.order[0](h)"),
    "behind a gate": net(f"{EXTRA}; {GATE}", "h = h + self.gate * self.extra(h)"),
    "behind a dead unit": net(
        f"{EXTRA}; self.extra.bias.data -= 3", "h = h + self.extra(h).relu()"
    ),
    "a rare expert": net(EXTRA, "h = self.extra(h) if x.max() > 1 - 1e-7 else h"),
    "a dropped layer": net(
        EXTRA, "if not self.training or random.random() < 0.3: h = self.extra(h)"
    ),
    "its own update": net(
        f"self.w = {WEIGHT}", "self.w.data.mul_(0.9 if self.training else 1)\nh = h * self.w.data"
    ),
    "a first state": net(called="h = h + torch.zeros(6, requires_grad=True)"),
    "a hidden state": net(returned="self.out(h), (h[:, -1], h.var().detach())"),
    "a kept scale": net(GATE, "self.scale = self.gate.exp()\nh = h * self.scale"),
    "used by the penalty": penalty("self.size", "self.size = self.extra(h).var()", built=EXTRA),
    "trained by the penalty alone": penalty(
        "self.size", "g = self.extra(h)\nself.size, h = (g - h).var(), h + g.detach()", built=EXTRA
    ),
    "batch normalization": net("self.norm = nn.BatchNorm1d(6)", "h = self.norm(h.mT).mT"),
    "a penalty computed twice": penalty(
        "0.1 * self.h.var()", "self.h = h", returned="self.out(h), h.var()"
    ),
    "a penalty that starts at 0": penalty("0", ""),
    "a coefficient named penalty": net("self.penalty = 0.1"),
    "log-probabilities": net(returned="self.out(h).log_softmax(-1)", tokens=True),
    "small positive logits": net(returned="0.5 + 0.1 * self.out(h)", tokens=True),
    "a sigmoid on vectors": net(returned="self.out(h).sigmoid()"),
    "checkpointing": net(
        EXTRA,
        "if self.training: h = checkpoint(self.extra, h, use_reentrant=True)",
        top="from torch.utils.checkpoint import checkpoint",
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_fault_is_refused_by_name(written, cause):
    with pytest.raises(StudyError, match=cause):
        checked(trial_of(written, **REFUSED[cause]))


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_model_is_not_refused(written, kind):
    assert checked(trial_of(written, **SOUND[kind])) == []


@pytest.mark.parametrize(
    ("late", "cause"),
    [
        ("h = self.spare[0](h)", r"uses spare\[0\].bias"),
        ("h = h * self.w.requires_grad_()", "parameter w anew after its first call, or unfreezes"),
        ("self.aux = h.var()", "aux looks like a second loss"),
    ],
)
def test_a_fault_that_begins_late_in_training_fails_the_trial(written, late, cause):
    built = f"self.steps, self.spare, self.w = 0, [{LAYER}], {WEIGHT}.requires_grad_(False)"
    made = trial_of(
        written, **net(built, f"self.steps += self.training\nif self.steps > 2: {late}")
    )
    assert checked(made) == []
    with pytest.raises(BrokenRule, match=cause):
        run_stack([made])


def test_a_teacher_may_keep_its_layers_in_a_list(own):
    teacher = "from torch import nn\nclass Net(nn.Module):\n    def __init__(self, n, m):\n"
    teacher += "        super().__init__(); self.layers = [nn.Linear(n, m)]\n"
    teacher += "    def forward(self, x): return self.layers[0](x)"
    ((record, _),) = run_stack(
        own({"t.py": teacher}, "teacher.family: t.py:Net\nlearner.family: ssm")
    )
    assert record.measurements.fit["baseline"].min() > 0 and not record.diverged


def test_the_penalty_is_added_to_the_loss(written):
    parts = penalty("(self.w - 3).square().sum()", "", built=f"self.w = {WEIGHT}")
    made = trial_of(written, "train.steps=20", "train.lr=0.05", **parts)
    assert from_bytes(run_stack([made])[0].weights)["learner.module.w"].min() > 1.5


def test_the_exact_finish_never_drops_a_penalty(written):
    assert can_finish(trial_of(written, "train.recipe=exact"))
    made = trial_of(written, "train.recipe=exact", **penalty("self.size"))
    assert not can_finish(made)
    with pytest.raises(StudyError, match=r"would drop its penalty\(\); set train.recipe to quick"):
        checked(made)


@pytest.mark.parametrize("optimizer", ["adamw", "soap"])
def test_marked_weights_do_not_decay(written, optimizer):
    built = """self.marked, self.named, self.plain = (nn.Parameter(torch.ones(2, 2)) for _ in "abc")
self.double()
self.marked._no_weight_decay = True
self.out.rate = nn.Parameter(torch.ones(2))
self.out.no_weight_decay = lambda: {"rate"}
self.s4, self.a_table, self.embed.listed = (nn.Parameter(torch.ones(2)) for _ in "abc")
self.s4._optim = {"lr": 0.1, "weight_decay": 0.0}
self.no_weight_decay_keywords = lambda: {"table"}
self.embed.no_weight_decay = {"listed"}"""
    methods = "def no_weight_decay(self): return {'named', 'absent'}"
    overrides = f"train.optimizer={optimizer}", "train.weight_decay=1"
    (finished,) = run_stack([trial_of(written, *overrides, built=built, methods=methods)])
    weights = from_bytes(finished.weights)
    for name in ("marked", "named", "out.rate", "s4", "a_table", "embed.listed"):
        assert (weights[f"learner.module.{name}"] == 1).all()
    assert (weights["learner.module.plain"] < 1).all()


def test_a_name_reaches_into_a_compiled_layer():
    model = nn.Sequential(torch.compile(layer := nn.Linear(2, 1), backend="eager"))
    model.no_weight_decay = lambda: {"0.bias"}
    assert exempt_from_decay(model) == {layer.bias}


def test_a_mark_survives_stacking():
    member = nn.Linear(2, 1)
    member.bias._no_weight_decay = True
    assert not exempt_from_decay(copy.deepcopy(member))
    joined = stack([member, member])
    alone = copy_member(joined, 1, 2)
    assert (exempt_from_decay(joined), exempt_from_decay(alone)) == ({joined.bias}, {alone.bias})


def first_outputs(made, seed, role):
    state = State([Spec.of(replace(made, seed=seed))], CPU)
    model = state.learner.train() if role == "learner" else state.task.f
    return model.outputs(torch.ones(1, 2, 3, 4))


@pytest.mark.parametrize(
    "parts",
    [
        net(first="torch.manual_seed(0)"),
        net(top="from torch import manual_seed; manual_seed(1)", first="manual_seed(seed=0)"),
        net("np.random.seed(0); self.k = np.random.rand()", returned="0 * self.out(h) + self.k"),
        net("random.seed(0); self.k = random.random()", returned="0 * self.out(h) + self.k"),
        net(called="torch.manual_seed(0)", returned="0 * self.out(h) + torch.rand(())"),
    ],
    ids=["torch", "imported by name", "numpy", "random", "in forward"],
)
def test_a_model_that_seeds_a_global_generator_differs_from_seed_to_seed(written, parts):
    made, seeding = trial_of(written, teaches=True, **parts), torch.manual_seed
    found = [first_outputs(made, seed, role) for seed in (0, 1) for role in ("learner", "teacher")]
    assert len({float(y.detach().sum()) for y in found}) == 4
    assert first_outputs(made, 0, "learner").equal(found[0])
    assert torch.manual_seed is seeding


def test_a_task_that_seeds_does_not_fix_the_learners_draws(own):
    task = "import torch\ndef label(x):\n    torch.manual_seed(0)\n    return x * torch.rand(())"
    called = "if self.training: self.draws.append(torch.rand(()).item())"
    files = {"task.py": task, "net.py": source(**net("self.draws = []", called))}
    (made,) = own(files, "data.task: task.py:label\nlearner.family: net.py:Net")
    assert len(set(StoredTrial(made, run_stack([made])[0]).learner().module.draws)) == 10


def test_a_seed_in_forward_does_not_repeat_the_draws_of_other_code(written):
    called = "self.draws += [torch.rand(()).item()] * self.training\ntorch.manual_seed(0)"
    made = changed(trial_of(written, **net("self.draws = []", called)), {"train.steps": 3})
    learner = State([Spec.of(made)], CPU).learner
    for _ in range(3):
        learner(torch.ones(1, 2, 3, 4))
    assert len(set(learner.module.draws)) == 3
