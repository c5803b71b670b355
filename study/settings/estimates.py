"""Rough time and memory of a trial, from its settings alone.

They order the work, size the stacks, give the time left and refuse what could never fit. The
constants were fitted on the machine that docs/performance.md describes.
"""

import math
from typing import NamedTuple

from study.settings.catalog import family, task
from study.settings.catalog.parameter_count import GUESSED, parameters, position_rows, token_size
from study.settings.dotted import Settings
from study.settings.sections.train import MAX_FINISHED, is_listing, trains_until_fit

EVAL_CHUNK = 64  # test sequences evaluated at a time
FINISH_CHUNK = 512  # sequences that the exact finish works on at a time
SCORED_POSITIONS = 256  # at most this many positions enter R²

_SECONDS_PER_STEP = 2.1e-4
_SECONDS_PER_WEIGHT_AND_TOKEN = 2.4e-10
_SECONDS_PER_STREAM_UNIT, _SECONDS_PER_CLASS = 4e-8, 1e-8  # for each token, in a residual model
_SECONDS_PER_BLOCK = 2e-3  # of a residual model, in each step, whatever its size
_COMPILED = 0.4  # a step's time with compiled kernels. The times above are with torch's.
_UNPADDED = 0.65  # of a token task's step, once its examples are grouped by length
_BY_LENGTH = 6  # the time of a test by length, against one at its last length alone
_SECONDS_PER_FINISH_STEP = 5e-3
_SECONDS_PER_CUBE = 1e-10  # of the number of parameters: forming JᵀJ, and factoring it
_PASSES_PER_ROW = 30  # a row's cost, against that of a sequence in a step of the descent
_SECONDS_PER_LOOPED_ROW = 5e-4  # A model of the user's gives the Jacobian one row at a time.
_USUAL_FINISH_STEPS, _USUAL_ATTEMPTS = 10, 1.5
_SEARCH_STEPS, _STEPS_PER_REFIT = 60, 30  # of Levenberg-Marquardt, on average
_SEARCH_MEMORY = 2  # against the finish's, as singular values need copies of the Jacobian
_FEWEST_STEPS_TO_FIT = 200  # up to the first check of the fit, and the shortest anneal
_FIT_CHECKS = 0.0015  # over train.fit_tolerance: the time of the fit's checks, against the steps'
_COPIES_OF_WEIGHTS = 32  # in the optimizer, the checkpoints and the test
_ONE_HOT_SEQUENCES = 512  # that a bare backbone holds at once, while its weights are drawn
_SECONDS_PER_LISTING, _LISTING_GIGABYTES = 0.2, 0.5


class Profile(NamedTuple):
    """The measured cost of a trial with a model of the user's, whose settings do not size it."""

    step_seconds: float
    test_seconds: float
    gigabytes: float


def _positions(cell: Settings, key: str) -> int:
    """Return the tokens of an example whose length is that setting."""
    return task(cell).positions(cell, cell[key])


def _hidden_size(cell: Settings, model: str) -> int:
    return int(max(cell.get(f"{model}.{name}", GUESSED) for name in ("state_dim", "width")))


def _sizes(cell: Settings, model: str) -> tuple[int, int]:
    """Return the width of the widest layer, and the number of layers."""
    layers = 3 + cell.get(f"{model}.hidden_layers", 1) + cell.get(f"{model}.encoder_layers", 0)
    widest = max(_hidden_size(cell, model), token_size(cell))
    return widest, layers * cell.get(f"{model}.blocks", 1)


def _step_tokens(cell: Settings) -> int:
    """Return the tokens in one step of a descent, with all padding."""
    return int(cell.get("train.batch_size", 1) * _positions(cell, "data.train_length"))


def activations(cell: Settings) -> int:
    """Return the number of values in the learner's widest layer, in one training step."""
    return _step_tokens(cell) * _sizes(cell, "learner")[0]


def _values_per_token(cell: Settings, size: int) -> int:
    """Return the width of the learner's largest tensors: an MLP's, or Mamba's states."""
    widening = 4 if cell.get("learner.backbone") == "residual" else 1
    states = cell.get("learner.state_dim", 0) * cell.get("learner.channel_state", 0)
    return int(max(widening * size, states))


def _seconds_per_token(cell: Settings) -> float:
    if cell.get("learner.backbone") == "residual":
        width, cost = cell["learner.width"], family(cell, "learner").cost
        block = _SECONDS_PER_STREAM_UNIT * width * (width / 32 + 0.5 + cost / 2)
        return float(cell["learner.blocks"] * block + _SECONDS_PER_CLASS * token_size(cell))
    size, layers = _sizes(cell, "learner")
    weights = layers * size * (size + 16) / 2
    return _SECONDS_PER_WEIGHT_AND_TOKEN * weights * family(cell, "learner").cost


def _precision(cell: Settings) -> int:
    """Return the bytes of a value in the test, as a multiple of a float32's."""
    return 2 if cell.get("train.finish_steps") or is_listing(cell) else 1


def tested_sequences(cell: Settings) -> int:
    """Return the sequences at one length. A data set counts as a test by length of its size."""
    return int(cell.get("eval.sequences") or 1 + cell["data.file_examples"] // _BY_LENGTH)


def seconds_to_test(cell: Settings, profile: Profile | None = None) -> float:
    if profile:
        return profile.test_seconds
    tokens = tested_sequences(cell) * _positions(cell, "eval.length")
    passes = _BY_LENGTH if task(cell).token_lengths else 2
    return float(passes * tokens * _seconds_per_token(cell) * _precision(cell))


def step_range(cell: Settings) -> tuple[int, int]:
    """Return the fewest and the most steps of a learner. They differ if it trains until it fits."""
    if not trains_until_fit(cell):
        return cell.get("train.steps", 0), cell.get("train.steps", 0)
    most, multiple = cell["train.max_steps"], cell["train.overtrain"]
    return round(multiple * min(_FEWEST_STEPS_TO_FIT, most)), round(multiple * most)


def _step_seconds(cell: Settings, profile: Profile | None = None) -> float:
    tokens = _step_tokens(cell) * (_UNPADDED if task(cell).token_lengths else 1)
    step = _SECONDS_PER_STEP + tokens * _seconds_per_token(cell)
    if cell.get("learner.backbone") == "residual":
        step += _SECONDS_PER_BLOCK * cell["learner.blocks"]
    step = profile.step_seconds if profile else step * _COMPILED
    return float(step * (1 + _FIT_CHECKS / cell.get("train.fit_tolerance", math.inf)))


def _finish_cost(cell: Settings, counted: int | None) -> tuple[float, float]:
    """Return the seconds of a step of the finish and its gigabytes, or zeros if there is none."""
    count = (counted or parameters(cell)) if cell.get("train.finish_steps") else 0
    if not 0 < count <= MAX_FINISHED:
        return 0.0, 0.0
    (size, layers), T = _sizes(cell, "learner"), cell["data.train_length"]
    row = _PASSES_PER_ROW * T * _seconds_per_token(cell)
    row += _SECONDS_PER_LOOPED_ROW if "learner.digest" in cell else 0
    step = _SECONDS_PER_FINISH_STEP + _SECONDS_PER_CUBE * count**3 + 2 * count * row
    matrices = 4 * count**2  # J, which has two rows for each weight; JᵀJ; and its factor
    rows = 2 * count * 4 * T * size
    graph = FINISH_CHUNK * (3 * count + 4 * layers * T * (size + T * cell.get("learner.heads", 0)))
    return step, 8 * (matrices + rows + graph) / 1e9


def share_done(cell: Settings, step: int, attempt: int = 0) -> float:
    """Return the share of a trial's `Cost.seconds` that has passed at a step of a descent.

    Where it trains until it fits, the steps count on through its attempts.
    """
    _, most = step_range(cell)
    descended = most if attempt and not trains_until_fit(cell) else min(step, most)
    return descended * _step_seconds(cell) / cost(cell).seconds


def unused_share(cell: Settings, steps: int) -> float:
    """Return the share of a trial's `Cost.seconds` that it spared, by fitting in so many steps."""
    if not trains_until_fit(cell):
        return 0.0
    return share_done(cell, step_range(cell)[1]) - share_done(cell, steps)


def gigabytes(cell: Settings) -> float:
    """Return one learner's peak, beyond what the libraries and its stack take once."""
    (size, layers), (teacher_size, _) = _sizes(cell, "learner"), _sizes(cell, "teacher")
    if task(cell).token_lengths:  # Only the first and the last layer are as wide as the vocabulary.
        size = teacher_size = _hidden_size(cell, "learner")
    T, length = _positions(cell, "data.train_length"), _positions(cell, "eval.length")
    wider = max(size, teacher_size)
    scores = _step_tokens(cell) * T * cell["learner.heads"] if "learner.attention" in cell else 0
    training = 4 * layers * (_step_tokens(cell) * _values_per_token(cell, size) + scores)
    training += 16 * layers * wider**2
    training += 8 * position_rows(cell) * size
    training += 4 * EVAL_CHUNK * cell.get("learner.max_positions", 0)
    drawn = 0 if task(cell).data_set else cell["data.train_size"] or 0
    training += 6 * drawn * T * wider * _precision(cell)
    kept = 0 if task(cell).token_lengths else tested_sequences(cell)  # sequences with kept states
    states = kept * (min(length, SCORED_POSITIONS) + T) * wider
    testing = (12 * EVAL_CHUNK * length * wider + 4 * states) * _precision(cell)
    vocabulary = _vocabulary_values(cell, T, length) if task(cell).token_lengths else 0
    return float(4 * (max(training, testing) + vocabulary) / 1e9)


def _vocabulary_values(cell: Settings, T: int, length: int) -> int:
    """Return the values that grow with a token task's vocabulary: logits, and weights."""
    # A step holds the logits, their logarithms and the gradients of both. Validation takes two
    # chunks at a time. The allocator may keep what training has freed, so the parts add up.
    tokens = 4 * _step_tokens(cell) + 3 * EVAL_CHUNK * max(length, 2 * T)
    if cell.get("learner.backbone") == "bare":  # Its inputs are one-hot.
        tokens += _ONE_HOT_SEQUENCES * T + 2 * EVAL_CHUNK * length
    return token_size(cell) * tokens + _COPIES_OF_WEIGHTS * parameters(cell)


class Cost(NamedTuple):
    seconds: float  # if it takes the most steps that it may
    gigabytes: float  # for each learner of a stack
    stack_gigabytes: float  # once for the stack: to list a class, or to finish each in turn
    spared_seconds: float = 0.0  # that it would not need, if it fitted at once

    def peak(self, learners: int = 1) -> float:
        """Return the gigabytes of a stack of that many learners."""
        return learners * self.gigabytes + self.stack_gigabytes


def cost(
    cell: Settings, counted: int | None = None, profile: Profile | None = None, trains: bool = True
) -> Cost:
    """Return a trial's memory, and its time on one core in a stack of a few.

    `counted` is the learner's true number of parameters, where that is known.
    """
    (fewest, most), each = step_range(cell), _step_seconds(cell, profile) if trains else 0.0
    if is_listing(cell):
        training, once = _SECONDS_PER_LISTING, _LISTING_GIGABYTES
    else:
        step, once = _finish_cost(cell, counted)
        finish = step * min(cell["train.finish_steps"], _USUAL_FINISH_STEPS)
        attempts = _USUAL_ATTEMPTS if finish and cell["train.restarts"] else 1
        training = attempts * (most * each + finish)
        training += step * _STEPS_PER_REFIT * cell.get("train.refits", 0)
    # A profile leaves out a finite training set and the kept hidden states, which the formula has.
    memory = max(gigabytes(cell), profile.gigabytes if profile else 0)
    tests = max(1, cell.get("eval.snapshots", 0)) if trains else 1
    seconds = (training if trains else 0) + tests * seconds_to_test(cell, profile)
    return Cost(seconds, memory, once, (most - fewest) * each)


def search_cost(cell: Settings, counted: int | None = None) -> Cost:
    """Return the cost of the search for the worst exact fit, should the learner get one."""
    step, once = _finish_cost(cell, counted) if cell["eval.worst_fit"] else (0.0, 0.0)
    return Cost(_SEARCH_STEPS * step, gigabytes(cell), _SEARCH_MEMORY * once)
