"""Counting the directions in which an exact fit's weights can move, to first order."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from study.settings.estimates import FINISH_CHUNK
from study.store.formats import Directions
from study.trial.least_squares.samples import random_signs
from study.trial.least_squares.sketch import Sketch
from study.trial.worst_fit.exact_fit import ExactFit

REACH = 32  # the positions beyond T at which outputs are compared
THRESHOLD = 1e-9  # A singular value below this share of the largest counts as zero.
MARGIN = 1000  # The gap is clear if no singular value lies within this factor of the threshold.
NUDGE = 1e-6  # the step of a central difference


def count_directions(fit: ExactFit, longest: int) -> Directions:
    """Compare the null space of the Jacobian up to T with that up to a longer length."""
    count, length = len(fit.weights), min(longest, fit.T + REACH)
    streams, longer = fit.state.streams("directions of longer sequences"), []
    for start in range(0, count, FINISH_CHUNK):
        batch = fit.unlabelled(f"longer sequences {start}", length, min(count, FINISH_CHUNK))
        longer.append((batch, random_signs(streams, fit.features, *batch.labels.shape[2:])))
    rows = fit.samples.rows("the null space", 2 * count, fit.features)
    # Rows of one length keep a sequence on which a spare state explodes from hiding the others.
    near, far = (functional.normalize(Sketch(fit.residuals, x).jacobian()) for x in (rows, longer))
    if not (near.isfinite().all() and far.isfinite().all()):
        return Directions(length=length, gap=math.nan)
    near = torch.linalg.qr(near, mode="r").R  # It has the same singular values, and is square.
    spectra = [x / x[0] for x in map(torch.linalg.svdvals, (near, torch.cat([near, far])))]
    values = torch.cat(spectra)
    kept = min(values[values > THRESHOLD].tolist(), default=1.0)
    dropped = max([torch.finfo(values.dtype).eps, *values[values <= THRESHOLD].tolist()])
    counted = Directions(length=length, gap=kept / dropped)
    if dropped * MARGIN <= THRESHOLD <= kept / MARGIN:
        unchanged, counted.symmetries = (int((x <= THRESHOLD).sum()) for x in spectra)
        counted.free = unchanged - counted.symmetries
        if counted.free:
            null_space = torch.linalg.svd(near).Vh[-unchanged:]
            counted.first_moved = _first_moved(fit, null_space, length)
    return counted


@torch.no_grad()
def _first_moved(fit: ExactFit, null_space: Tensor, length: int) -> int | None:
    """Return the first position whose output a random direction of the null space moves."""
    direction = fit.state.streams("a free direction").normal(len(null_space))[0] @ null_space
    batch, ends = fit.unlabelled("longer sequences", length, 64), []
    for sign in (1, -1):
        fit.weights.copy_(fit.trained + sign * NUDGE * direction)
        ends.append(fit.state.learner(batch.tokens).y)
    slopes = ((ends[0] - ends[1]) / (2 * NUDGE)).square().mean((0, 1, 3)) / fit.variance
    return next((t for t, x in enumerate(slopes.tolist(), 1) if x > NUDGE**2), None)
