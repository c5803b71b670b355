"""Matrix products.

The compiled ones sum each entry in an order that depends only on the sizes and the layout of one
pair of matrices, and never on how many pairs there are.
"""

from functools import cache
from typing import Any, Literal

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from models.compiler.arrays import Array, Scratch
from models.compiler.kernel import Kernel, is_compiled, is_learning_on_gpu, lane_count, workspace
from models.compiler.loops import (
    Lanes,
    loop,
    masked_vectors,
    nested,
    only_if,
    sums,
    transposed,
    vectors,
)
from models.compiler.values import Index, Variable, code
from models.kernels.sums import sum_like

# By the lanes of a vector: the rows and the vectors of the tiles whose sums fit in the registers.
TILES = {16: ((6, 4), (5, 4), (8, 3), (10, 2), (8, 2), (8, 1)), 8: ((6, 2), (4, 3), (8, 1))}
LONG_SUM = 4  # A long sum has this many terms for each row or column of the result.
SMALL_SIDE = 32  # Up to this many rows and terms, b can be read where it lies.
MOST_PIECES, SHORTEST_PIECE = 32, 128  # of a's rows, in `product_in_pieces`

# The work that a product of causal attention may skip. A diagonal ends in its matrix's last entry.
Triangle = Literal[
    "lower result",  # The result may stay unwritten above its diagonal.
    "lower a",  # a is zero above its diagonal.
    "upper a",  # a is zero below its diagonal.
    None,
]


def product(a: Tensor, b: Tensor, plus: Tensor | None = None) -> Tensor:
    """Return `plus` + a @ b, for batches of matrices. With `plus`, there is one batch dimension."""
    if _is_compiled(a, b, plus):
        c: Tensor = _Product.apply(a, b, plus)
        return c
    if is_learning_on_gpu(b) and a.ndim == b.ndim == 3 and (pieces := count_pieces(a)) > 1:
        return product_in_pieces(a, b, plus, pieces)
    return a @ b if plus is None else torch.baddbmm(plus, a, b)


def count_pieces(a: Tensor) -> int:
    """Choose equal pieces, so few that the copies of b are no larger than the product."""
    rows, terms = a.shape[-2:]
    most = min(MOST_PIECES, rows // max(terms, SHORTEST_PIECE))
    return next((pieces for pieces in range(most, 1, -1) if rows % pieces == 0), 1)


def product_in_pieces(a: Tensor, b: Tensor, plus: Tensor | None, pieces: int) -> Tensor:
    """Return the product, with each piece of a's rows as a matrix of its own.

    The gradient of b is a sum over all of a's rows. cuBLAS does not split that sum in a batch of
    matrices, and so leaves most of a GPU idle.
    """
    c = (torch.unflatten(a, 1, (pieces, -1)) @ b.unsqueeze(1)).flatten(1, 2)
    return c if plus is None else c + plus


def product_into(
    out: Tensor, a: Tensor, b: Tensor, plus: Tensor | None = None, triangle: Triangle = None
) -> Tensor:
    """Write `plus` + a @ b into `out`, without a gradient. `out` must overlap no other."""
    if not _is_compiled(out, a, b, plus):
        return out.copy_(product(a, b, plus))
    *batch, rows, columns = out.shape
    terms = a.shape[-1]
    if a.shape != (*batch, rows, terms) or b.shape != (*batch, terms, columns):
        raise ValueError(f"{a.shape} times {b.shape} does not give {out.shape}")
    c, plus = out, None if plus is None else plus.expand(out.shape)
    if c.stride(-1) != 1 and c.stride(-2) == 1:
        a, b, c, plus = b.mT, a.mT, c.mT, None if plus is None else plus.mT
        rows, columns = columns, rows
        triangle = None  # The kernel has no triangles of b, so it does all the work.
    lanes = lane_count()
    is_long = terms >= LONG_SUM * max(rows, columns, lanes)
    if is_long and plus is None and a.stride(-1) == b.stride(-2) == 1:
        _by_dots(c, a, b.mT, workspace(1))
        return out
    height, width = _tile(rows, columns, lanes)
    turned = b.stride(-1) != 1 and b.stride(-2) == 1
    # A copy of b pays only where many tiles read it, or where masked loads are slow.
    in_place = lanes == 16 and b.stride(-1) == 1 and max(rows, terms) <= SMALL_SIDE
    panel = None if in_place else workspace(width, terms + -terms % lanes)
    # Kernels are compiled apart for each kind of last stride. Unsqueezed, every a is of one kind.
    operands = c, a.unsqueeze(-1), b.mT if turned else b, plus, panel
    _by_tiles(*operands, height=height, width=width, turned=turned, triangle=triangle)
    return out


def _is_compiled(*tensors: Tensor | None) -> bool:
    return is_compiled(*tensors) and torch.get_num_threads() == 1  # torch's can use several cores.


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, plus: Tensor | None) -> Tensor:
        if a.shape[:-2] != b.shape[:-2]:
            batch = torch.broadcast_tensors(a[..., :1, :1], b[..., :1, :1])[0].shape[:-2]
            a, b = (x.expand(*batch, -1, -1) for x in (a, b))
        ctx.save_for_backward(a, b)
        ctx.added = None if plus is None else plus.shape
        return product_into(a.new_empty(*a.shape[:-1], b.shape[-1]), a, b, plus)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_c: Tensor) -> Any:
        (a, b), needs = ctx.saved_tensors, ctx.needs_input_grad
        to_a = product_into(_laid_out_like(a), to_c, b.mT) if needs[0] else None
        to_b = product_into(_laid_out_like(b), a.mT, to_c) if needs[1] else None
        return to_a, to_b, sum_like(to_c, ctx.added) if needs[2] else None


def _laid_out_like(x: Tensor) -> Tensor:
    by_columns = x.stride(-2) == 1 and min(x.shape[-2:]) > 1
    return x.new_empty(x.mT.shape).mT if by_columns else x.new_empty(x.shape)


@cache
def _tile(rows: int, columns: int, lanes: int) -> tuple[int, int]:
    """Return the tile that covers the result with the least work. It does not affect rounding."""

    def work(tile: tuple[int, int]) -> float:
        height, width = tile
        tiles = -(-rows // height) * -(-columns // (width * lanes))
        return tiles * (height * width + (height + width) / 4)  # products, and loads

    return min(TILES[lanes], key=work)


@Kernel
def _by_tiles(
    c: Array,
    a: Array,
    b: Array,
    plus: Array | None,
    panel: Scratch | None,
    *,
    height: int,
    width: int,
    turned: bool,
    triangle: Triangle,
) -> None:
    """Copy `width` vectors of each row of b into any panel, and run down c with a tile of sums."""
    (*batch, rows, columns), terms, lanes = c.shape, a.shape[-2], code().lanes
    for pair in nested(batch):
        for first in loop(columns, step=width * lanes):
            if panel and turned:
                for column in loop(width):
                    _copy_turned(b[pair], first + column * lanes, panel[column])
            parts = [Lanes.up_to(columns, first + j * lanes) for j in range(width)]
            if panel and not turned:
                for k in loop(terms):
                    for j, part in enumerate(parts):
                        panel[j, k] = b[*pair, k, part]
            first_row = (first + rows - columns).at_least(0) if triangle == "lower result" else 0
            for top in loop(rows, first_row, height):
                # Past the end, a tile repeats the last row.
                own = [(top + i).at_most(rows - 1) for i in range(height)]
                tile = [[Variable(plus[*pair, i, j] if plus else 0) for j in parts] for i in own]
                start = (top + terms - rows).at_least(0) if triangle == "upper a" else 0
                end = own[-1] + 1 + terms - rows if triangle == "lower a" else terms
                for k in loop(end, start):
                    right = [panel[j, k] if panel else b[*pair, k, x] for j, x in enumerate(parts)]
                    for i, totals in zip(own, tile, strict=True):
                        left = a[*pair, i, k, 0]
                        for total, x in zip(totals, right, strict=True):
                            total += left * x
                for i, totals in zip(own, tile, strict=True):
                    for part, total in zip(parts, totals, strict=True):
                        c[*pair, i, part] = total


def _copy_turned(source: Array, first: Index, column: Scratch) -> None:
    """Copy a vector's worth of rows, transposed. Past the end, the last row is repeated."""
    (count, terms), lanes = source.shape, code().lanes
    for part in masked_vectors(terms):
        square = [source[(first + i).at_most(count - 1), part] for i in range(lanes)]
        for k, x in enumerate(transposed(square)):
            column[part.start + k] = x


@Kernel
def _by_dots(c: Array, a: Array, b: Array, results: Scratch) -> None:
    """Multiply rows of a with rows of b, as many pairs at a time as a vector has lanes."""
    (*batch, rows, columns), height, width = c.shape, code().lanes // 4, 4
    for pair in nested(batch):
        for top in loop(rows, step=height):
            for first in loop(columns, step=width):
                left = [a[*pair, (top + i).at_most(rows - 1)] for i in range(height)]
                right = [b[*pair, (first + j).at_most(columns - 1)] for j in range(width)]
                totals = [Variable() for _ in range(height * width)]
                for part in vectors(a.shape[-1]):
                    xs, ys = ([row[part] for row in side] for side in (left, right))
                    for i, total in enumerate(totals):
                        total += xs[i // width] * ys[i % width]
                results[0] = sums(totals)
                for row in loop((rows - top).at_most(height)):
                    for j in range(width):
                        with only_if(first + j < columns):
                            c[*pair, top + row, first + j] = results.array[0, row * width + j]
