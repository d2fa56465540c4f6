"""The fuzzer's targets, on seeded mutations of real ones.

A target fails by raising, or by one of its own assertions.
"""

import random

import pytest

from tests.fuzzing.targets import SEEDS, TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_real_input(name):
    chance, seeds = random.Random(name), [seed for seed in SEEDS[TARGETS[name]]() if seed]
    assert seeds
    for _ in range(40):
        data = bytearray(chance.choice(seeds))
        for _ in range(chance.randint(1, 8)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 0xFF, chance.randrange(256)])
        TARGETS[name](bytes(data))
