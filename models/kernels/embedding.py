"""Looking up the rows of a table."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel, is_compiled, is_learning_on_gpu
from models.compiler.loops import nested, vectors
from models.compiler.values import Index, vector
from models.kernels.product import product

# A GPU repeats the gradient of `gather` only by sorting the index, and adding equal entries' rows
# one at a time. Up to this many entries, a product with one-hot rows takes its place.
MOST_ONE_HOT = 1024


def look_up(tables: Tensor, index: Tensor) -> Tensor:
    """Return rows of tables (count, entries, features), in the shape of an index of (..., 1).

    The index is cut into as many runs as there are tables, and each run reads its own.
    """
    count, entries, features = tables.shape
    runs = index.reshape(count, -1).long()
    if is_compiled(tables):
        found: Tensor = _LookUp.apply(tables, runs)
    elif is_learning_on_gpu(tables) and entries <= MOST_ONE_HOT:
        one_hot = tables.new_zeros(*runs.shape, entries).scatter_(2, runs.unsqueeze(2), 1)
        found = product(one_hot, tables)
    else:
        found = tables.gather(1, runs.unsqueeze(2).expand(-1, -1, features))
    return found.view(*index.shape[:-1], features)


class _LookUp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tables: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        ctx.shape = tables.shape
        _copy_by_index(found := tables.new_empty(*index.shape, tables.shape[2]), tables, index)
        return found

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_rows: Tensor) -> Any:
        _add_by_index(to_tables := to_rows.new_empty(ctx.shape), to_rows, *ctx.saved_tensors)
        return to_tables, None


def _inside(entry: Index, tables: Array) -> Index:
    return entry.at_least(0).at_most(tables.shape[1] - 1)


@Kernel
def _copy_by_index(rows: Array, tables: Array, index: Array) -> None:
    """Copy rows. A kernel cannot raise, so an index outside its table gives NaN."""
    for run, row in nested(index.shape):
        entry = _inside(index[run, row], tables)
        is_outside = abs(vector(index[run, row] - entry)) > 0
        for part in vectors(rows.shape[2]):
            rows[run, row, part] = is_outside.choose(torch.nan, tables[run, entry, part])


@Kernel
def _add_by_index(totals: Array, rows: Array, index: Array) -> None:
    for run, entry in nested(totals.shape[:2]):
        for part in vectors(rows.shape[2]):
            totals[run, entry, part] = 0.0
    for run, row in nested(index.shape):
        total = totals[run, _inside(index[run, row], totals)]
        for part in vectors(rows.shape[2]):
            total[part] += rows[run, row, part]
