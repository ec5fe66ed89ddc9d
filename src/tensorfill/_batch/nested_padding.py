"""Padding items that are ragged inside.

With the leading axes of the result merged into one, each innermost sequence is a packed item that
has a row to itself, and the rows between are empty. The usual kernels write that.
"""

import math
from typing import Any

import numpy as np

from tensorfill._arguments.reading import read_shape
from tensorfill._batch.nesting import NestedItems, renumbered, reshaped
from tensorfill._batch.options import PadOptions
from tensorfill._batch.planning import apply_limit, check_fixed_axes
from tensorfill._batch.reading import BatchItems
from tensorfill._batch.result import Batch
from tensorfill._batch.writing import assemble
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.select import find_backend, read_tensor
from tensorfill._errors import ShapeError, TensorfillError
from tensorfill._geometry.placement import (
    AxisPlacement,
    Indices,
    Packing,
    Placement,
    gap_before,
    starts_of,
)
from tensorfill._types import Array, Cast, DType, Tensor
from tensorfill._values.nested import read_nested


def _ranges(firsts: Array, counts: Array) -> Array:
    """The `counts[i]` integers from each `firsts[i]` on, end to end."""
    joined: Array = (firsts - starts_of(counts)).repeat(counts)
    joined += np.arange(len(joined))
    return joined


def _by_item(reduce: np.ufunc, sizes: Array, counts: Array) -> Array:
    """Reduce the sizes of each item's `counts[i]` lists. An item with none gets 0."""
    result, has_lists = np.zeros(len(counts), np.int64), counts > 0
    result[has_lists] = reduce.reduceat(sizes, starts_of(counts)[has_lists])
    return result


def plan_nested(items: NestedItems, options: PadOptions) -> tuple[Placement, Placement]:
    """Return the placements of the items' bounding boxes and of their innermost sequences."""
    leaves, levels = items
    shape, boxes = [len(levels[0])], {}
    # For the lists of a level: the row of each that is kept, its number unless all are kept, and
    # how many each item has.
    rows, kept, counts = np.arange(shape[0]), None, None
    for rule in sorted(options.axes):
        axis, side, limit, limit_name = rule.axis, rule.side, rule.limit, rule.limit_name
        lengths = extents = levels[axis] if kept is None else levels[axis][kept]
        size = int(extents.max(initial=0))
        skips: Indices = 0
        is_cut = limit is not None and size > limit
        if limit is not None and is_cut:
            try:
                lengths, size = apply_limit(
                    leaves, extents, axis, limit, limit_name, options.too_long
                )
            except ShapeError as error:
                raise renumbered(error, levels[:axis], kept) from None
            skips = extents - lengths if options.too_long == "keep_end" else 0
        size = rule.size_for(size)
        shape.append(size)
        starts = gap_before(side, lengths, size)
        box = lengths if counts is None else _by_item(np.maximum, lengths, counts)
        boxes[axis] = AxisPlacement(axis, box, gap_before(side, box, size), 0)
        if axis < len(levels) - 1:
            rows = _ranges(rows * size + starts, lengths)
            counts = lengths if counts is None else _by_item(np.add, lengths, counts)
            if is_cut or kept is not None:
                firsts = starts_of(levels[axis])
                kept = _ranges((firsts if kept is None else firsts[kept]) + skips, lengths)
    cell = (leaves.largest or ())[1:]
    packing = Packing(rows, np.arange(len(rows)) if kept is None else kept, lengths.nonzero()[0])
    inner = AxisPlacement(0, lengths, starts, skips)
    return (
        Placement((*shape, *cell), tuple([boxes[each.axis] for each in options.axes]), None),
        Placement((math.prod(shape[:-1]), size, *cell), (inner,), packing),
    )


def _check_pad_value(value: Any, dtype: DType | None, inner: Placement) -> None:
    """A value with more axes would be broadcast over the merged axes, and so be misplaced."""
    if (backend := find_backend(value)) is not None:
        shape = backend.shape(value)
    elif isinstance(value, list | tuple) and not (dtype is not None and dtype.names):
        shape = read_nested(value, read_tensor).shape
    else:
        return
    if any(size != 1 for size in shape[: 1 - len(inner.shape)]):
        raise ShapeError(
            f"fill_value has shape {shape}; for items that are ragged inside it must broadcast to "
            f"one innermost sequence, of shape {inner.shape[1:]}"
        )


def pad_nested(
    items: NestedItems,
    options: PadOptions,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    out: Tensor | None = None,
) -> Batch[Any]:
    boxes, inner = plan_nested(items, options)
    read_shape(boxes.shape, 1)
    _check_pad_value(fill_value, dtype, inner)
    leaves = items.leaves
    try:
        if leaves.table.varying_axes > 1:
            check_fixed_axes(leaves, [0], "ragged")
        values = reshaped(
            assemble(leaves, inner, fill_value, dtype, cast, destination), boxes.shape
        )
    except TensorfillError as error:
        raise renumbered(error, items.levels[:-1]) from None
    if out is not None:
        # The leading axes of `out` may not merge, so the finished rows are copied as whole items.
        whole = AxisPlacement(0, np.full(boxes.shape[0], boxes.shape[1], np.int64), 0, 0)
        placement = Placement(boxes.shape, (whole,), None)
        values = assemble(BatchItems(values), placement, fill_value, dtype, cast, destination, out)
    return Batch(values, boxes, True, destination, inner)
