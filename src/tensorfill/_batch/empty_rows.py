"""The option `rows` of a padded batch: how many rows it has, and the empty ones after its items."""

import math

import numpy as np

from tensorfill._arguments.integers import read_shape
from tensorfill._batch.items import Items
from tensorfill._batch.options import PadOptions
from tensorfill._batch.planning import beside_items, plan_padding
from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import AxisPlacement, Indices, Packing, Placement
from tensorfill._geometry.sizes import padded_size


def bucket_of(items: Items, options: PadOptions) -> int:
    """Return the number of the bucket that the items are padded to."""
    return _bucket(plan_padding(items, options)[0], options)


def _bucket(placement: Placement, options: PadOptions) -> int:
    """Buckets that `multiple_of` rounds to one size count as the first of them."""
    ((buckets, multiple_of, size),) = (
        (each.buckets, each.multiple_of, placement.shape[placed.axis + 1])
        for each, placed in zip(options.axes, placement.axes, strict=True)
        if each.buckets
    )
    return next(at for at, x in enumerate(buckets) if padded_size(x, multiple_of, None) >= size)


def check_rows(count: int, rows: int) -> None:
    if count > rows:
        raise ShapeError(
            f"there are {count} items, over rows={rows}", "raise rows, or give fewer items"
        )


def add_empty_rows(
    items: Items, options: PadOptions, placement: Placement, inner: Placement | None
) -> tuple[Placement, Placement | None, Placement]:
    """Return both placements with the rows that are asked for, and the one to write the items by.

    In the first, each new row holds an empty item, so masks need no other rule. There is no such
    item to copy, so the last is a packing: that can leave a row out.
    """
    assert options.rows is not None
    count, rows = placement.shape[0], options.rows
    rows = rows[_bucket(placement, options)] if isinstance(rows, tuple) else rows
    check_rows(count, rows)
    if rows == count:
        return placement, inner, inner or placement
    shape = (rows, *placement.shape[1:])
    read_shape(shape)
    axes = [
        AxisPlacement(axis, _extended(items, lengths, rows), _extended(items, starts, rows), 0)
        for axis, lengths, starts, _ in placement.axes
    ]
    if inner is not None:
        merged = math.prod(shape[: len(items.levels) + 1])
        written = inner = inner._replace(shape=(merged, *inner.shape[1:]))
    elif placement.is_on_host:
        numbers, has_elements = np.arange(count), np.all([x.lengths for x in placement.axes], 0)
        written = Placement(shape, placement.axes, Packing(numbers, numbers, numbers[has_elements]))
    else:
        numbers = beside_items(items, np.arange(count))
        written = Placement(shape, placement.axes, Packing(numbers, numbers, numbers))
    return Placement(shape, tuple(axes), None), inner, written


def _extended(items: Items, column: Indices, rows: int) -> Indices:
    if isinstance(column, int):
        return column
    zeros = np.zeros(rows - items.item_count(), np.int64)
    if type(column) is np.ndarray:
        return np.concatenate([column, zeros])
    assert items.holder is not None
    return items.holder.tracing.concat([column, beside_items(items, zeros)], 0)
