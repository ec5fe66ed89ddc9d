"""The ways to combine items that have been read. Each plans a placement, and has it written."""

from typing import Any

from tensorfill._batch.empty_rows import add_empty_rows, check_rows
from tensorfill._batch.ends import dtype_with_ends, without_ends, write_ends
from tensorfill._batch.items import Items
from tensorfill._batch.options import PackOptions, PadOptions
from tensorfill._batch.planning import plan_packing, plan_padding
from tensorfill._batch.result import Batch
from tensorfill._batch.writing import NO_PADDING, write_batch
from tensorfill._dispatch.kind import Destination
from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import Placement
from tensorfill._types import Cast, DType, Tensor

_IN_ONE_ROW = PackOptions()


def pad_items(
    items: Items,
    options: PadOptions,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    out: Tensor | None = None,
    is_just_read: bool = False,
) -> Batch[Any]:
    placement, inner = plan_padding(items, options)
    written, count = inner or placement, None
    if options.rows is not None:
        count = placement.shape[0]
        placement, inner, written = add_empty_rows(items, options, placement, inner)
    shape = placement.shape
    values = write_batch(
        items, written, shape, fill_value, dtype, cast, destination, out, is_just_read
    )
    return Batch(values, placement, options.has_columns, destination, inner, count)


def pack_items(
    items: Items,
    options: PackOptions,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    is_just_read: bool = False,
    end_value: Any = None,
) -> Batch[Any]:
    placement = plan_packing(items, options, end_value is not None)
    shape = placement.shape
    if end_value is None:
        values = write_batch(
            items, placement, shape, fill_value, dtype, cast, destination, None, is_just_read
        )
    else:
        written, places = without_ends(items, placement)
        dtype = dtype_with_ends(items, fill_value, end_value) if dtype is None else dtype
        values = write_batch(items, written, shape, fill_value, dtype, cast, destination)
        values = write_ends(values, places, end_value, cast)
    return Batch(values, placement, False, destination)


def repack(
    batch: Batch[Any], items: Items, fill_value: Any, dtype: DType | None, cast: Cast
) -> Tensor:
    """Put other items where those of a packed batch lie. They have the same lengths."""
    shape, axes, packing = batch._placement
    placement = Placement(shape := (*shape[:2], *(items.largest or ())[1:]), axes, packing)
    return write_batch(items, placement, shape, fill_value, dtype, cast, batch._destination_for())


def join_items(items: Items, dtype: DType | None, cast: Cast, destination: Destination) -> Tensor:
    """Return the items end to end along their first axis."""
    placement = plan_packing(items, _IN_ONE_ROW)
    return write_batch(items, placement, placement.shape[1:], NO_PADDING, dtype, cast, destination)


def stack_items(
    items: Items,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
    advice: str,
    rows: int | None = None,
    fill_value: Any = NO_PADDING,
) -> Tensor:
    """As `join_items`, for items that each hold one value. `advice` is for values that differ.

    With `rows`, `fill_value` follows the items up to that count.
    """
    if items.largest is None or items.table.varying_axes or items.table.has_empty_items:
        shapes = [shape[1:] for shape in items.shapes()]
        for index, shape in enumerate(shapes):
            if shape != shapes[0]:
                raise ShapeError(
                    f"sample {index} has shape {shape} and sample 0 has {shapes[0]}, and there "
                    "is no pad value for it",
                    advice,
                )
    if rows is None:
        return join_items(items, dtype, cast, destination)
    (_, count, *cell), axes, packing = plan_packing(items, _IN_ONE_ROW)
    check_rows(count, rows)
    placement = Placement((1, rows, *cell), axes, packing)
    return write_batch(items, placement, placement.shape[1:], fill_value, dtype, cast, destination)
