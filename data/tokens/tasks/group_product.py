"""The word problem of a finite group: tracking a state that every token changes."""

from itertools import combinations, permutations

import torch
from torch import Tensor

from data.tokens.draws import Draws, running_products
from data.tokens.task import TokenTask
from data.tokens.vocabulary import numbers


class GroupProduct(TokenTask):
    """The product so far at each of n uniform elements of a group. In Z5: 2[2] 4[1] 3[4].

    A permutation is named by where it sends 1, 2, 3 and so on, and earlier ones act first. So in
    S3: 213[213] 132[312].
    """

    table: Tensor

    def __init__(self, *, group: str) -> None:
        kind, size = group[0], int(group[1:])
        names, table = _cyclic(size) if kind == "Z" else _permutations(size, even=kind == "A")
        super().__init__(names)
        self.register_buffer("table", table, persistent=False)

    def labelled(self, draws: Draws) -> tuple[Tensor, Tensor]:
        elements = draws.below(len(self.table), draws.longest)
        product = running_products(elements, lambda earlier, later: self.table[earlier, later])
        return draws.cut(elements), draws.cut(product)


def _cyclic(size: int) -> tuple[list[str], Tensor]:
    each = torch.arange(size)
    return numbers(size), (each[:, None] + each) % size


def _permutations(size: int, even: bool) -> tuple[list[str], Tensor]:
    members = [
        p
        for p in permutations(range(size))
        if not even or sum(a > b for a, b in combinations(p, 2)) % 2 == 0
    ]
    images, weights = torch.tensor(members), size ** torch.arange(size).flip(0)
    products = images[:, images].transpose(0, 1)  # [p, q, i] is q(p(i)).
    table = torch.searchsorted(images @ weights, (products * weights).sum(2).contiguous())
    return ["".join(str(i + 1) for i in p) for p in members], table
