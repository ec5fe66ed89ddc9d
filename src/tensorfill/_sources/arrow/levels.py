"""Flat values with levels of offsets: joining chunks, and turning even levels into axes."""

from itertools import pairwise

import numpy as np

from tensorfill._sources.arrow.walk import Nested
from tensorfill._types import Array


def join(chunks: list[Nested]) -> Nested:
    if len(chunks) == 1:
        return chunks[0]
    levels = [
        np.concatenate([[0], *map(np.diff, level)]).cumsum(dtype=np.int64)
        for level in zip(*(levels for _, levels in chunks), strict=True)
    ]
    return np.concatenate([values for values, _ in chunks]), levels


def even_size(offsets: Array) -> int | None:
    """Return the size that all the lists have, which is 0 if there are none, or else None."""
    sizes = np.diff(offsets)
    size = int(sizes.max(initial=0))
    return size if (sizes == size).all() else None


def as_axes(values: Array, levels: list[Array]) -> Array | None:
    """Return the values with an axis for each level, or None if a level's lists differ in size."""
    for offsets in reversed(levels):
        if (size := even_size(offsets)) is None:
            return None
        values = values.reshape(len(offsets) - 1, size, *values.shape[1:])
    return values


def rows_as_arrays(nested: Nested) -> list[Array] | None:
    """Return each outermost list as an array of its own shape, or None if one is ragged inside."""
    values, (outer, *inner) = nested
    # An empty row agrees with the others on every size that they share.
    empty = np.empty(
        (0, *(even_size(each) or 0 for each in inner), *values.shape[1:]), values.dtype
    )
    rows = []
    for start, stop in pairwise(outer.tolist()):
        first, last, levels = start, stop, []
        for offsets in inner:
            levels.append(offsets[first : last + 1])
            first, last = offsets[first], offsets[last]
        if (row := as_axes(values[first:last], levels) if stop > start else empty) is None:
            return None
        rows.append(row)
    return rows
