"""Flat values with levels of offsets: joining chunks, and turning even levels into axes."""

import numpy as np

from tensorfill._sources.arrow.walk import Nested, views_of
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


def rows_as_arrays(nested: Nested, starts: Array, stops: Array) -> list[Array] | None:
    """Return each run of the outermost lists as an array, or None if one is ragged inside."""
    values, levels = nested
    columns = [stops - starts]
    for offsets in levels:
        sizes, has_lists = np.diff(offsets), stops > starts
        firsts, lasts = starts[has_lists], stops[has_lists] - 1
        changes = np.concatenate([[0], (sizes[1:] != sizes[:-1]).cumsum()])
        if (changes[firsts] != changes[lasts]).any():
            return None
        # An empty row agrees with the others on every size that they share.
        columns.append(np.where(columns[0] > 0, 0, even_size(offsets) or 0))
        columns[-1][has_lists] = sizes[firsts]
        starts, stops = offsets[starts], offsets[stops]
    columns += [np.full(len(starts), size) for size in values.shape[1:]]
    return views_of(values, starts, stops, np.stack(columns, axis=1))
