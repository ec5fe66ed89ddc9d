"""The record that reading a batch's items gives, and that all later steps take."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorfill._dispatch.items import ItemSequence, Runs
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError, Where
from tensorfill._geometry.placement import Indices
from tensorfill._native import ItemTable
from tensorfill._types import Array, Shape, Tensor, Window

# The dtype that the table has for a list whose elements it cannot read.
UNREAD = np.dtype([("unread", "u1")])


class SymbolicSizes(NamedTuple):
    """The items' true sizes, where a tracer has made some symbolic. The table has 1 for those."""

    shapes: Sequence[Shape]
    extents: Sequence[Indices]  # For each axis, a traced vector with each item's size.


class Items(NamedTuple):
    """The sequences that a batch copies, and the levels of lists above them.

    Without levels, each sequence is an item. With them, the items are ragged inside, and the
    sequences are their innermost lists, in order.
    """

    table: ItemTable  # The sequences' shapes, and the addresses of those in host memory.
    # The largest size on each axis: () if no sequence has a rank, and None if their ranks differ.
    largest: Shape | None
    # Each sequence as a list of numbers, Elements or a tensor. Empty if they lie in `runs`.
    tensors: Sequence[Any]
    # The table that knows where the caller's memory lay. For runs it has an entry for each storage.
    watched: ItemTable
    # For each level, the size of every list in it. The first has one size for each item.
    levels: tuple[Array, ...] = ()
    # The first tensor that is not a NumPy array. It decides the kind of the result.
    template: Tensor | None = None
    # The kind whose own kernels must read the sequences, or None if all are in host memory.
    holder: Kind | None = None
    runs: Sequence[Runs] = ()
    symbolic: SymbolicSizes | None = None

    def item_count(self) -> int:
        return len(self.levels[0] if self.levels else self.table)

    def extents(self, axis: int) -> Indices:
        """Each sequence's size along an axis."""
        return self.symbolic.extents[axis] if self.symbolic else self.table.extents(axis)

    def shapes(self) -> Sequence[Shape]:
        """An empty sequence that takes its rank from the others has the shape ()."""
        if self.symbolic:
            return self.symbolic.shapes
        return [self.table.shape(index) for index in range(len(self.table))]

    def as_sequence(self) -> ItemSequence:
        return ItemSequence(self.table, self.tensors, self.runs, _view, self.extents)


def _view(x: Tensor, window: Window) -> Tensor:
    return owner_of(x).view(x, window)


def where_in(levels: Sequence[Array], number: int) -> Where:
    """Name the list with this number, among all that lie below the levels."""
    path = [int(number)]
    for sizes in reversed(levels):
        ends = np.cumsum(sizes)
        parent = int(np.searchsorted(ends, path[0], "right"))
        path[:1] = parent, int(path[0] - ends[parent] + sizes[parent])
    return Where("item", tuple(path))


def check_same_lengths(items: Items, other: Items, name: str, axes: Sequence[int] = (0,)) -> None:
    """Raise unless the items have one element for each position along these axes of `other`."""
    are_flat = len(items.largest or ()) == len(axes) == 1 and not (items.levels or other.levels)
    if are_flat and items.extents(0).tobytes() == other.extents(axes[0]).tobytes():
        return
    if items.item_count() != other.item_count():
        raise ShapeError(f"it has {items.item_count()} samples, and {name} {other.item_count()}")
    has_rank = items.largest is not None and len(items.largest) in (0, len(axes))
    if len(items.levels) != len(other.levels) or not has_rank:
        raise ShapeError(f"it has other axes than {name}", "give one number for each position")
    own = [*items.levels, *map(items.extents, range(len(axes)))]
    expected = [*other.levels, *map(other.extents, axes)]
    if len(axes) > 1:  # An empty list cannot show the sizes of its inner axes.
        own, expected = ([x * np.all(sizes, 0) for x in sizes] for sizes in (own, expected))
    for depth, (found, wanted) in enumerate(zip(own, expected, strict=True)):
        if found.tobytes() != wanted.tobytes():
            index = int(np.argmax(found != wanted))
            raise ShapeError(
                f"has {found[index]} elements where {name} has {wanted[index]}",
                "they must be equal",
                where=where_in(items.levels[:depth], index),
            )
