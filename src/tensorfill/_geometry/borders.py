"""The pad modes that copy from the array itself, as one rule: which element goes where."""

from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from tensorfill._geometry.indices import remainder
from tensorfill._geometry.placement import Indices
from tensorfill._types import Array

EdgeMode: TypeAlias = Literal["edge", "reflect", "symmetric", "wrap"]
# A (target, source) pair of slices along one axis.
Copy: TypeAlias = tuple[slice, slice]


def _period(size: Any, mode: EdgeMode) -> Any:
    """Return after how many elements the padding repeats."""
    if mode == "edge" or size == 1:
        return 1
    return size if mode == "wrap" else 2 * size - 2 * (mode == "reflect")


def source_indices(positions: Indices, size: Any, mode: EdgeMode, xp: Any = np) -> Indices:
    """The element of an axis that belongs at each position. Positions may lie outside the axis."""
    if mode == "edge":
        return xp.clip(positions, 0, size - 1)
    period = _period(size, mode)
    phases = remainder(positions, period, xp)
    if mode == "wrap":
        return phases
    return xp.where(phases < size, phases, period - int(mode == "symmetric") - phases)


def border_sources(size: int, before: int, after: int, mode: EdgeMode) -> Array:
    """The element that each place in the padding copies: those before, and then those after."""
    positions = np.arange(-before, after, dtype=np.int64)
    if not len(positions):
        return positions
    positions[before:] += size
    sources: Array = source_indices(positions, size, mode)
    return sources


@lru_cache(maxsize=256)
def border_copies(size: int, before: int, after: int, mode: EdgeMode) -> tuple[Copy, ...]:
    """Copies that complete a padded axis whose middle is written.

    They run in order, and each reads only what is already written. A source of one element is
    broadcast. There are few of them, however wide the padding.
    """
    period, end, total = _period(size, mode), before + size, before + size + after
    if period == 1:
        edges = (
            (slice(0, before), slice(before, before + 1)),
            (slice(end, total), slice(end - 1, end)),
        )
        return tuple(pair for pair in edges if pair[0].start < pair[0].stop)
    low, high = max(before - period, 0), min(end + period, total)
    copies = _first_period(((low, before), (end, high)), before, size, mode)
    # What is written now spans whole periods, and doubles with each copy.
    while low > 0 or high < total:
        span = (high - low) // period * period
        if count := min(low, span):
            copies.append((slice(low - count, low), slice(low - count + span, low + span)))
            low -= count
        if count := min(total - high, span):
            copies.append((slice(high, high + count), slice(high - span, high - span + count)))
            high += count
    return tuple(copies)


def _first_period(
    sides: tuple[tuple[int, int], ...], before: int, size: int, mode: EdgeMode
) -> list[Copy]:
    """Copies from the middle to intervals beside it, cut where their source changes direction."""
    fold = size - (mode == "reflect")
    runs: list[tuple[int, int]] = []
    for start, stop in sides:
        runs += pairwise(sorted({start, stop, *range(start + (before - start) % fold, stop, fold)}))
    ends = np.array([(first - before, end - 1 - before) for first, end in runs], np.int64)
    sources = (source_indices(ends, size, mode) + before).tolist()
    return [
        (
            slice(*run),
            slice(head, tail + 1) if head <= tail else slice(head, tail - 1 if tail else None, -1),
        )
        for run, (head, tail) in zip(runs, sources, strict=True)
    ]
