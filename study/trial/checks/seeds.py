"""Checking that a model of the user's differs from seed to seed as its draws do."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from models import Learner, Shape
from models.adapter import BrokenRule, defaults_kept
from study.settings.spec import ModelSpec
from study.settings.user_files.attachments import Attachment
from study.trial.devices import CPU
from study.trial.user_code.construction import constructed
from study.trial.user_code.global_generators import GlobalGenerators
from study.trial.user_code.loading import load, seeded


def check_unseeded(
    under: Callable[[int], AbstractContextManager[None]], act: Callable[[], object]
) -> None:
    """Refuse code that leaves a global generator in one state, under either of two seeds.

    That is left to code that sets the state directly, as `salted` handles the usual calls.
    """
    states = []
    for seed in (1, 2):
        with under(seed):
            act()
            states.append(GlobalGenerators(CPU).state_dict())
    for name, state in states[0].items():
        if state.equal(states[1][name]):
            raise BrokenRule(
                f"it sets the state of {name}'s global generator, so all seeds would draw alike; "
                "remove that, as each trial seeds it"
            )


def check_constructor(spec: ModelSpec, shape: Shape) -> None:
    if not isinstance(code := spec.builder, Attachment):
        return

    def construct() -> None:
        with defaults_kept():
            constructed(load(code), spec.options, shape, salt=0)

    check_unseeded(partial(seeded, purpose="checks"), construct)


def check_unshared(learner: Learner, another: Learner) -> None:
    theirs = set(another.parameters())
    for name, p in learner.named_parameters():
        if p.requires_grad and p in theirs:
            raise BrokenRule(
                f"its parameter {name.removeprefix('module.')} is made only once, so each trial "
                "would start where the last one ended; make it in the constructor"
            )
