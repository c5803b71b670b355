"""Rough time and memory of a trial, from its settings alone.

They order the work, size the stacks, give the time left and refuse what could never fit. The
constants were fitted on the machine that docs/performance.md describes.
"""

from study.settings.catalog import family, task
from study.settings.dotted import Settings

EVAL_CHUNK = 64  # test sequences evaluated at a time
SCORED_POSITIONS = 256  # at most this many positions enter R²

_SECONDS_PER_STEP = 2.1e-4
_SECONDS_PER_WEIGHT_AND_TOKEN = 2.4e-10
_DEFAULT_SIZE = 32  # stands in for sizes that the settings do not give


def _sizes(cell: Settings, model: str) -> tuple[int, int]:
    """The widest layer, and the number of layers."""
    sizes = [cell.get(f"{model}.{name}", _DEFAULT_SIZE) for name in ("state_dim", "width")]
    layers = 3 + cell.get(f"{model}.hidden_layers", 1) + cell.get(f"{model}.encoder_layers", 0)
    widest = max(*sizes, cell.get("data.dim", task(cell).token_size))
    return widest, layers * cell.get(f"{model}.blocks", 1)


def activations(cell: Settings) -> int:
    """Values in the learner's widest layer, in one training step."""
    return int(cell["train.batch_size"] * cell["data.train_length"] * _sizes(cell, "learner")[0])


def _seconds_per_token(cell: Settings) -> float:
    size, layers = _sizes(cell, "learner")
    weights = layers * size * (size + 16) / 2
    return _SECONDS_PER_WEIGHT_AND_TOKEN * weights * family(cell, "learner").cost


def test_seconds(cell: Settings) -> float:
    return float(2 * cell["eval.sequences"] * cell["eval.length"] * _seconds_per_token(cell))


def seconds(cell: Settings) -> float:
    """To train and test one learner, on one core, in a stack of a few."""
    tokens = cell["train.batch_size"] * cell["data.train_length"]
    step = _SECONDS_PER_STEP + tokens * _seconds_per_token(cell)
    return float(cell["train.steps"] * step + test_seconds(cell))


def gigabytes(cell: Settings) -> float:
    """The peak, beyond what the libraries themselves take."""
    (size, layers), (teacher_size, _) = _sizes(cell, "learner"), _sizes(cell, "teacher")
    T, length, wider = cell["data.train_length"], cell["eval.length"], max(size, teacher_size)
    scores = cell["train.batch_size"] * T * T * cell.get("learner.heads", 0)
    training = 4 * layers * (activations(cell) + scores) + 16 * layers * wider**2
    training += 6 * (cell["data.train_size"] or 0) * T * wider
    states = cell["eval.sequences"] * (min(length, SCORED_POSITIONS) + T) * wider
    testing = 12 * EVAL_CHUNK * length * wider + 4 * states
    return float(4 * max(training, testing) / 1e9)
