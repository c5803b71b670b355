import numpy as np

from data.random_bits import first_states, next_uniforms


def test_the_values_are_the_low_bits_of_numpys_generator():
    keys = [0, 2**62 + 5]
    states, generators = first_states(keys), list(map(np.random.SFC64, keys))
    for count in (1, 0, 31, 32, 513, 1500, 2):
        halves = [x.random_raw((count + 1) // 2).view(np.uint32)[:count] for x in generators]
        assert np.array_equal(next_uniforms(states, count), np.stack(halves) % 2**24 / 2**24)
