"""Grids without Ray, MLflow or Optuna, as on a bare GPU host. It writes records only: `run` with
the same folder then finds them, and writes the outputs.

    python -m benchmarks.in_process ROOT PROCESSES "STUDY [KEY=VALUE]..." ...
"""

import multiprocessing
import shlex
import sys
import time
from multiprocessing.pool import Pool
from pathlib import Path

import torch

from study.plan import map_entries
from study.scheduling.stacks import deal
from study.settings.study_file import Study, read_study
from study.store.folder import Folder
from study.trial import run_stack


def run(study: Study, root: Path, pool: Pool) -> None:
    folder, start = Folder(root / study.name), time.perf_counter()
    entries = map_entries((cell.settings for cell in study.cells), study.seeds)
    trials = [t for entry in entries for t in entry.trials() if not folder.record(t.id)]
    stacks = deal(trials, study.resources, torch.cuda.is_available(), slots=1)
    for finished in pool.imap_unordered(run_stack, stacks):
        for record, weights in finished:
            folder.write_record(record, weights)
    seconds = time.perf_counter() - start
    print(f"{study.name}: {len(trials)} learners in {len(stacks)} stacks, {seconds:.0f} s")


def main(root: str, processes: str, *studies: str) -> None:
    with multiprocessing.get_context("spawn").Pool(int(processes)) as pool:
        for source, *overrides in map(shlex.split, studies):
            run(read_study(source, overrides), Path(root), pool)


if __name__ == "__main__":
    main(*sys.argv[1:])
