"""The options and the sizes of the recurrences whose transition depends on the token."""

import math

from study.settings.catalog.entries import Option
from study.settings.catalog.mixers import HEADS, mlp_size
from study.settings.dotted import Settings, mixer_names
from study.settings.kinds import Choice, Flag, Integer

USUAL = "usual"  # as the eigenvalues of a hybrid: each mixer has those of its own family


def _default_form(cell: Settings, given: Settings, model: str) -> object:
    is_residual = cell[f"{model}.backbone"] == "residual"
    return given.get("teacher.form", "published" if is_residual else "simplified")


def _default_mlp(cell: Settings, given: Settings, model: str) -> object:
    asked = given.get(f"{model}.hidden_layers", given.get("teacher.hidden_layers"))
    return given.get("teacher.mamba_mlp", bool(asked) or cell[f"{model}.form"] != "published")


def usual_eigenvalues(family: str, form: object) -> str:
    """Return the range that a family's paper has, or else the wider one."""
    as_published = family == "mamba" or (family == "deltanet" and form == "published")
    return "positive" if as_published else "signed"


def _default_eigenvalues(cell: Settings, given: Settings, model: str) -> object:
    form = given.get(f"{model}.form") or _default_form(cell, given, model)
    names = {"selective", "mamba", "deltanet"}.intersection(mixer_names(cell[f"{model}.family"]))
    first, *others = {usual_eigenvalues(name, form) for name in names} or {"signed"}
    return cell.get("teacher.eigenvalues", USUAL if others else first)


def mamba_size(model: Settings, inputs: int) -> tuple[int, int]:
    channels, state, lags = 2 * model["state_dim"], model["channel_state"], model["convolution"]
    if model["form"] == "published":
        rank = math.ceil(inputs / 16)
        maps = channels * (2 * inputs + 2 * state + 2 * rank + (lags > 0 and model["biases"]))
    else:
        maps = mlp_size(model, inputs, 2 * channels)
        maps += mlp_size(model, channels, 2 * state + channels)
    return maps + channels * (state + lags + 2), channels


def mamba_state(model: Settings, tokens: int | None) -> int:
    return int(2 * model["state_dim"] * (model["channel_state"] + _remembered_lags(model)))


def _deltanet_features(model: Settings) -> tuple[int, int]:
    """Return the size of all heads' values, and that of all that passes the convolutions."""
    keys = model["state_dim"]
    values = keys * (2 if model["form"] == "published" else 1)
    return values, keys + model["householder"] * (keys + values)


def deltanet_size(model: Settings, inputs: int) -> tuple[int, int]:
    (values, features), heads = _deltanet_features(model), model["heads"]
    mapped = features + (model["householder"] + model["gated"]) * heads
    if model["form"] == "published":
        weights = inputs * (mapped + values) + values // heads + 2 * heads * model["gated"]
    else:
        weights = mlp_size(model, inputs, mapped)
    return weights + features * model["convolution"], values


def deltanet_state(model: Settings, tokens: int | None) -> int:
    values, features = _deltanet_features(model)
    return int(model["state_dim"] * values // model["heads"] + features * _remembered_lags(model))


def _remembered_lags(model: Settings) -> int:
    return int(max(0, model["convolution"] - 1))


SIGN = Option(
    "eigenvalues", Choice(("signed", "positive", USUAL)), "eigenvalues", _default_eigenvalues
)
"""Whether the eigenvalues of the state's transition lie in [-1, 1], or in [0, 1]. With usual, each
mixer of a hybrid has its default. Default: signed; for Mamba and a published DeltaNet, positive."""
_FORM = Option(
    "form", Choice(("published", "simplified")), "form", _default_form, neutral="simplified"
)
"""Whether Mamba and DeltaNet have their papers' parameters, norms and initial weights.
Default: published on the residual backbone, or else simplified."""
_MLP = Option(
    "mamba_mlp", Flag(), "MLP after Mamba", _default_mlp, True, needs=("backbone", "residual")
)
"""Whether Mamba's residual blocks have an MLP.
Default: true; in the published form, only if the study gives hidden_layers."""
_CONVOLUTION = Option("convolution", Integer(0, 64), "convolution width", 4)
"""The width of the mixer's short convolution. 0 leaves it out."""
_CHANNEL_STATE = Option("channel_state", Integer(1, 256), "state of each channel", 16)
"""The state size N of each Mamba channel."""
_HOUSEHOLDER = Option("householder", Integer(1, 16), "steps for each token", 1)
"""The Householder steps by which DeltaNet updates its state for each token."""
_GATED = Option("gated", Flag(), "gate", True)
"""Whether DeltaNet's state decays."""
MAMBA = (_CHANNEL_STATE, _CONVOLUTION, SIGN, _FORM, _MLP)
DELTANET = (HEADS, _HOUSEHOLDER, _GATED, _CONVOLUTION, SIGN, _FORM)
