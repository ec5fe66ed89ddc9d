"""The trie of a batch's items, as a placement. The loops are in native/prefixes.h.

In depth-first order an item stores only the tokens that it does not share with the item before it.
That is one window of the item, so a merged batch is a packed batch whose `skips` are the shared
tokens.
"""

from typing import NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._geometry.placement import AxisPlacement, Packing, Placement, starts_of
from tensorfill._geometry.sizes import MAX_SIZE, padded_size
from tensorfill._types import Array

_INT64 = np.dtype(np.int64)


class Trie(NamedTuple):
    """A place is an index into the flattened rows. Padding is a root with no descendants."""

    places: Array  # Of all the tokens of all the items, which `offsets` divides.
    offsets: Array
    # The other three are of shape [rows, size].
    depths: Array
    parents: Array  # The place of the token before, or -1 for a root.
    ends: Array  # The column just past the token's last descendant.


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, _INT64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def plan_merging(
    tokens: Array, offsets: Array, length: int | None, multiple_of: int
) -> tuple[Placement, Array]:
    """Place the items into which `offsets` divides `tokens`. None of them is longer than `length`.

    The second result is the depth-first order. Unlike the placement's, it has the items that share
    all their tokens.
    """
    lengths = offsets[1:] - offsets[:-1]
    order = np.empty(np.count_nonzero(lengths), _INT64)
    shared, rows, starts = np.zeros((3, len(lengths)), _INT64)
    # Unsigned tokens may wrap, but those that differ still do.
    tokens = np.ascontiguousarray(tokens.astype(_INT64, copy=False))
    capacity = MAX_SIZE if length is None else length
    row_count = _native.plan_prefixes(tokens, offsets, capacity, order, shared, rows)
    stored = lengths - shared
    storing = order[stored[order] > 0]
    origins = starts_of(stored[storing])
    if row_count > 1:
        origins -= origins[rows[storing].searchsorted(np.arange(row_count))][rows[storing]]
    starts[storing] = origins
    if length is None:
        row_count, length = 1, int(stored.sum())
    packing = Packing(rows, np.arange(len(lengths)), storing)
    shape = row_count, padded_size(length, multiple_of, None)
    return Placement(shape, (AxisPlacement(0, stored, starts, shared),), packing), order


def whole_lengths(placement: Placement) -> Array:
    """Return each item's length, with the tokens that it shares."""
    ((_, stored, _, shared),) = placement.axes
    lengths: Array = stored + shared
    return lengths


def trace(placement: Placement, order: Array) -> Trie:
    """Return the trie that `plan_merging` has planned."""
    (rows, size), ((_, _, starts, shared),), packing = placement
    assert packing is not None
    offsets, origins = offsets_of(whole_lengths(placement)), packing.rows * size + starts
    places, nodes = _native.empty((offsets[-1].item(),), _INT64), np.empty(3 * rows * size, _INT64)
    _native.trace_prefixes(offsets, order, shared, origins, places, nodes)
    depths, parents, ends = nodes.reshape(3, rows, size)
    ends -= np.arange(rows)[:, None] * size
    return Trie(places, offsets, depths, parents, ends)
