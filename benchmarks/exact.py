"""The exact recipe's CPU time on one core, for learners of their teacher's size at T = 2."""

from statistics import median

from benchmarks.cases import FAMILIES
from benchmarks.throughput import ours
from benchmarks.timing import cpu_seconds
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import parameter_count

SIZES, SEEDS = (8, 20), 5
COMMON = {"train.recipe": "exact", "data.train_length": 2, "eval.length": 3, "eval.sequences": 16}


def row(family: str, size: int) -> str:
    sizes = dict.fromkeys(("teacher.state_dim", "teacher.width", "data.dim"), size)
    (cell,) = read_study(COMMON | sizes | {"teacher.family": family}).cells
    trials = [Trial(cell.settings, seed) for seed in range(SEEDS)]
    stacked = cpu_seconds(ours, trials) / SEEDS
    alone = median(cpu_seconds(ours, [trial]) for trial in trials)
    return f"| {family} | {size} | {parameter_count(trials[0])} | {stacked:.2f} | {alone:.2f} |"


def main() -> None:
    print("| Family | Size | Parameters | In a stack, s | Alone, s |")
    print("|---" * 5 + "|")
    for size in SIZES:
        for family in FAMILIES:
            print(row(family, size), flush=True)
