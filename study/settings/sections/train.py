"""The `train.*` settings, and the recipes, each of which replaces some of their defaults."""

from collections.abc import Callable
from typing import Literal, get_args

from study.settings.catalog import family, task
from study.settings.dotted import Settings
from study.settings.kinds import Choice, Flag, Integer, Real, positive
from study.settings.setting import When, above_zero, declares, for_tasks, setting, where
from study.settings.training import DEFAULT_RECIPE, default_recipe, is_listing

Optimizer = Literal["soap", "adamw", "listing"]
Schedule = Literal["linear", "cosine", "constant"]
_SCHEDULES = Choice(get_args(Schedule))

# A listing ignores the settings that every descent has, so that any study can switch to one.
_DESCENT = When(lambda x: not is_listing(x), "where train.optimizer is soap or adamw", strict=False)
_FINISH = above_zero("train.finish_steps") & _DESCENT
_STATEFUL = for_tasks(lambda kind: kind.state) & _DESCENT
_LISTING = where("train.optimizer", "listing")

_ON_TOKENS = {"steps": 3000, "batch_size": 64, "lr": 0.003, "weight_decay": 0.01, "clip_norm": 1.0}
_ADAMW = {"optimizer": "adamw", "lr": 0.001, "beta1": 0.9, "weight_decay": 0.01, "warmup": 0}
# Huang et al. give the optimizer, the rate, the batch and the steps. The rest are usual values.
_PUBLISHED = _ON_TOKENS | _ADAMW | {"steps": 30_000, "beta2": 0.999}
_PAPER = _ADAMW | {"batch_size": 256, "beta2": 0.95, "schedule": "constant"}


def _quick(cell: Settings) -> Settings:
    return _ON_TOKENS if task(cell).token_lengths else {}


def _exact(cell: Settings) -> Settings:
    steps = 0 if cell.get("learner.weight_step") else 50  # A finish would leave the weights' grid.
    return {"lr": family(cell, "learner").exact_lr, "finish_steps": steps, "restarts": 3}


RECIPES: dict[str, Callable[[Settings], Settings]] = {
    "quick": _quick,
    "long": lambda cell: _quick(cell) | {"steps": 10_000},
    "longer": lambda cell: _quick(cell) | {"steps": 20_000},
    "exact": _exact,
    "listed": lambda cell: {"optimizer": "listing"},
    "published": lambda cell: _PUBLISHED,
    "paper": lambda cell: _PAPER | {"steps": family(cell, "learner").paper_steps},
}


@declares("train.")
class TrainSpec:
    recipe = setting(Choice((DEFAULT_RECIPE, *RECIPES)), "Recipe", default_recipe, in_id=False)
    """A set of defaults for the other train keys. With exact, fits reach float64 precision where
    they can. With quick, there is only a descent.
    Default: exact where it can serve, or else quick."""
    optimizer: Optimizer = setting(Choice(get_args(Optimizer)), "Optimizer", "soap")
    """The optimizer. With listing, a finite class is listed and nothing trains."""
    steps: int = setting(Integer(1, 10**7), "Training steps", 2000, _DESCENT)
    """The number of training steps."""
    batch_size: int = setting(Integer(1, 10**6), "Batch size", 128, _DESCENT)
    """The number of sequences in each training step."""
    lr: float = setting(positive(1e30), "Learning rate", 0.01, _DESCENT, per_member=True)
    """The learning rate."""
    beta1: float = setting(Real(0, 1, excluded=1), "First-moment decay", 0.95, _DESCENT)
    """The decay of the optimizer's first moment."""
    beta2: float = setting(Real(0, 1, excluded=1), "Second-moment decay", 0.99, _DESCENT)
    """The decay of the optimizer's second moment."""
    weight_decay: float = setting(Real(0, 100), "Weight decay", 0.0, _DESCENT)
    """The weight decay."""
    warmup: int = setting(Integer(0, 10**7), "Warm-up steps", 50, _DESCENT)
    """The number of steps over which the learning rate rises from 0."""
    schedule: Schedule = setting(_SCHEDULES, "Schedule", "linear", _DESCENT, absent="constant")
    """The course of the learning rate. With linear it is flat, and then falls to 0 over the last
    half."""
    clip_norm: float = setting(Real(0, 1e9), "Largest gradient norm", 0.0, _DESCENT, neutral=0.0)
    """The largest norm of a learner's gradient, or 0 for no clipping."""
    finish_steps: int = setting(Integer(0, 10**4), "Steps of the finish", 0, _DESCENT, neutral=0)
    """The most steps of the exact finish, in float64."""
    restarts: int = setting(Integer(0, 100), "Restarts", 0, _FINISH, neutral=0)
    """The most further attempts of a learner that stalls."""
    hidden_weight: float = setting(
        Real(0, 1e6), "Hidden-state loss weight", 0.0, _STATEFUL, neutral=0.0
    )
    """Chain of thought: the weight of a loss on the teacher's hidden state."""
    keep_best: bool = setting(Flag(), "Keep the best weights", False, _DESCENT, neutral=False)
    """Whether training validates 20 times, and ends on the weights that did best. A learner that
    diverges later still counts as diverged."""
    compared_length: int = setting(Integer(2, 100), "Compared length", 20, _LISTING)
    """The length up to which the members of a listed class are compared."""
