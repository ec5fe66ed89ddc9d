"""Where the items of a batch lie. Values, masks, positions and `unpad` all read this one record.

native/bindings/pad_batch.cpp reads these tuples by position.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorfill._types import Array, Shape, Side, Size, Window

# One integer for each item. It is a dense int64 NumPy array, unless the sizes are a tracer's
# symbols: then it is a tensor of that tracer's framework.
Indices: TypeAlias = Any


def gap_before(side: Side, lengths: Indices, size: Size) -> Indices:
    """How much padding precedes items of `lengths` that are padded to `size` on `side`."""
    if side == "right":
        return 0
    return size - lengths if side == "left" else (size - lengths) // 2


def ranges_of(firsts: Array, counts: Array) -> Array:
    """The `counts[i]` integers from each `firsts[i]` on, end to end."""
    joined: Array = (firsts - starts_of(counts)).repeat(counts)
    joined += np.arange(len(joined))
    return joined


def starts_of(sizes: Indices) -> Indices:
    """Where each of several runs with these sizes starts, when they lie end to end."""
    starts = np.add.accumulate(sizes) if type(sizes) is np.ndarray else sizes.cumsum(0)
    starts -= sizes  # A new array would cost more in page faults, if it is large.
    return starts


class AxisPlacement(NamedTuple):
    """Along one ragged axis, an item's `lengths` elements from its `skips`th land at `starts`.

    `starts` and `skips` may be the number 0, which stands for a column of zeros.
    """

    axis: int  # Of an item, so it is `axis + 1` of the batch.
    lengths: Indices
    starts: Indices
    skips: Indices


class Packing(NamedTuple):
    """Which row each item is in. Items that share one lie end to end along their first axis."""

    rows: Array
    sources: Array  # The input item that each was cut from.
    order: Array  # The items that have elements, row by row and left to right.


class Placement(NamedTuple):
    shape: Shape  # Of the batch, with the axis of rows first.
    axes: tuple[AxisPlacement, ...]
    packing: Packing | None  # None if input item i is alone in row i.

    @property
    def item_count(self) -> int:
        return self.shape[0] if self.packing is None else len(self.packing.rows)

    @property
    def is_on_host(self) -> bool:
        return type(self.axes[0].lengths) is np.ndarray

    def source_numbers(self) -> Sequence[int]:
        """For each placed item, the number of the input item that it is cut from."""
        return range(self.shape[0]) if self.packing is None else self.packing.sources.tolist()

    def batch_windows(self) -> list[Window]:
        """For each item, the index of its elements in the batch."""
        rows = range(self.shape[0]) if self.packing is None else self.packing.rows.tolist()
        return list(zip(rows, *self._slices([each.starts for each in self.axes]), strict=True))

    def item_windows(self) -> list[Window]:
        """For each item, the index of the part of its source that is placed."""
        return list(zip(*self._slices([each.skips for each in self.axes]), strict=True))

    def _slices(self, offsets: list[Indices]) -> list[Any]:
        depth = max(each.axis for each in self.axes) + 1
        columns: list[Any] = [[slice(None)] * self.item_count] * depth
        for (axis, lengths, _, _), first in zip(self.axes, offsets, strict=True):
            firsts = [0] * len(lengths) if isinstance(first, int) else first.tolist()
            columns[axis] = map(slice, firsts, (first + lengths).tolist())
        return columns

    def of_cut_items(self) -> "Placement":
        """The same batch, for items that have each been cut to their `item_windows`."""
        packing = self.packing and self.packing._replace(sources=np.arange(self.item_count))
        return Placement(self.shape, tuple(each._replace(skips=0) for each in self.axes), packing)

    def of_ragged_axes(self) -> "Placement":
        """The placement of a mask, which has only the rows and the ragged axes."""
        if len(self.shape) == 2:
            return self
        axes = sorted(self.axes, key=lambda each: each.axis)
        return Placement(
            (self.shape[0], *[self.shape[each.axis + 1] for each in axes]),
            tuple([AxisPlacement(at, *each[1:]) for at, each in enumerate(axes)]),
            self.packing,
        )


def place_intervals(starts: Indices, lengths: Indices, size: Size) -> Placement:
    """Rows of `size` elements that each hold one interval, as the rows of a mask do."""
    return Placement((lengths.shape[0], size), (AxisPlacement(0, lengths, starts, 0),), None)
