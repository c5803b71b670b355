"""The power of the search for a failing exact fit, and the reach of refits."""

from pathlib import Path
from typing import Any

import study
from benchmarks.cases import FAMILIES
from benchmarks.search import T, show

FAMILY, CAPACITY = "teacher.family", "learner.capacity"


def sized(size: int) -> dict[str, Any]:
    return dict.fromkeys(("teacher.state_dim", "teacher.width", "data.dim"), size)


def power(root: Path) -> None:
    """Hold the search to algebra: an SSM with k spare units has a failing fit up to T = k + 1."""
    grid = [{CAPACITY: 8 + k, T: list(range(2, k + 3))} for k in (1, 2, 4, 8)]
    source = sized(8) | {"name": "power", FAMILY: "ssm", "grid": grid, "seeds": 5}
    table = study.run(source, out=root, quiet=True).table
    fails = (table.counterexample == "found") | (table.cause == "identification")
    counts = fails.groupby([table[CAPACITY], table[T]]).sum().unstack()
    show("Seeds of five with a failing exact fit", counts)
    for size, seeds in ((8, 10), (5, 3)):
        source = sized(size) | {"name": f"size_{size}", T: 2, "grid": {FAMILY: list(FAMILIES)}}
        table = study.run(source | {"seeds": seeds}, out=root, quiet=True).table
        cells = table.groupby(
            [FAMILY, "counterexample", "symmetries", "free_directions"], dropna=False
        )
        shown = cells.agg({"seed": "count", "rank_gap": "min", "worst_fit_seconds": "mean"})
        show(f"At the teacher's size, {size}, and T = 2", shown)


def refits(root: Path) -> None:
    """Fit the paper's teachers with two hidden layers at T = 2, in one attempt."""
    paper = {"teacher.style": "paper", "teacher.hidden_layers": 2, T: 2}
    paper |= {"eval.length": 20, "eval.worst_fit": False}
    paper |= {"train.restarts": 0}
    for size, seeds in ((6, 5), (20, 1)):
        grid = {FAMILY: list(FAMILIES)}
        source = paper | sized(size) | {"name": f"paper_{size}", "grid": grid}
        table = study.run(source | {"seeds": seeds}, out=root, quiet=True).table
        cells = table.copy().assign(exact=table.convergence == "exact").groupby(list(grid))
        measures = {"exact": "sum", "fit_nmse": ["min", "max"], "refits": "max"}
        show(f"Size {size}, {seeds} seeds", cells.agg(measures))
