"""Run the benchmarks that are named, or all of them. docs/performance.md gives their methods."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import (
    anatomy,
    checks,
    exact,
    exact_fits,
    page,
    recipes,
    records,
    residual,
    search,
    studies,
    throughput,
)

BENCHMARKS = {
    "training": lambda root: throughput.main(),
    "residual": lambda root: residual.main(),
    "anatomy": lambda root: anatomy.main(),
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

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--out", type=Path, metavar="ROOT", help="keep the results here")
    given = parser.parse_args()
    if unknown := set(given.names) - BENCHMARKS.keys():
        parser.error(f"unknown: {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    with tempfile.TemporaryDirectory() as scratch:
        root = given.out or Path(scratch)
        root.mkdir(parents=True, exist_ok=True)
        for name in given.names or BENCHMARKS:
            print(f"\n## {name}\n", flush=True)
            BENCHMARKS[name](root)
