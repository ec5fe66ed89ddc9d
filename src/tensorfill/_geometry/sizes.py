"""The size that a batch is padded to, given its longest item, `multiple_of` and `buckets`."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from tensorfill._errors import ShapeError, quote
from tensorfill._geometry.limits import MAX_BUCKETS
from tensorfill._geometry.shapes import as_integer
from tensorfill._types import Array

MAX_SIZE = 2**63 - 1

Sizes = TypeVar("Sizes", int, Array)


def read_buckets(given: Any) -> tuple[int, ...] | None:
    """Return a sequence or a tensor of rising, positive sizes as a tuple, and None as it is."""
    if given is None:
        return None
    # A range may be too long for `len`, and a tensor too large to list.
    part = given[: MAX_BUCKETS + 1] if isinstance(given, range) else given
    count = len(part) if isinstance(part, Sequence) else math.prod(getattr(part, "shape", ()))
    if count > MAX_BUCKETS:
        raise ShapeError(
            f"buckets has over {MAX_BUCKETS:,} sizes", "give fewer, or use multiple_of"
        )
    listed = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(listed, Sequence) or isinstance(listed, str | bytes) or not listed:
        raise ShapeError(
            f"buckets is {quote(given)}", "give a sequence of one or more rising sizes"
        )
    buckets = tuple(as_integer(size, "buckets") for size in listed)
    for earlier, later in pairwise(buckets):
        if later <= earlier:
            raise ShapeError(
                f"buckets has {quote(later)} after {quote(earlier)}", "sizes must rise"
            )
    for size in (buckets[0], buckets[-1]):
        if not 1 <= size <= MAX_SIZE:
            raise ShapeError(f"buckets has {quote(size)}", "a size is from 1 to 2**63 - 1")
    return buckets


def padded_size(longest: Sizes, multiple_of: int, buckets: tuple[int, ...] | None) -> Sizes:
    """Return the smallest bucket that holds `longest`, rounded up to `multiple_of`.

    Without buckets, `longest` itself is rounded up. Past the last bucket the last one is taken,
    so the caller must first refuse or cut a longer item.
    """
    if buckets is not None:
        if isinstance(longest, np.ndarray):
            longest = np.take(buckets, np.searchsorted(buckets, longest), mode="clip")
        else:
            longest = buckets[min(bisect_left(buckets, longest), len(buckets) - 1)]
    # Inductor cannot simplify the shorter form with a remainder, when the size is symbolic.
    rounded: Sizes = ((longest - 1) // multiple_of + 1) * multiple_of
    return rounded


def longest_within(limit: int, multiple_of: int, buckets: tuple[int, ...] | None) -> int:
    """Return the longest length that is padded to at most `limit`, or 0 if there is none."""
    room = limit - limit % multiple_of
    return room if buckets is None else max((size for size in buckets if size <= room), default=0)
