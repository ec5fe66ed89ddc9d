"""Index arithmetic on a placement, written once for NumPy and for every framework's operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorfill._geometry.placement import Indices, Placement
from tensorfill._types import Size


class IndexSpace:
    """Makes integer vectors with NumPy. A subclass makes them on a framework's device."""

    xp: Any = np  # A namespace with the functions of the array API standard.

    def arange(self, size: Size) -> Indices:
        return np.arange(size, dtype=np.int64)

    def adopt(self, columns: Sequence[Indices]) -> list[Indices]:
        """The vectors, all of one length, in this space. A number stays as it is."""
        return list(columns)


HOST_SPACE = IndexSpace()


def remainder(indices: Indices, size: Size, xp: Any) -> Indices:
    """`indices % size`. The ONNX exporter can divide by a tensor, but not by a symbolic size."""
    return indices % (size if type(size) is int else xp.zeros_like(indices) + size)


def spread(placement: Placement, columns: Sequence[Indices], space: IndexSpace) -> list[Indices]:
    """Give each position along the batch's first two axes its item's entry of each column.

    The results broadcast to [rows, size]. Padding counts as part of some item of the batch.
    """
    xp, packing = space.xp, placement.packing
    if packing is None:
        adopted = space.adopt(columns)
        return [each if isinstance(each, int) else each[:, None] for each in adopted]
    order, (rows, size) = packing.order, placement.shape[:2]
    if order.shape[0] == 0:  # No item has an element, so every bound is 0.
        zeros = xp.reshape(space.arange(rows * size), (rows, size)) * 0
        return [each if isinstance(each, int) else zeros for each in columns]
    starts = next((each.starts for each in placement.axes if each.axis == 0), 0)
    origins = (packing.rows * size + starts)[order]
    origins, *ordered = space.adopt(
        [origins, *(each if isinstance(each, int) else each[order] for each in columns)]
    )
    # A position belongs to the last item that starts before it, which may be in an earlier row.
    if space is HOST_SPACE:
        counts = np.empty_like(origins)
        counts[:-1], counts[-1] = origins[1:], rows * size
        counts[1:] -= origins[1:]
        return [
            each if isinstance(each, int) else each.repeat(counts).reshape(rows, size)
            for each in ordered
        ]
    owners = xp.searchsorted(origins, space.arange(rows * size), side="right") - 1
    return [
        each if isinstance(each, int) else xp.reshape(each[owners], (rows, size))
        for each in ordered
    ]


class Located(NamedTuple):
    """Arrays that broadcast to the leading axes of a batch."""

    is_real: Any
    positions: list[Indices]  # For each of those axes of an item, 0, 1, 2... along it.
    starts: list[Indices]  # Likewise, where the item that is there starts.
    columns: list[Indices]

    def offsets(self, axis: int) -> Indices:
        """How far into its item's window each position is, along one axis."""
        start = self.starts[axis]
        return self.positions[axis] if isinstance(start, int) else self.positions[axis] - start


def locate(
    placement: Placement, space: IndexSpace, columns: Sequence[Indices] = (), depth: int = 0
) -> Located:
    """Find for each position of the batch whether it is real, and its item's entry of `columns`.

    It covers the first `depth` axes of an item, or up to the last ragged axis if that is more.
    """
    xp, axes = space.xp, placement.axes
    depth = max(depth, *(each.axis + 1 for each in axes))
    bounds = [column for each in axes for column in (each.starts, each.starts + each.lengths)]
    rows = [] if placement.packing is None else [placement.packing.rows]
    found = [
        each if isinstance(each, int) else each[(..., *[None] * (depth - 1))]
        for each in spread(placement, [*bounds, *columns, *rows], space)
    ]
    positions = [  # All have the same rank, because JAX can be told to refuse any other.
        space.arange(placement.shape[axis + 1])[
            (*[None] * (axis + 1), ..., *[None] * (depth - 1 - axis))
        ]
        for axis in range(depth)
    ]
    is_real, starts = None, [0] * depth
    if rows:  # A row may have no item at all.
        is_real = found.pop() == space.arange(placement.shape[0])[(..., *[None] * depth)]
    for at, (axis, *_) in enumerate(axes):
        starts[axis], stop = found[2 * at : 2 * at + 2]
        inside = positions[axis] < stop
        if not isinstance(starts[axis], int):
            inside = xp.logical_and(inside, positions[axis] >= starts[axis])
        is_real = inside if is_real is None else xp.logical_and(is_real, inside)
    return Located(is_real, positions, starts, found[len(bounds) :])
