"""The `train.*` settings, their limits, and the trials that they cannot serve."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from study.settings.catalog import RECIPES, family, task
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import Impossible, Settings
from study.settings.kinds import Choice, Flag, Integer, Kind, Real, positive
from study.settings.setting import Setting, When, above_zero, for_tasks

EXACT_NMSE = 1e-16  # a fit up to this is exact; float32 cannot reach it
PATIENCE = 6  # steps in which a finish must halve its error, or give up
MAX_FINISHED = 6000  # parameters of a learner that gets the finish, whose time grows as their cube
MAX_MEMBERS = 100_000  # of a class that is listed

DEFAULT = "default"  # as a value of `train.recipe`, the same as leaving it out

_BETA = Real(0, 1, excluded=1)


def lists(cell: Settings) -> bool:
    """Whether its learner is picked from a list of the whole class, instead of being trained."""
    return bool(cell["train.optimizer"] == "listing")


def forgoes_finish(cell: Settings) -> bool:
    """Whether it asks for the exact recipe, and has weights that must stay on a grid."""
    return cell["train.recipe"] == "exact" and bool(cell.get("learner.weight_step"))


def _usual_recipe(cell: Settings, given: Settings) -> str:
    """Return "exact" wherever the settings allow its finish, so that a study shows the model."""
    declined = given.get("train.finish_steps") == 0 or given.get("train.optimizer") == "listing"
    declined |= bool(given.get("train.weight_decay"))  # The finish would undo it.
    # A model of the user's is counted when it is built, before the study starts.
    too_large = "learner.digest" not in cell and parameters(cell) > MAX_FINISHED
    if declined or _why_no_finish(cell) or too_large:
        return "quick"
    return "exact"


def on_mixed_recipes(cells: Iterable[Settings]) -> list[str]:
    """Return a warning if only some of a study's squared-error cells get the exact finish."""
    if {cell["train.recipe"] for cell in cells if task(cell).least_squares} >= {"exact", "quick"}:
        return [
            "Some learners get the recipe exact and others quick, as the column train.recipe "
            "shows. To train them all alike, set train.recipe=quick."
        ]
    return []


def _from_recipe(name: str, kind: Kind, label: str, **more: Any) -> Setting:
    def default(cell: Settings, given: Settings) -> Any:
        return RECIPES[cell["train.recipe"]](cell)[name]

    return Setting(f"train.{name}", kind, label, default, **more)


def _of_a_descent(setting: Setting) -> Setting:
    """One that every descent has is harmless: it says how to descend, and a listing does not."""
    own = setting.when
    text = f"{own.text}, and " * bool(own.text) + "where train.optimizer is soap or adamw"
    when = When(lambda cell: not lists(cell) and own.holds(cell), text)
    return replace(setting, when=when, harmless=not own.text)


def training_settings() -> list[Setting]:
    stateful, finished = for_tasks(lambda kind: kind.state), above_zero("train.finish_steps")
    descent = [
        _from_recipe("steps", Integer(1, 10**7), "Training steps"),
        _from_recipe("batch_size", Integer(1, 10**6), "Batch size"),
        _from_recipe("lr", positive(1e30), "Learning rate", per_member=True),
        _from_recipe("beta1", _BETA, "First-moment decay"),
        _from_recipe("beta2", _BETA, "Second-moment decay"),
        _from_recipe("weight_decay", Real(0, 100), "Weight decay"),
        _from_recipe("warmup", Integer(0, 10**7), "Warm-up steps"),
        _from_recipe("schedule", Choice(("linear", "cosine", "constant")), "Schedule"),
        _from_recipe("clip_norm", Real(0, 1e9), "Largest gradient norm", neutral=0.0),
        _from_recipe("finish_steps", Integer(0, 10**4), "Steps of the finish", neutral=0),
        _from_recipe("restarts", Integer(0, 100), "Restarts", when=finished, neutral=0),
        Setting(
            "train.hidden_weight", Real(0, 1e6), "Hidden-state loss weight", 0.0, stateful, 0.0
        ),
        Setting("train.keep_best", Flag(), "Keep the best weights", False, neutral=False),
    ]
    listing = When(lists, "where train.optimizer is listing")
    return [
        Setting("train.recipe", Choice((DEFAULT, *RECIPES)), "Recipe", _usual_recipe, in_id=False),
        _from_recipe("optimizer", Choice(("soap", "adamw", "listing")), "Optimizer"),
        *map(_of_a_descent, descent),
        Setting("train.compared_length", Integer(2, 100), "Compared length", 20, listing),
    ]


def _why_no_finish(cell: Settings) -> str | None:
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


def check_finish(cell: Settings) -> None:
    if cause := _why_no_finish(cell):
        raise Impossible(cause, "train.finish_steps", "train.recipe")


def check_listing(cell: Settings, realizable: bool) -> None:
    keys = ("train.optimizer", "train.recipe")
    if not cell.get("learner.weight_step"):
        raise Impossible("only a finite class can be listed; set teacher.weight_step", *keys)
    if not realizable or not task(cell).teacher:
        raise Impossible("a class is listed only against a teacher that is in it", *keys)
    for key in ("data.train_size", "data.label_noise", "data.vocabulary", "data.band"):
        if cell.get(key):
            cause = "a listing compares members on clean, unrestricted sequences"
            raise Impossible(cause, key, "data.split" if key == "data.band" else key)
    if cell["data.train_length"] >= (length := cell["train.compared_length"]):
        cause = f"members are compared up to length {length}, which must exceed the training length"
        raise Impossible(cause, "train.compared_length", "data.train_length")
