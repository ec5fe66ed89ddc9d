"""The planner: from the items' shapes and the options to where each item goes."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import AxisPlacement, Indices, Packing, Placement, gap_before
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._geometry.sizes import padded_size
from tensorfill._ops.arguments import read_axis
from tensorfill._ops.batch.items import BatchItems
from tensorfill._ops.batch.options import PadOptions
from tensorfill._ops.batch.pack_planning import Strategy, plan_rows
from tensorfill._types import Array, Shape, TooLong

PackTooLong: TypeAlias = TooLong | Literal["split"]


def plan_padding(items: BatchItems, options: PadOptions) -> Placement:
    """Give each item a row of its own."""
    largest = items.largest or _sizes_without_items(items, options)
    rank, sizes = len(largest), [len(items.table), *largest]
    placed, ragged = [], 0
    for given, side, length, multiple_of, buckets, limit, limit_name in options.axes:
        axis = given if 0 <= given < rank else read_axis(given, rank, "items")
        if ragged >> axis & 1:
            raise ShapeError(f"axis names axis {axis} twice")
        ragged |= 1 << axis
        lengths, size, skips = items.extents(axis), largest[axis], 0
        if limit is not None and not (type(size) is type(limit) is int and size <= limit):
            extents = lengths
            lengths, size = _cut(items, extents, axis, limit, limit_name, options.too_long)
            skips = extents - lengths if options.too_long == "keep_end" else 0
        if length is not None:
            size = length
        elif multiple_of != 1 or buckets:
            size = padded_size(size, multiple_of, buckets)
        if type(size) is not int and type(lengths) is np.ndarray:
            (lengths,) = items.backend._index_space(items.device()).adopt([lengths])
        sizes[axis + 1] = size
        placed.append(AxisPlacement(axis, lengths, gap_before(side, lengths, size), skips))
    if items.table.varying_axes & ~ragged or items.traced_shapes:
        _check_fixed_axes(items.shapes(), [each.axis for each in placed], "padded")
    return Placement(tuple(sizes), tuple(placed), None)


def _sizes_without_items(items: BatchItems, options: PadOptions) -> Shape:
    _check_ranks(items)
    rank = max(max(each.axis + 1, -each.axis) for each in options.axes)
    return (0,) * min(rank, MAX_RANK)


def _cut(
    items: BatchItems, extents: Array, axis: int, limit: int, name: str, too_long: str
) -> tuple[Array, int]:
    """The lengths and the longest of them, where some item may be over the limit."""
    advice = f"raise {name}, or cut it with too_long='keep_start' or 'keep_end'"
    if type(extents) is np.ndarray:
        limit = int(limit)
        if too_long == "raise" and (extents > limit).any():
            index = np.argmax(extents > limit)
            raise ShapeError(
                f"item {index} has {extents[index]} elements on axis {axis}, "
                f"over {name}={limit}; {advice}"
            )
        return np.minimum(extents, limit), min(int(extents.max(initial=0)), limit)
    # Comparing a symbolic size would tie the graph to the outcome, so the check goes into it.
    if too_long == "raise":
        message = f"an item is longer than {name} on axis {axis}; {advice}"
        extents = items.backend._operators._checked(extents, extents <= limit, message)
    assert items.largest is not None
    return extents.clip(None, limit), items.backend._operators._smaller(items.largest[axis], limit)


def _check_ranks(items: BatchItems) -> None:
    if items.largest is None:
        shapes = [
            (at, shape) for at, shape in enumerate(items.shapes()) if shape and 0 not in shape
        ]
        first, expected = shapes[0]
        index, shape = next(pair for pair in shapes if len(pair[1]) != len(expected))
        raise ShapeError(
            f"item {index} has shape {shape} and item {first} has {expected}; "
            "all items need the same number of axes"
        )


def _check_fixed_axes(shapes: Sequence[Shape], ragged: list[int], verb: str) -> None:
    first, expected = next(pair for pair in enumerate(shapes) if pair[1])
    for index, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if axis not in ragged and size != expected[axis]:
                cure = f"; axis={tuple(sorted([*ragged, axis]))} pads it too" * (verb == "padded")
                raise ShapeError(
                    f"item {index} has shape {shape} and item {first} has {expected}: "
                    f"they differ on axis {axis}, which is not {verb}{cure}"
                )


def plan_packing(
    items: BatchItems,
    length: int | None,
    multiple_of: int,
    align: int,
    strategy: Strategy,
    too_long: PackTooLong,
) -> Placement:
    """Join the items along their first axis: in rows of `length`, or else all in one row."""
    _check_ranks(items)
    if items.table.varying_axes > 1:
        _check_fixed_axes(items.shapes(), [0], "joined")
    lengths = items.extents(0)
    sources = np.arange(len(lengths))
    skips: Indices = 0
    if length is not None and too_long == "split":
        sources, skips, lengths = _split(lengths, length)
    elif length is not None:
        extents, lengths = lengths, _cut(items, lengths, 0, length, "length", too_long)[0]
        skips = extents - lengths if too_long == "keep_end" else 0
    taken = lengths if align == 1 else padded_size(lengths, align, None)
    if length is None:
        order = np.flatnonzero(lengths)
        offsets = np.array([0, len(order)])
    else:
        # An item that fills a row once it is rounded up is alone in that row.
        order, offsets = plan_rows(np.minimum(taken, length), length, strategy)
    counts, ends = np.diff(offsets), np.append(0, np.cumsum(taken[order]))
    rows, starts = np.zeros_like(lengths), np.zeros_like(lengths)
    rows[order] = np.repeat(np.arange(len(counts)), counts)
    starts[order] = ends[:-1] - np.repeat(ends[offsets[:-1]], counts)
    size = int((starts + lengths).max(initial=0)) if length is None else length
    shape = (len(counts), padded_size(size, multiple_of, None), *(items.largest or ())[1:])
    axis = AxisPlacement(0, lengths, starts, skips)
    return Placement(shape, (axis,), Packing(rows, sources, order))


def _split(extents: Array, length: int) -> tuple[Array, Array, Array]:
    """Cut items into whole rows and a rest. Return each piece's item, offset in it, and length."""
    pieces = np.maximum(-(-extents // length), 1)
    sources = np.repeat(np.arange(len(extents)), pieces)
    skips = (np.arange(len(sources)) - (np.cumsum(pieces) - pieces)[sources]) * length
    return sources, skips, np.minimum(extents[sources] - skips, length)
