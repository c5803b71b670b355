"""Stacks on a GPU that Ray counts, and for which the CPU stands in with little memory."""

import json
from types import SimpleNamespace

import pytest

from study.scheduling.stack_queue import GPU_USE
from study.settings import estimates
from study.settings.study_file.study import read_study
from tests.end_to_end.harness import numbers, records, write_study

# After each round and its checkpoint, a stack of more than two runs out of memory.
SMALL_GPU = """
import os, sys

if "default_worker.py" in " ".join(sys.orig_argv):
    import torch
    import study.trial
    from study.trial.training import Training

    def between_rounds(self, number, phase, usual=Training._between_rounds):
        usual(self, number, phase)
        if phase.state.size > int(os.environ["LEARNERS"]):
            raise torch.OutOfMemoryError("CUDA out of memory")

    def run_stack(trials, *more, usual=study.trial.run_stack):
        with open(os.environ["NOTES"], "a") as notes:
            print(len(trials), file=notes)
        return usual(trials, *more)

    Training._between_rounds, study.trial.run_stack = between_rounds, run_stack
    study.trial.GPU, study.trial.why_no_gpu = study.trial.CPU, lambda: None
    study.trial.free_gpu_gigabytes = lambda: float(os.environ["FREE"])
"""


def run_on_small_gpu(sandbox, name, seeds, learners, code=0):
    """Half of the GPU seems to hold 8 learners, and does hold `learners`."""
    resources = {"gpus": 0.5, "concurrency": 1, "checkpoint_seconds": 1e-6}
    file = write_study(sandbox.path, name, seeds=seeds, resources=resources)
    cost = estimates.cost(read_study(file).cells[0].settings)
    notes = sandbox.path / f"{name}.notes"
    env = sandbox.at_startup(SMALL_GPU) | {
        "RAY_OVERRIDE_RESOURCES": '{"GPU": 1}',
        "FREE": str(2 * cost.peak(8.5) / GPU_USE),
        "LEARNERS": str(learners),
        "NOTES": str(notes),
    }
    output = sandbox.cli("run", file, "train.steps=100", "--out", name, env=env).finish(code)
    sizes = list(map(int, notes.read_text().split()))
    return SimpleNamespace(output=output, sizes=sizes, folder=sandbox.path / name / name)


@pytest.fixture(scope="module")
def halved(sandbox):
    return run_on_small_gpu(sandbox, "halved", seeds=16, learners=2)


def test_a_stack_is_sized_by_its_share_of_the_free_memory(halved):
    assert halved.sizes[0] == 8


def test_a_stack_is_halved_until_it_fits_and_later_ones_start_that_small(halved):
    assert halved.sizes == [8, 4] + [2] * 8


def test_halving_loses_no_checkpoint(halved):
    resumed = [json.loads(record).get("resumed_at") for record in records(halved.folder).values()]
    assert sorted(step or 0 for step in resumed) == [0] * 8 + [20] * 4 + [40] * 4
    assert "starts again" not in halved.output


def test_a_learner_that_does_not_fit_alone_fails_and_keeps_its_checkpoint(sandbox):
    run = run_on_small_gpu(sandbox, "alone", seeds=1, learners=0, code=1)
    assert "does not fit in the GPU's memory even alone" in numbers(run.folder).error.iloc[0]
    assert len(list(run.folder.glob("checkpoints/*"))) == 1
