"""Run the benchmarks that are named, or all of them. docs/performance.md gives their methods."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    anatomy,
    checks,
    exact,
    exact_fits,
    gpu,
    hybrids,
    page,
    peak,
    recipes,
    records,
    release,
    search,
    studies,
    throughput,
    versus,
)
from benchmarks.cases import select

# Each of these takes the cases that `--only` leaves.
ON_CASES = {
    "training": throughput.main,
    "residual": versus.eager,
    "jax": versus.jax,
    "jax_padded": versus.jax_padded,
    "compile": versus.compiled,
    "release": release.steps,
    "anatomy": anatomy.main,
}
# Each of these takes a folder for its results.
OTHERS = {
    "peak": lambda root: peak.main(),
    "release_smoke": lambda root: release.commands(release.SMOKE),
    "release_commands": lambda root: release.commands(release.SMOKE | release.ATLAS),
    "gpu": lambda root: gpu.main(),
    "hybrids": lambda root: hybrids.main(),
    "recipes": lambda root: recipes.main(),
    "exact": lambda root: exact.main(),
    "power": exact_fits.power,
    "refits": exact_fits.refits,
    "checks": lambda root: checks.main(),
    "commands": studies.commands,
    "start": studies.start,
    "study": studies.study,
    "cores": studies.cores,
    "scale": studies.scale,
    "search": search.main,
    "page": page.main,
    "records": records.main,
}
NAMES = [*ON_CASES, *OTHERS]
ALL = [name for name in NAMES if name != "release_smoke"]  # `release_commands` includes it.

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--out", type=Path, metavar="ROOT", help="keep the results here")
    only = "groups or cases for the benchmarks of a step, such as teachers or mamba-16-T50"
    parser.add_argument("--only", nargs="+", default=[], metavar="CASE", help=only)
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"unknown: {', '.join(unknown)}; choose from {', '.join(NAMES)}")
    try:
        cases = select(given.only)
    except ValueError as error:
        parser.error(str(error))
    with tempfile.TemporaryDirectory() as scratch:
        root = given.out or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name in given.names or ALL:
            print(f"\n## {name}\n", flush=True)
            ON_CASES[name](cases) if name in ON_CASES else OTHERS[name](root)
