"""Many ranges as one int64 array, with no Python int for each element."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from tensorfill._types import Array

# No memory holds this many elements, and the sum of the ranges' sizes cannot overflow below it.
_MAX_COUNT = 2**48


def join_ranges(rows: Sequence[Any]) -> tuple[Array, Array] | None:
    """Return the rows' values end to end, and the offsets of the rows from 0.

    None means that a row is not a range, or that int64 might not hold the rows.
    """
    if set(map(type, rows)) != {range}:
        return None
    try:
        starts, steps, sizes = (
            np.fromiter(map(read, rows), np.int64, len(rows))
            for read in (attrgetter("start"), attrgetter("step"), len)
        )
    except OverflowError:
        return None
    reach = np.abs(starts + steps.astype(float) * sizes).max()
    if reach >= 2**62 or sizes.sum(dtype=float) >= _MAX_COUNT:
        return None
    offsets = np.concatenate([[0], sizes.cumsum()])
    # Each value is the one before it plus a step, except that a row's first jumps to its start.
    values = np.repeat(steps, sizes)
    is_filled = sizes > 0
    lasts = (starts + steps * (sizes - 1))[is_filled]
    jumps = starts[is_filled]
    jumps[1:] -= lasts[:-1]
    values[offsets[:-1][is_filled]] = jumps
    return values.cumsum(out=values), offsets
