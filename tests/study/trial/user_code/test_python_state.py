"""Resuming, testing again and opening give the run's numbers, wherever a model keeps its state."""

import json
import random
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest
import safetensors.torch
import torch

from study import StudyError
from study.support.privacy import placeholders
from study.trial import StoredTrial, rehearse, retest, run_stack
from study.trial.saved_weights import Metadata
from study.trial.tensors import to_bytes
from study.trial.user_code.environment import _loaded
from study.trial.user_code.python_state.changes import Changes
from study.trial.user_code.python_state.snapshot import Snapshot
from tests.helpers import computed_by
from tests.study.trial.user_code.nets import Keeping, changed, trial_of


def counting(count, built="", step=None, **more):
    """A model whose outputs depend on `count`, which each step of training raises."""
    called = f"if self.training: {step or count + ' += 1'}\nh = h * (1 + 0.1 * {count})"
    return {"built": built, "called": called} | more


EXTRA = """def get_extra_state(self): return self.held
    def set_extra_state(self, state): self.held = dict(state)"""
PLACES = {
    "a dict": counting("self.held['n']", "self.held = {'n': 0}"),
    "a list": counting("len(self.log)", "self.log = []", "self.log.append(h.mean().item())"),
    "nested objects": counting(
        "self.a.b[0].n", "self.a = types.SimpleNamespace(b=(Box(),))", top="class Box: n = 0"
    ),
    "a buffer that is not persistent": counting(
        "self.n", "self.register_buffer('n', torch.zeros(()), persistent=False)"
    ),
    "extra state": counting("self.held['n']", "self.held = {'n': 0}", methods=EXTRA),
    "a class attribute": counting("Net.n", methods="n = 0"),
    "a global": counting("N", step="tick()", top="N = 0\ndef tick():\n    global N; N += 1"),
    "a closure": counting("self.get()[0]", "n = np.zeros(1); self.get = lambda: n"),
}


@pytest.mark.parametrize("place", PLACES)
def test_state_is_saved_wherever_it_lies(written, place):
    made = trial_of(written, "train.steps=22", **PLACES[place])
    (finished,) = run_stack([made], observer=(keeping := Keeping()))
    _loaded.clear()  # as in another process
    (resumed,) = run_stack([made], {made.id: keeping.checkpoints[0]})
    assert resumed.record.resumed_at == 20 and keeping.warnings == []
    assert computed_by(resumed.record) == computed_by(finished.record)
    _loaded.clear()
    expected = finished.record.measurements.test["error"]
    np.testing.assert_array_equal(retest(made, finished.with_checksum()).test["error"], expected)


def test_trials_and_opened_learners_share_no_global(written):
    made = trial_of(written, **PLACES["a global"])
    longer, x = changed(made, {"train.steps": 9}), torch.rand(2, 3, 2)
    first, other, again = (run_stack([one])[0] for one in (made, longer, made))
    assert again.weights == first.weights
    learner = StoredTrial(made, first).learner()
    alone = learner(x)
    assert not StoredTrial(longer, other).learner()(x).equal(alone)
    assert learner(x).equal(alone)


def test_the_best_weights_are_kept_with_the_state_of_their_step(written):
    overrides = "train.steps=60", "train.keep_best=true", "train.lr=1e-9"
    made = trial_of(written, *overrides, **counting("self.n**2", "self.n = 0", "self.n += 1"))
    assert StoredTrial(made, run_stack([made])[0]).learner().module.n == 20


def test_the_stored_weights_hold_only_the_state_dict_and_a_note_of_what_changed(written):
    parts = PLACES["a dict"] | {"first": "self.token = 'a secret'"}
    stateful, plain = (run_stack([trial_of(written, **x)])[0].weights for x in (parts, {}))
    assert safetensors.torch.load(stateful).keys() == safetensors.torch.load(plain).keys()
    assert "held" in Metadata.parse(stateful).changes and b"a secret" not in stateful
    assert plain == safetensors.torch.save(safetensors.torch.load(plain))


UNSAVABLE = counting("self.n()", "self.counter = itertools.count()", "next(self.counter)")
UNSAVABLE["methods"] = "def n(self): return int(repr(self.counter)[6:-1])"


def test_a_study_is_refused_if_its_learner_needs_state_that_cannot_be_saved(written):
    with pytest.raises(StudyError, match="saved and loaded, as training changes counter"):
        rehearse(trial_of(written, **UNSAVABLE))


def test_a_learner_that_lacks_such_state_is_refused_or_trained_again(written):
    made = trial_of(written, "train.steps=22", **UNSAVABLE)
    (finished,) = run_stack([made], observer=(keeping := Keeping()))
    assert keeping.checkpoints == []
    for use in (retest, StoredTrial):
        with pytest.raises(StudyError, match=r"cannot be saved \(counter\)"):
            use(made, finished.with_checksum())
    (again,) = run_stack([made], {made.id: finished}, keeping := Keeping())
    assert computed_by(again.record) == computed_by(finished.record)
    assert "It trains again" in keeping.warnings[0]


def test_state_that_cannot_be_saved_and_changes_no_output_stops_nothing(written):
    parts = {"built": "self.counter = itertools.count()", "called": "next(self.counter)"}
    made = trial_of(written, **parts)
    (finished,) = run_stack([made])
    expected = finished.record.measurements.test["error"]
    np.testing.assert_array_equal(retest(made, finished.with_checksum()).test["error"], expected)


def test_weights_that_were_stored_without_their_state_are_refused(written):
    made = trial_of(written, **PLACES["a dict"])
    (finished,) = run_stack([made])
    bare = finished._replace(weights=to_bytes(safetensors.torch.load(finished.weights)))
    with pytest.raises(StudyError, match="do not give the errors in its record"):
        retest(made, bare.with_checksum())


@pytest.mark.parametrize("kind", ["secret", "path"])
def test_private_text_that_training_copies_is_not_stored(kind, tmp_path):
    placeholders.for_secret(secret := "pl4nted-in-the-state")
    module = torch.nn.Linear(1, 1)
    changes, private = Changes(module, torch.device("cpu")), {"secret": secret, "path": tmp_path}
    module.request, module.calls = {"with": f"sent {private[kind]}/x"}, 1
    text, lost = changes.save()
    assert lost == ["request"] and "calls" in text and str(private[kind]) not in text


@pytest.mark.parametrize("name", [("os", "getcwd"), ("subprocess", "Popen")])
def test_stored_state_cannot_put_a_function_into_a_model(name):
    changes = Changes(torch.nn.Linear(1, 1), torch.device("cpu"))
    edit = ["set", ["immutable", ["name", "builtins", "tuple"], ["forward", ["name", *name]]]]
    with pytest.raises(ValueError, match="no class whose objects are saved"):
        changes.load(json.dumps({"extra": {}, "changes": {":attributes": [edit]}}))


def test_values_come_back_with_their_types_their_order_and_their_sharing():
    def built():
        module = torch.nn.Linear(1, 1)
        module.order, module.seen, module.gone = OrderedDict(a=1, b=2), {1}, 0
        return module, Changes(module, torch.device("cpu"))

    (module, changes), (twin, fresh) = built(), built()
    module.order.move_to_end("a")
    module.seen.add((2, "x"))
    del module.gone
    shared = [10**30, float("inf"), 1j, b"\0", np.float32(2), torch.Size([1]), torch.float64]
    module.values = shared, shared, deque([1], 2), defaultdict(list, {0: [1]}), Counter("aab")
    module.weights = [module.weight]
    text, lost = changes.save()
    fresh.load(text)
    assert lost == [] and not hasattr(twin, "gone") and twin.seen == module.seen
    assert repr([twin.order, twin.values]) == repr([module.order, module.values])
    assert twin.values[0] is twin.values[1] and twin.weights[0] is twin.weight


def with_values_that_change_in_place():
    module, torchs = torch.nn.Linear(1, 1), torch.Generator().manual_seed(0)
    module.generators = torchs, np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    module.counts = np.zeros(1)
    return module


def advance(module):
    """Change each of those values, and return what shows the state that they had."""
    torchs, *others = module.generators
    module.counts += 1
    module.bias.requires_grad_(not module.bias.requires_grad)
    draws = [torch.rand((), generator=torchs).item(), *(other.random() for other in others)]
    return draws, module.counts[0], module.bias.requires_grad


def test_values_that_change_in_place_are_restored():
    before = Snapshot(module := with_values_that_change_in_place())
    first = advance(module)
    assert before.restore() and not before.changed()
    assert advance(module) == first


def test_values_that_change_in_place_are_saved():
    module, twin = with_values_that_change_in_place(), with_values_that_change_in_place()
    changes = Changes(module, torch.device("cpu"))
    advance(module)
    Changes(twin, torch.device("cpu")).load(changes.save()[0])
    assert advance(twin) == advance(module)
