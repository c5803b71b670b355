"""Uniform numbers from Doty-Humphrey's generator SFC64, with the bits that NumPy's gives."""

import numpy as np
import torch
from torch import Tensor

from models.compiler.arrays import Array
from models.compiler.kernel import Kernel
from models.compiler.loops import loop, vectors
from models.compiler.values import Index

MANTISSA = 24  # bits in a float32
BLOCK, UNROLLED = 256, 16  # words that are converted together, and that are made without a loop


def first_states(keys: list[int]) -> Tensor:
    """Return a generator's four words for each key."""
    words = np.stack([np.random.SFC64(key).state["state"]["state"] for key in keys])
    return torch.from_numpy(words.view(np.int64))


def next_uniforms(states: Tensor, count: int) -> Tensor:
    """Advance the generators, and return a row of values on [0, 1) from each.

    A value is the low bits of half a word. After an odd count, the last half is dropped.
    """
    u = states.new_empty(len(states), count, dtype=torch.float32)
    words = states.new_empty(BLOCK)
    _fill(u, states, words, words.view(torch.float32))
    return u


def _advance(state: Array, words: Array, first: Index, count: int) -> None:
    a, b, c, counter = (state[i] for i in range(4))
    for i in range(count):
        words[first + i] = word = a + b + counter
        a, b, c, counter = b ^ (b >> 11), c + (c << 3), ((c << 24) | (c >> 40)) + word, counter + 1
    state[0], state[1], state[2], state[3] = a, b, c, counter


@Kernel
def _fill(u: Array, states: Array, words: Array, halves: Array) -> None:
    generators, count = u.shape
    for row in loop(generators):
        for start in loop(count, step=2 * BLOCK):
            size = (count - start).at_most(2 * BLOCK)
            needed = (size + 1) // 2
            whole = needed // UNROLLED * UNROLLED
            for first in loop(whole, step=UNROLLED):
                _advance(states[row], words, first, UNROLLED)
            for first in loop(needed, whole):
                _advance(states[row], words, first, 1)
            for part in vectors(size):
                value = halves[part].low_bits(MANTISSA) * 2.0**-MANTISSA
                u[row, part._replace(start=start + part.start)] = value
