"""The planner: from the items' shapes and the options to where each item goes.

A padded batch gives each item a row. If the items are ragged inside, the leading axes of the batch
count as one axis of rows, and each innermost sequence has such a row to itself.
"""

import math
from typing import NamedTuple

import numpy as np

from tensorfill._arguments.integers import read_axis
from tensorfill._batch.items import Items, where_in
from tensorfill._batch.options import PackOptions, PadOptions
from tensorfill._batch.reading import read_elements
from tensorfill._batch.rows import plan_rows
from tensorfill._errors import Advice, ShapeError, UnsupportedError
from tensorfill._geometry.placement import (
    AxisPlacement,
    Indices,
    Packing,
    Placement,
    gap_before,
    ranges_of,
    starts_of,
)
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._geometry.sizes import MAX_SIZE, padded_size
from tensorfill._types import Array, Shape, Size


class _Limit(NamedTuple):
    size: int
    name: str  # The option that set it.
    too_long: str
    cuts: str = "'keep_start' or 'keep_end'"  # The values of `too_long` that would cut an item.
    has_ends: bool = False


def plan_padding(items: Items, options: PadOptions) -> tuple[Placement, Placement | None]:
    """Return where the items lie and, if they have levels, where their innermost sequences do."""
    levels, depth = items.levels, len(items.levels)
    largest = items.largest or _sizes_without_items(items, options)
    shape = [items.item_count(), *[0] * depth, *largest]
    rank, placed, ragged = len(shape) - 1, [], 0
    # Of the lists at the level being planned: the row of each, and its number if some were cut off.
    rows = np.arange(shape[0]) if depth else None
    kept = None
    for each in sorted(options.axes) if depth else options.axes:
        given, side, _, _, _, limit, limit_name = each
        axis = given if 0 <= given < rank else read_axis(given, rank, "items")
        if ragged >> axis & 1:
            raise ShapeError(f"axis names axis {axis} twice")
        ragged |= 1 << axis
        lengths = levels[axis] if axis < depth else items.extents(axis - depth)
        if kept is not None:
            lengths = lengths[kept]
        size, skips = int(lengths.max(initial=0)) if depth else largest[axis], 0
        is_cut = limit is not None and not (type(size) is type(limit) is int and size <= limit)
        if limit is not None and is_cut:
            cut = _Limit(limit, limit_name, options.too_long)
            lengths, skips, size = _apply_limit(items, lengths, axis, cut, kept)
        shape[axis + 1] = size = each.size_for(size)
        if type(size) is not int and type(lengths) is np.ndarray:
            lengths = beside_items(items, lengths)
        starts = gap_before(side, lengths, size)
        placed.append(AxisPlacement(axis, lengths, starts, skips))
        if rows is not None and axis < depth:
            rows = ranges_of(rows * size + starts, lengths)
            if is_cut or kept is not None:
                firsts = starts_of(levels[axis])
                kept = ranges_of((firsts if kept is None else firsts[kept]) + skips, lengths)
    if items.table.varying_axes & ~(ragged >> depth) or items.symbolic:
        axes = [0] if depth else [each.axis for each in placed]
        _check_fixed_axes(items, axes, "ragged" if depth else "padded")
    if rows is None:
        return Placement(tuple(shape), tuple(placed), None), None
    packing = Packing(rows, np.arange(len(rows)) if kept is None else kept, lengths.nonzero()[0])
    merged = (math.prod(shape[: depth + 1]), *shape[depth + 1 :])
    inner = Placement(merged, (AxisPlacement(0, lengths, starts, skips),), packing)
    return _bounding_boxes(tuple(shape), placed, options), inner


def _bounding_boxes(shape: Shape, levels: list[AxisPlacement], options: PadOptions) -> Placement:
    """Place the smallest box around each item, given where all the lists of each level lie."""
    counts, boxes = levels[0].lengths, [levels[0].lengths]
    for level in levels[1:]:
        boxes.append(_by_item(np.maximum, level.lengths, counts))
        if level is not levels[-1]:
            counts = _by_item(np.add, level.lengths, counts)
    axes = [
        AxisPlacement(axis, boxes[axis], gap_before(side, boxes[axis], shape[axis + 1]), 0)
        for axis, side, *_ in options.axes
    ]
    return Placement(shape, tuple(axes), None)


def _by_item(reduce: np.ufunc, sizes: Array, counts: Array) -> Array:
    """Reduce the sizes of each item's `counts[i]` lists. An item with none gets 0."""
    result, has_lists = np.zeros(len(counts), np.int64), counts > 0
    result[has_lists] = reduce.reduceat(sizes, starts_of(counts)[has_lists])
    return result


def beside_items(items: Items, lengths: Array) -> Indices:
    """Return the lengths as a traced tensor, so that they can meet a symbolic size."""
    if items.holder is None:
        raise UnsupportedError("a symbolic size needs items that are traced tensors")
    device = items.holder.devices_of(items.as_sequence(), items.template)[0]
    return items.holder.tracing.index_space(device).adopt([lengths])[0]


def _sizes_without_items(items: Items, options: PadOptions) -> Shape:
    _check_ranks(items)
    rank = max(max(each.axis + 1, -each.axis) for each in options.axes) - len(items.levels)
    return (0,) * min(rank, MAX_RANK)


def _apply_limit(
    items: Items, extents: Indices, axis: int, limit: _Limit, numbers: Array | None = None
) -> tuple[Indices, Indices, Size]:
    """Return the lengths that are kept, how many elements precede those, and the longest.

    `numbers` are those of the lists that `extents` describes, if it leaves some out.
    """
    most, name, too_long, cuts, has_ends = limit
    advice = (
        f"raise {name}",
        Advice(f"cut it with too_long={cuts}", "too_long", otherwise="truncate it"),
    )
    if type(extents) is np.ndarray:
        most = int(most)
        if too_long == "raise" and (extents > most).any():
            index = int(np.argmax(extents > most))
            raise ShapeError(
                f"has {extents[index]} elements on axis {axis}{' with end_value' * has_ends}, "
                f"over {name}={most}",
                *advice,
                where=where_in(items.levels[:axis], index if numbers is None else numbers[index]),
            )
        lengths, longest = np.minimum(extents, most), min(int(extents.max(initial=0)), most)
    else:
        assert items.holder is not None
        assert items.largest is not None
        tracing = items.holder.tracing
        # Comparing a symbolic size would tie the graph to the outcome, so the check goes into it.
        if too_long == "raise":
            error = ShapeError(f"an item is longer than {name} on axis {axis}", *advice)
            extents = tracing.checked(extents, extents <= most, error)
        lengths, longest = extents.clip(None, most), tracing.smaller(items.largest[axis], most)
    return lengths, extents - lengths if too_long == "keep_end" else 0, longest


def _unlike(items: Items, index: int, first: int, reason: str, *advice: Advice | str) -> ShapeError:
    shapes, other = items.shapes(), where_in(items.levels, first)
    return ShapeError(
        f"has shape {shapes[index]} and {other} has {shapes[first]}{reason}",
        *advice,
        where=where_in(items.levels, index),
    )


def _check_ranks(items: Items) -> None:
    if items.largest is None:
        ranks = [
            (at, len(shape)) for at, shape in enumerate(items.shapes()) if shape and all(shape)
        ]
        index = next(at for at, rank in ranks if rank != ranks[0][1])
        raise _unlike(items, index, ranks[0][0], "", "all items need the same number of axes")


def _check_fixed_axes(items: Items, ragged: list[int], verb: str) -> None:
    """Raise if the sequences differ on an axis that is not `ragged`."""
    shapes = items.shapes()
    first, expected = next(pair for pair in enumerate(shapes) if pair[1])
    for index, shape in enumerate(shapes):
        for axis, size in enumerate(shape):
            if axis not in ragged and size != expected[axis]:
                # A list's shape is that of its first rows. Reading it shows if the others differ.
                for each in (first, index) if items.tensors else ():
                    if type(items.tensors[each]) in (list, tuple):
                        read_elements(items, each)
                advice = Advice(f"axis={tuple(sorted([*ragged, axis]))} pads it too", "axis")
                reason = f": they differ on axis {axis}, which is not {verb}"
                raise _unlike(items, index, first, reason, *[advice] * (verb == "padded"))


def plan_packing(items: Items, options: PackOptions, has_ends: bool = False) -> Placement:
    """Join the items along their first axis: in rows of `length`, or else all in one row.

    `has_ends` gives each item that is not empty one more element.
    """
    length, multiple_of, align, strategy, too_long, wanted_rows = options
    if items.symbolic:
        raise UnsupportedError(
            "packing needs the items' sizes, and a tracer has made them symbolic"
        )
    _check_ranks(items)
    if items.table.varying_axes > 1:
        _check_fixed_axes(items, [0], "joined")
    lengths, (longest, *cell) = items.extents(0), items.largest or (0,)
    if has_ends and longest:
        lengths, longest = lengths + (lengths > 0), longest + 1
    sources = np.arange(len(lengths))
    skips: Indices = 0
    if length is None:
        _check_one_row(lengths, longest, align)
        row_count, order = 1, lengths.nonzero()[0]
        starts = starts_of(lengths if align == 1 else padded_size(lengths, align, None))
        if len(order) < len(lengths):
            starts[lengths == 0] = 0
        rows = np.zeros(len(lengths), np.int64)
        length = int(starts[order[-1]] + lengths[order[-1]]) if len(order) else 0
    elif strategy == "concatenate":
        if too_long in ("keep_start", "keep_end") and longest > length:
            lengths, skips, _ = _apply_limit(items, lengths, 0, _Limit(length, "length", too_long))
        _check_one_row(lengths, longest, align)
        sources, offsets, lengths, rows, starts = _concatenate(lengths, length, align)
        skips = offsets if isinstance(skips, int) else offsets + skips[sources]
        order, row_count = lengths.nonzero()[0], int(rows.max(initial=-1, where=lengths > 0)) + 1
    else:
        if too_long == "split":
            sources, skips, lengths = _split(lengths, length)
        elif longest > length:
            limit = _Limit(length, "length", too_long, "'split', 'keep_start' or 'keep_end'")
            lengths, skips, _ = _apply_limit(items, lengths, 0, limit._replace(has_ends=has_ends))
        # An item that fills a row once it is rounded up is alone in that row.
        taken = lengths if align == 1 else np.minimum(padded_size(lengths, align, None), length)
        order, offsets = plan_rows(taken, length, strategy)
        row_count, (rows, starts) = len(offsets) - 1, _rows_and_starts(taken, order, offsets)
    if wanted_rows is not None and row_count > wanted_rows:
        raise ShapeError(
            f"the items need {row_count} rows, over rows={wanted_rows}",
            "raise rows or length, or give fewer items",
        )
    shape = (wanted_rows or row_count, padded_size(length, multiple_of, None), *cell)
    axis = AxisPlacement(0, lengths, starts, skips)
    return Placement(shape, (axis,), Packing(rows, sources, order))


def _rows_and_starts(taken: Array, order: Array, offsets: Array) -> tuple[Array, Array]:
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


def _check_one_row(lengths: Array, longest: int, align: int) -> None:
    """Refuse a row whose size would overflow int64."""
    if len(lengths) * (longest + align) > MAX_SIZE:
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


def _concatenate(extents: Array, length: int, align: int) -> tuple[Array, ...]:
    """Lay items end to end, and cut them at each multiple of `length`.

    Return each piece's item, its offset in that item, its length, its row and its start.
    """
    origins = starts_of(extents if align == 1 else padded_size(extents, align, None))
    origins[extents == 0] = 0
    first_rows = origins // length
    pieces = np.maximum((origins + extents - 1) // length - first_rows + 1, 1)
    sources, rows = np.arange(len(extents)).repeat(pieces), ranges_of(first_rows, pieces)
    before = origins[sources] - rows * length  # It is negative in all but an item's first row.
    starts, skips = np.maximum(before, 0), np.maximum(-before, 0)
    return sources, skips, np.minimum(extents[sources] - skips, length - starts), rows, starts


def cuts_elements(items: Items, placement: Placement) -> bool:
    """Whether some element of the items is not in the batch."""
    for axis, lengths, _, _ in placement.axes:
        if lengths.tobytes() != (extents := items.extents(axis)).tobytes():
            return placement.packing is None or bool(lengths.sum() != extents.sum())
    return False
