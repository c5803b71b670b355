"""Training speed on a GPU by the size of the stack, beside one core of the same host."""

import torch

from study.settings.study_file import read_study
from study.settings.trials import Trial
from study.trial import run_stack

STEPS = 1000


def microseconds(family: str, device: str, size: int, steps: int = STEPS) -> float:
    """For each learner and step, building the stack included."""
    given = {"teacher.family": family, "train.steps": steps, "eval.length": 11}
    (cell,) = read_study(given | {"eval.sequences": 16}).cells
    trials = [Trial(cell.settings, seed) for seed in range(size)]
    return run_stack(trials, device=torch.device(device))[0].record.train_seconds / steps * 1e6


def main() -> None:
    microseconds("transformer", "cuda:0", 2, steps=60)  # loads the kernels
    print(torch.cuda.get_device_name())
    print("| Family | One core, 5 | GPU, 5 | GPU, 40 | GPU, 200 |\n|---|---|---|---|---|")
    for family in ("deepset", "transformer", "ssm", "rnn"):
        times = [microseconds(family, "cpu", 5, steps=200)]
        times += [microseconds(family, "cuda:0", size) for size in (5, 40, 200)]
        print(f"| {family} | {' | '.join(f'{x:.0f}' for x in times)} |", flush=True)


if __name__ == "__main__":
    main()
