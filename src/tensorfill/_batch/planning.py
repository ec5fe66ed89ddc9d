"""The planner: from the items' shapes and the options to where each item goes."""

from typing import Literal, TypeAlias

import numpy as np

from tensorfill._arguments.reading import read_axis
from tensorfill._batch.options import PadOptions
from tensorfill._batch.plan_packs import Strategy, plan_rows
from tensorfill._batch.reading import BatchItems
from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import (
    AxisPlacement,
    Indices,
    Packing,
    Placement,
    gap_before,
    starts_of,
)
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._geometry.sizes import MAX_SIZE, padded_size
from tensorfill._types import Array, Shape, TooLong

PackTooLong: TypeAlias = TooLong | Literal["split"]


def plan_padding(items: BatchItems, options: PadOptions) -> Placement:
    """Give each item a row of its own."""
    largest = items.largest or _sizes_without_items(items, options)
    rank, sizes = len(largest), [len(items.table), *largest]
    placed, ragged = [], 0
    for rule in options.axes:
        given, side, _, _, _, limit, limit_name = rule
        axis = given if 0 <= given < rank else read_axis(given, rank, "items")
        if ragged >> axis & 1:
            raise ShapeError(f"axis names axis {axis} twice")
        ragged |= 1 << axis
        lengths, size, skips = items.extents(axis), largest[axis], 0
        if limit is not None and not (type(size) is type(limit) is int and size <= limit):
            extents = lengths
            lengths, size = apply_limit(items, extents, axis, limit, limit_name, options.too_long)
            skips = extents - lengths if options.too_long == "keep_end" else 0
        size = rule.size_for(size)
        if type(size) is not int and type(lengths) is np.ndarray:
            (lengths,) = items.backend._index_space(items.device()).adopt([lengths])
        sizes[axis + 1] = size
        placed.append(AxisPlacement(axis, lengths, gap_before(side, lengths, size), skips))
    if items.table.varying_axes & ~ragged or items.traced_shapes:
        check_fixed_axes(items, [each.axis for each in placed], "padded")
    return Placement(tuple(sizes), tuple(placed), None)


def _sizes_without_items(items: BatchItems, options: PadOptions) -> Shape:
    _check_ranks(items)
    rank = max(max(each.axis + 1, -each.axis) for each in options.axes)
    return (0,) * min(rank, MAX_RANK)


def apply_limit(
    items: BatchItems,
    extents: Array,
    axis: int,
    limit: int,
    name: str,
    too_long: str,
    cures: str = "'keep_start' or 'keep_end'",
) -> tuple[Array, int]:
    """Return the lengths and the longest of them, after `too_long` has applied the limit."""
    advice = f"raise {name}, or cut it with too_long={cures}"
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


def check_fixed_axes(items: BatchItems, ragged: list[int], verb: str) -> None:
    """Raise if the items differ on an axis that is not `ragged`."""
    shapes = items.shapes()
    first, expected = next(pair for pair in enumerate(shapes) if pair[1])
    for index, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if axis not in ragged and size != expected[axis]:
                # A list's shape is that of its first rows. Reading it shows if the others differ.
                for each in (first, index):
                    if type(items[each]) in (list, tuple):
                        items.elements(each)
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
        check_fixed_axes(items, [0], "joined")
    lengths = items.extents(0)
    sources = np.arange(len(lengths))
    skips: Indices = 0
    if length is not None and too_long == "split":
        sources, skips, lengths = _split(lengths, length)
    elif length is not None and items.largest and items.largest[0] > length:
        extents, cures = lengths, "'split', 'keep_start' or 'keep_end'"
        lengths, _ = apply_limit(items, extents, 0, length, "length", too_long, cures)
        skips = extents - lengths if too_long == "keep_end" else 0
    taken = lengths if align == 1 else padded_size(lengths, align, None)
    if length is None:
        _check_one_row(lengths, align)
        order = np.flatnonzero(lengths)
        offsets = np.array([0, len(order)])
    else:
        # An item that fills a row once it is rounded up is alone in that row.
        taken = lengths if align == 1 else np.minimum(taken, length)
        order, offsets = plan_rows(taken, length, strategy)
    rows, starts = _places(taken, order, offsets)
    size = int((starts + lengths).max(initial=0)) if length is None else length
    shape = (len(offsets) - 1, padded_size(size, multiple_of, None), *(items.largest or ())[1:])
    axis = AxisPlacement(0, lengths, starts, skips)
    return Placement(shape, (axis,), Packing(rows, sources, order))


def _places(taken: Array, order: Array, offsets: Array) -> tuple[Array, Array]:
    """Return each item's row and start, given the room that it takes and a plan of the rows."""
    rows, starts = np.zeros((2, len(taken)), np.int64)
    row_numbers = np.arange(len(offsets) - 1).repeat(offsets[1:] - offsets[:-1])
    rows[order] = row_numbers
    if len(order):
        sizes = taken[order]
        origins = starts_of(sizes)
        # Large arrays are updated in place, because a new one costs more in page faults.
        origins -= origins[offsets[:-1]].take(row_numbers, out=sizes, mode="clip")
        starts[order] = origins
    return rows, starts


def _check_one_row(lengths: Array, align: int) -> None:
    """Refuse a row whose size would overflow int64."""
    if len(lengths) * (int(lengths.max(initial=0)) + align) > MAX_SIZE:
        size = sum(padded_size(length, align, None) for length in lengths.tolist())
        if size > MAX_SIZE:
            raise ShapeError(
                f"with align={align} the items take {size} positions, over the limit of 2**63 - 1"
            )


def _split(extents: Array, length: int) -> tuple[Array, Array, Array]:
    """Cut items into whole rows and a rest. Return each piece's item, offset in it, and length."""
    pieces = np.maximum(-(-extents // length), 1)
    sources = np.repeat(np.arange(len(extents)), pieces)
    skips = (np.arange(len(sources)) - starts_of(pieces)[sources]) * length
    return sources, skips, np.minimum(extents[sources] - skips, length)
