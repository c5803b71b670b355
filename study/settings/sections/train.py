"""The `train.*` settings, the recipes that replace their defaults, and the limits of training."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Literal, get_args

from study.settings.catalog import family, task
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import Settings, SettingsConflict
from study.settings.kinds import (
    AUTO,
    Choice,
    Flag,
    FlagOrAuto,
    Integer,
    IntegerOrAuto,
    Real,
    positive,
)
from study.settings.setting import When, above_zero, declares, for_tasks, setting, where

EXACT_NMSE = 1e-16  # a fit up to this is exact; float32 cannot reach it
NEAR_NMSE = 1e-6  # a fit up to this is nearly exact
# A counterexample must reach this, as a fit close to `EXACT_NMSE` may miss that on another sample.
SOLVED_NMSE = 1e-18
PATIENCE = 6  # steps in which a finish must halve its error, or give up
MAX_FINISHED = 6000  # parameters of a learner that gets the finish, whose time grows as their cube
MAX_REFITTED = 1000  # parameters of a learner that gets refits by default
MAX_MEMBERS = 100_000  # of a class that is listed

UNTIL_FIT_KEYS = ("train.max_steps", "train.fit_tolerance", "train.overtrain")
DEFAULT_RECIPE = "default"  # as a value of `train.recipe`, the same as leaving it out
Optimizer = Literal["soap", "adamw", "listing"]
Decayed = Literal["matrices", "all"]
Schedule = Literal["linear", "cosine", "constant"]
_SCHEDULES = Choice(get_args(Schedule))

# A listing ignores the settings that every descent has, so that any study can switch to one.
_DESCENT = When(lambda x: not is_listing(x), "where train.optimizer is soap or adamw", strict=False)
_FINISH = above_zero("train.finish_steps") & _DESCENT
_STATEFUL = for_tasks(lambda kind: kind.state) & _DESCENT
_LISTING = where("train.optimizer", "listing")
_BY_ACCURACY = When(
    lambda cell: task(cell).accuracy and _DESCENT.holds(cell), "on tasks scored by accuracy"
)
_UNTIL_FIT = where("train.steps", AUTO)
# A study with a budget can still be run with a whole number of steps, as for a quick look.
_BUDGETED = replace(_UNTIL_FIT, strict=False)

_DECAYING = above_zero("train.weight_decay")

_ON_TOKENS = {"steps": 3000, "batch_size": 64, "lr": 0.003, "weight_decay": 0.01, "clip_norm": 1.0}
_ADAMW = {"optimizer": "adamw", "lr": 0.001, "beta1": 0.9, "weight_decay": 0.01, "warmup": 0}
# Huang et al. give the optimizer, the rate, the batch and the steps. The rest are usual values.
_PUBLISHED = _ON_TOKENS | _ADAMW | {"steps": 30_000, "beta2": 0.999}
_PAPER = _ADAMW | {"batch_size": 256, "beta2": 0.95, "schedule": "constant"}


def is_listing(cell: Settings) -> bool:
    """Return whether the learner is picked from a list of its whole class, and not trained."""
    return bool(cell["train.optimizer"] == "listing")


def trains_until_fit(cell: Settings) -> bool:
    return bool(cell.get("train.steps") == AUTO)


def skips_finish_for_grid(cell: Settings) -> bool:
    """Return whether the exact recipe skips its finish, to keep the weights on their grid."""
    return cell["train.recipe"] == "exact" and bool(cell.get("learner.weight_step"))


def default_recipe(cell: Settings, given: Settings) -> str:
    """Return the recipe that fits best among those that the settings allow."""
    decays = given.get("train.weight_decay", _quick(cell).get("weight_decay"))
    plain = "fixed" if decays else "quick"
    if task(cell).accuracy:
        # A study that sets both kinds is refused, and not left to ignore one of them.
        needs_number = _needs_fixed_steps(cell | given) and not given.keys() & UNTIL_FIT_KEYS
        return plain if given.get("train.steps", AUTO) != AUTO or needs_number else "until_fit"
    declined = given.get("train.finish_steps") == 0 or given.get("train.optimizer") == "listing"
    declined |= bool(given.get("train.weight_decay"))  # The finish would undo it.
    # A model of the user's is counted when it is built, before the study starts.
    too_large = "learner.digest" not in cell and parameters(cell) > MAX_FINISHED
    return plain if declined or why_no_finish(cell) or too_large else "exact"


def _needs_fixed_steps(cell: Settings) -> str | None:
    """Return a setting that acts at shares of the steps, and so must know their number."""
    if cell.get("train.schedule", "linear") != "linear":
        return "train.schedule"
    return next((key for key in ("train.keep_best", "learner.weight_step") if cell.get(key)), None)


def check_until_fit(cell: Settings) -> None:
    keys = ("train.steps", "train.recipe")
    if not task(cell).accuracy:
        cause = f"training until it fits needs a task scored by accuracy, not {cell['data.task']}"
        raise SettingsConflict(cause, *keys)
    if key := _needs_fixed_steps(cell):
        raise SettingsConflict(f"{key} needs a whole number as train.steps, not auto", key, *keys)
    if (most := cell["train.max_steps"]) < (warmup := cell["train.warmup"]):
        cause = f"training would end within the warm-up: train.max_steps is {most:,}"
        cause += f", and train.warmup is {warmup:,}"
        raise SettingsConflict(cause, "train.max_steps", "train.warmup")


def check_curriculum(cell: Settings) -> None:
    lengths, T = task(cell).token_lengths, cell["data.train_length"]
    limit = lengths.shortest(cell) if lengths else None
    if task(cell).data_set or cell["data.train_size"]:
        cause = "a curriculum draws fresh short examples, and this task trains on a fixed set"
        raise SettingsConflict(cause, "train.curriculum")
    if (limit.length if limit else 1) >= T:
        cause = f"a curriculum needs several training lengths, and {cell['data.task']} has only {T}"
        raise SettingsConflict(cause + (f", as {limit.cause}" if limit else ""), "train.curriculum")


def tolerance_warnings(cells: Iterable[Settings]) -> list[str]:
    """Return a warning if learners stop at a fit that their verdict would not accept."""
    if any(cell["eval.tolerance"] < cell.get("train.fit_tolerance", 0) for cell in cells):
        return [
            "eval.tolerance is below train.fit_tolerance, so a learner may stop before it fits "
            "well enough for its verdict. Lower train.fit_tolerance too."
        ]
    return []


def mixed_recipe_warnings(cells: Iterable[Settings]) -> list[str]:
    """Return a warning if only some of a study's squared-error cells get the exact finish."""
    recipes = {cell["train.recipe"] for cell in cells if task(cell).least_squares}
    if "exact" in recipes and (other := min(recipes & {"fixed", "quick"}, default=None)):
        return [
            f"Some learners get the recipe exact and others {other}, as the column train.recipe "
            f"shows. To train them all alike, set train.recipe={other}."
        ]
    return []


def why_no_finish(cell: Settings) -> str | None:
    if not task(cell).least_squares:
        return f"the exact finish needs a squared-error loss, and {cell['data.task']} has another"
    if why := family(cell, "learner").random(cell):
        return f"the exact finish needs a loss that is not random, and {why}"
    if cell.get("learner.weight_step"):
        return (
            "the exact finish would move the weights off the grid of learner.weight_step; set "
            "that to null, or list the class with train.recipe: listed"
        )
    return None


def check_listing(cell: Settings, realizable: bool) -> None:
    keys = ("train.optimizer", "train.recipe")
    if not cell.get("learner.weight_step"):
        raise SettingsConflict("only a finite class can be listed; set teacher.weight_step", *keys)
    if not realizable or not task(cell).teacher:
        raise SettingsConflict("a class is listed only against a teacher that is in it", *keys)
    for key in ("data.train_size", "data.label_noise", "data.vocabulary", "data.band"):
        if cell.get(key):
            cause = "a listing compares members on clean, unrestricted sequences"
            raise SettingsConflict(cause, key, "data.split" if key == "data.band" else key)
    if cell["data.train_length"] >= (length := cell["train.compared_length"]):
        cause = f"members are compared up to length {length}, which must exceed the training length"
        raise SettingsConflict(cause, "train.compared_length", "data.train_length")


def _quick(cell: Settings) -> Settings:
    return _ON_TOKENS if task(cell).token_lengths else {}


def _exact(cell: Settings) -> Settings:
    steps = 0 if cell.get("learner.weight_step") else 50  # A finish would leave the weights' grid.
    recipe = {"lr": family(cell, "learner").exact_lr, "finish_steps": steps, "restarts": 3}
    return recipe | {"refits": 40 if _needs_refits(cell) else 0}


def _needs_refits(cell: Settings) -> bool:
    """Return whether an exact fit may exist that a descent seldom comes close to."""
    sizes = ("state_dim", "width", "hidden_layers")
    if any(cell.get(f"learner.{x}", 0) < cell.get(f"teacher.{x}", 0) for x in sizes):
        return False
    clean = not (cell.get("teacher.gap") or cell.get("data.label_noise"))
    return cell.get("teacher.style") == "paper" and clean and parameters(cell) <= MAX_REFITTED


RECIPES: dict[str, Callable[[Settings], Settings]] = {
    "quick": _quick,
    "fixed": lambda cell: _quick(cell) | {"decayed": "matrices"},
    "until_fit": lambda cell: _quick(cell) | {"decayed": "matrices", "steps": AUTO},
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
    they can. With until_fit, train.steps is auto. With quick, there is one descent of fixed length.
    The recipe fixed is quick with decay of matrices alone. Default: exact or until_fit where it can
    serve; or else fixed where there is weight decay, and quick where there is none."""
    optimizer: Optimizer = setting(Choice(get_args(Optimizer)), "Optimizer", "soap")
    """The optimizer. With listing, a finite class is listed and nothing trains."""
    # In a `Spec`, it is the most steps of the present attempt.
    steps: int = setting(IntegerOrAuto(1, 10**7), "Training steps", 2000, _DESCENT)
    """The number of training steps. With auto, a learner trains until it fits."""
    max_steps: int = setting(Integer(1, 10**7), "Most steps", 16_000, _BUDGETED)
    """The most steps that a learner gets to fit, over all its attempts."""
    fit_tolerance: float = setting(Real(1e-4, 1), "Tolerance of the fit", 0.01, _UNTIL_FIT)
    """The normalized error on the training lengths that a learner must be safely within to stop."""
    overtrain: float = setting(Real(1, 100), "Multiple of the steps to fit", 1.0, _UNTIL_FIT)
    """How long a learner trains in all, as a multiple of the steps that its fit took. The steps
    after the fit do not count towards train.max_steps."""
    curriculum: bool | Literal["auto"] = setting(
        FlagOrAuto(), "Curriculum", AUTO, _BY_ACCURACY, neutral=False
    )
    """Whether training starts on short examples. With auto, only a remedy does."""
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
    decayed: Decayed = setting(
        Choice(get_args(Decayed)), "Decayed weights", "all", _DECAYING, "all"
    )
    """Which weights decay. With matrices, biases, norms and the A and D of recurrences do not."""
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
    refits: int = setting(Integer(0, 1000), "Refits", 0, _FINISH, neutral=0)
    """The most starts from small weights, with no descent, after a first finish that is not
    exact."""
    hidden_weight: float = setting(
        Real(0, 1e6), "Hidden-state loss weight", 0.0, _STATEFUL, neutral=0.0
    )
    """Chain of thought: the weight of a loss on the teacher's hidden state."""
    keep_best: bool = setting(Flag(), "Keep the best weights", False, _DESCENT, neutral=False)
    """Whether training validates 20 times, and ends on the weights that did best. A learner that
    diverges later still counts as diverged."""
    compared_length: int = setting(Integer(2, 100), "Compared length", 20, _LISTING)
    """The length up to which the members of a listed class are compared."""
