"""Filling in a cell's defaults, and refusing combinations that make no sense."""

import math
from fractions import Fraction
from functools import cache

from study.settings.catalog import Settings, family, task
from study.settings.schema import REQUIRED, SETTINGS, section

MIN_SHARE = 0.01  # below it, rejection sampling would dominate a step
MAX_BAND_LENGTH = 500


class Impossible(Exception):
    """`keys` are the settings involved, the likeliest culprit first."""

    def __init__(self, cause: str, *keys: str) -> None:
        super().__init__(cause)
        self.keys = keys


def resolve(given: Settings) -> Settings:
    """Every setting that applies, given or by default. Resolving the result changes nothing."""
    cell: Settings = {}
    defaults: Settings = {}
    for key, setting in SETTINGS.items():
        if not setting.when.holds(cell):
            continue
        if key in given:
            value = given[key]
        else:
            value = defaults.get(key, setting.default)
            value = value(cell, given) if callable(value) else value
        if value is REQUIRED:
            raise Impossible(f"is required; give {setting.kind}", key)
        cell[key] = value
        if key in ("data.task", "learner.family"):
            defaults |= (task(cell) if key == "data.task" else family(cell, "learner")).defaults
    if "learner.capacity" in cell:
        tied = cell["learner.state_dim"] == cell["learner.width"]
        cell["learner.capacity"] = cell["learner.width"] if tied else None
    return cell | _arguments(cell, given)


def _arguments(cell: Settings, given: Settings) -> Settings:
    """Of the user's own models. A learner of the teacher's class follows the teacher."""
    theirs, ours = section(given, "teacher.args"), section(given, "learner.args")
    if cell["learner.family"] == cell.get("teacher.family"):
        ours = theirs | ours
    return {
        f"{model}.args.{name}": value
        for model, arguments in (("teacher", theirs), ("learner", ours))
        for name, value in arguments.items()
        if f"{model}.digest" in cell
    }


def check(cell: Settings) -> None:
    for model in ("teacher", "learner"):
        _check_model(cell, model)
    if family(cell, "learner").needs_operations and not task(cell).operations:
        cause = f"{cell['learner.family']} needs a task made of operations, such as arithmetic"
        raise Impossible(cause, "learner.family")
    T, length = cell["data.train_length"], cell["eval.length"]
    composition = cell["data.split"] == "composition"
    if length < T or (length == T and not composition):
        raise Impossible(
            f"the test length ({length}) must {'reach' if composition else 'exceed'} "
            f"the training length ({T})",
            "eval.length",
            "data.train_length",
        )
    if composition:
        if "data.band" not in task(cell).keys or cell.get("data.vocabulary"):
            raise Impossible("composition needs continuous tokens", "data.split")
        check_region(T, cell["data.band"], cell["eval.region"])
        if cell["eval.control"]:
            raise Impossible("a control needs data.split: length", "eval.control")
    if cell.get("learner.input_map") == "log" and "data.dim" not in cell:
        raise Impossible("this task's tokens hold zeros, which have no log", "learner.input_map")


def _check_model(cell: Settings, model: str) -> None:
    heads, state = f"{model}.heads", f"{model}.state_dim"
    if heads in cell:
        d, rest = divmod(cell[state], cell[heads])
        if rest:
            cause = f"{cell[heads]} heads do not divide a state of {cell[state]}"
            raise Impossible(cause, heads, state, "learner.capacity", "teacher.heads")
        if cell[f"{model}.positions"] == "rotary" and d % 2:
            cause = f"rotary positions turn pairs, but each head has {d} coordinates"
            raise Impossible(cause, f"{model}.positions", "teacher.positions")
    step, limit = f"{model}.weight_step", f"{model}.weight_limit"
    if limit in cell and cell[step] > cell[limit]:
        raise Impossible(f"a step above the limit ({cell[limit]:g}) leaves only zero", step, limit)


def check_region(T: int, band: float, region: str) -> None:
    keys = ("data.band", "data.train_length", "eval.region", "data.split")
    where = f"at T = {T} with a band of {band:g}"
    if T > MAX_BAND_LENGTH:
        raise Impossible(f"composition allows T up to {MAX_BAND_LENGTH}", "data.train_length")
    if band >= T / 2:
        raise Impossible(f"{where}, the test region is empty", *keys)
    if region == "corners" and band > T / 4:
        raise Impossible(f"{where}, the corners overlap the training region", *keys)
    inside = band_share(T, band)
    if inside < MIN_SHARE or (region == "outside" and 1 - inside < MIN_SHARE):
        side = "training" if inside < MIN_SHARE else "test"
        raise Impossible(
            f"{where}, under {MIN_SHARE:.0%} of draws fall in the {side} region", *keys
        )


@cache
def band_share(T: int, band: float) -> float:
    """P(|Σ_{j≤T} (x_j - 0.5)| ≤ band), by the Irwin-Hall formula in exact arithmetic."""
    x = Fraction(T, 2) - Fraction(band)
    terms = ((-1) ** k * math.comb(T, k) * (x - k) ** T for k in range(math.floor(x) + 1))
    return float(1 - 2 * sum(terms, Fraction(0)) / math.factorial(T))
