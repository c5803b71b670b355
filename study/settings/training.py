"""The limits of the exact finish and of a listing, and the choice of the default recipe."""

from collections.abc import Iterable

from study.settings.catalog import family, task
from study.settings.catalog.parameter_count import parameters
from study.settings.dotted import Settings, SettingsConflict

EXACT_NMSE = 1e-16  # a fit up to this is exact; float32 cannot reach it
PATIENCE = 6  # steps in which a finish must halve its error, or give up
MAX_FINISHED = 6000  # parameters of a learner that gets the finish, whose time grows as their cube
MAX_MEMBERS = 100_000  # of a class that is listed

DEFAULT_RECIPE = "default"  # as a value of `train.recipe`, the same as leaving it out


def is_listing(cell: Settings) -> bool:
    """Return whether the learner is picked from a list of its whole class, and not trained."""
    return bool(cell["train.optimizer"] == "listing")


def skips_finish_for_grid(cell: Settings) -> bool:
    """Return whether the exact recipe skips its finish, to keep the weights on their grid."""
    return cell["train.recipe"] == "exact" and bool(cell.get("learner.weight_step"))


def default_recipe(cell: Settings, given: Settings) -> str:
    """Return "exact" wherever the settings allow its finish, so that a study shows the model."""
    declined = given.get("train.finish_steps") == 0 or given.get("train.optimizer") == "listing"
    declined |= bool(given.get("train.weight_decay"))  # The finish would undo it.
    # A model of the user's is counted when it is built, before the study starts.
    too_large = "learner.digest" not in cell and parameters(cell) > MAX_FINISHED
    return "quick" if declined or why_no_finish(cell) or too_large else "exact"


def mixed_recipe_warnings(cells: Iterable[Settings]) -> list[str]:
    """Return a warning if only some of a study's squared-error cells get the exact finish."""
    if {cell["train.recipe"] for cell in cells if task(cell).least_squares} >= {"exact", "quick"}:
        return [
            "Some learners get the recipe exact and others quick, as the column train.recipe "
            "shows. To train them all alike, set train.recipe=quick."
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
