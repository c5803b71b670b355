"""The gains of searching: tuning, Optuna against random search, and bisection against a grid."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import study

Run = Callable[..., study.Results]  # from a study and overrides

SMALL = {
    "teacher": {"state_dim": 4, "width": 4},
    "data": {"dim": 4},
    "train": {"recipe": "quick", "steps": 400, "batch_size": 32, "lr": 0.02},
    "eval": {"length": 50, "sequences": 256},
}
T = "data.train_length"


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.2g}'.format)}", flush=True)


def tuning(run: Run) -> None:
    tuned, plain = run("tuned_map"), run("tuned_map", search=None, name="untuned_map")
    sides = {}
    for name, results in (("default", plain), ("tuned", tuned)):
        table = results.table.assign(generalize=results.table.verdict == "generalizes")
        sides[name] = table.groupby(["teacher.family", "learner.capacity"]).agg(
            {
                "train.lr": "first",
                "generalize": "sum",
                "fit_nmse": "median",
                "extrapolation_nmse": "median",
            }
        )
    show("Tuning against the default rate", pd.concat(sides, axis=1))
    planned = tuned.candidates["train.steps"]
    taken = tuned.candidates.pruned_at.fillna(planned)
    print(f"With ASHA the candidates took {taken.sum():,} of {planned.sum():,} steps.")


def samplers(run: Run) -> None:
    """Compare Optuna's TPE with random search. Each repeat has its own teacher and proposals."""
    space = {
        "train.lr": {"low": 1e-4, "high": 1, "log": True},
        "train.beta1": {"low": 0.5, "high": 0.99},
        "train.warmup": {"low": 1, "high": 200, "log": True},
    }
    cells = {
        "teacher.family": "rnn",
        T: 4,
        "learner.capacity": 8,
        "grid.teacher.seed": [0, 1, 2, 3, 4],
    }
    sides = {}
    for sampler in ("tpe", "random"):
        search = space | {"sampler": sampler, "budget": 20, "prune": False}
        results = run(SMALL | cells | {"search": search}, name=f"sampler_{sampler}")
        sides[sampler, "best"] = results.candidates.groupby("teacher.seed").validation_nmse.min()
        sides[sampler, "fresh seeds"] = results.table.groupby("teacher.seed").fit_nmse.median()
    show("Optuna's TPE against random search", pd.concat(sides, axis=1))


def frontier(run: Run) -> None:
    windows = {"family": "transformer", "positions": "relative", "window": [3, 5, 8, 11, 14]}
    blocks = [
        {"teacher": windows, "learner.width": 8},
        {"teacher.family": "ssm", "learner.capacity": [6, 8, 12, 16, 24]},
    ]
    source, axis = SMALL | {"name": "frontier", "grid": blocks}, list(range(1, 17))
    sides, counts = {}, {}
    # The search goes second, in the same folder: its trials are the grid's, so none trains again.
    for name, more in (("grid", {T: axis}), ("search", {"search": {"mode": "frontier", T: axis}})):
        table = run(source, **more).table
        keys = [table["teacher.window"].fillna(0), "learner.state_dim", T]
        share = table.assign(share=table.verdict == "generalizes").groupby(keys).share.mean()
        passing = share[share > 0.5].reset_index(T)
        sides[name], counts[name] = passing.groupby(level=[0, 1])[T].min(), len(table)
    show("The shortest T that generalizes (window 0 is an SSM)", pd.concat(sides, axis=1))
    print(f"The search took {counts['search']} of the grid's {counts['grid']} trials.")


def main(root: Path) -> None:
    def run(source: Any, **overrides: Any) -> study.Results:
        return study.run(source, overrides, out=root, quiet=True)

    for comparison in (tuning, samplers, frontier):
        comparison(run)
