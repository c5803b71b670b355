"""The training recipes. Each gives the defaults of the `train.*` settings."""

from collections.abc import Callable

from study.settings.catalog.families import family
from study.settings.dotted import Settings

_SOAP = {
    "optimizer": "soap",
    "steps": 2000,
    "batch_size": 128,
    "lr": 0.01,
    "beta1": 0.95,
    "beta2": 0.99,
    "weight_decay": 0.0,
    "warmup": 50,
    "schedule": "linear",
    "finish_steps": 0,
    "restarts": 0,
}


def _exact(cell: Settings) -> Settings:
    """A learner on a grid gets no finish, which would take its weights off the grid."""
    finish_steps = 0 if cell.get("learner.weight_step") else 50
    return _SOAP | {
        "lr": family(cell, "learner").exact_lr,
        "finish_steps": finish_steps,
        "restarts": 3,
    }


RECIPES: dict[str, Callable[[Settings], Settings]] = {
    "default": lambda cell: _SOAP,
    "long": lambda cell: _SOAP | {"steps": 10_000},
    "longer": lambda cell: _SOAP | {"steps": 20_000},
    "exact": _exact,
    "listed": lambda cell: _SOAP | {"optimizer": "listing"},
    "paper": lambda cell: (
        _SOAP
        | {
            "optimizer": "adamw",
            "steps": family(cell, "learner").paper_steps,
            "batch_size": 256,
            "lr": 0.001,
            "beta1": 0.9,
            "beta2": 0.95,
            "weight_decay": 0.01,
            "warmup": 0,
            "schedule": "constant",
        }
    ),
}
