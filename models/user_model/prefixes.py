"""Scoring a model as decoding would, if its outputs depend on the width of its input.

With teacher forcing, that width tells where the answer ends. Dynamic rotary scaling reads it, and
so do positions that are stretched over the input or counted from its end.
"""

from collections.abc import Callable

from torch import Tensor

Map = Callable[[Tensor], Tensor]  # from tokens to outputs, both (1, features, time, batch)

ROUNDING = 1e-4  # of the outputs' usual size. To take rounding for more only costs time.
SEQUENCES = 4  # that are tried at each cut


def _scored_places(scored: Tensor) -> list[tuple[int, Tensor]]:
    """Return each scored position but the input's last, with the sequences that score it."""
    mask = scored[0, 0, :-1]
    return [(t, mask[t].nonzero()[:, 0]) for t in mask.any(1).nonzero()[:, 0].tolist()]


def _from_prefix(apply: Map, x: Tensor, t: int, sequences: Tensor) -> Tensor:
    return apply(x[:, :, : t + 1, sequences])[:, :, t]


def reads_width(apply: Map, x: Tensor, y: Tensor, scored: Tensor) -> bool:
    """Return whether `y`, the outputs for `x`, change when `x` ends at an early scored position."""
    for t, sequences in _scored_places(scored)[:2]:
        some = sequences[:SEQUENCES]
        whole, cut = y[:, :, t, some], _from_prefix(apply, x, t, some)
        least = ROUNDING * float(whole.abs().nan_to_num(0, 0, 0).median())
        if not cut.allclose(whole, ROUNDING, least, equal_nan=True):
            return True
    return False


def outputs_by_prefix(apply: Map, x: Tensor, y: Tensor, scored: Tensor) -> Tensor:
    """Return `y`, with each scored output computed from the tokens up to it alone."""
    y = y.clone()
    for t, sequences in _scored_places(scored):
        y[:, :, t, sequences] = _from_prefix(apply, x, t, sequences)
    return y
