"""Random numbers that are the same on every platform and in every release.

NumPy does not promise that of its Generator, so this is SplitMix64 (Steele, Lea and Flood, 2014)
written out. Saved training runs depend on every bit of it.
"""

from typing import NamedTuple

import numpy as np

from tensorfill._types import Array

_STEP = 0x9E3779B97F4A7C15


class RandomStream(NamedTuple):
    """The outputs of SplitMix64 from a state, which counts modulo 2**64."""

    state: int

    def numbers(self, count: int) -> Array:
        """Return the first `count` outputs as uint64. No two are equal."""
        numbers = np.arange(1, count + 1, dtype=np.uint64)
        numbers *= np.uint64(_STEP)
        numbers += np.uint64(self.state % 2**64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            numbers ^= numbers >> np.uint64(shift)
            numbers *= np.uint64(factor)
        numbers ^= numbers >> np.uint64(31)
        return numbers

    def branch(self, number: int) -> "RandomStream":
        """Return the stream whose state is this one's output `number`, counted from 0."""
        return RandomStream(RandomStream(self.state + number * _STEP).below(2**64))

    def below(self, limit: int) -> int:
        """Return the first output modulo `limit`."""
        return int(self.numbers(1)[0]) % limit

    def permutation(self, count: int) -> Array:
        """Return the order that sorts the first `count` outputs."""
        # There are no ties, so every sorting algorithm gives the stable order.
        return np.argsort(self.numbers(count))
