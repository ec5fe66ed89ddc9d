"""The Python rule for a batch's elements. It sees only the items that the native one declines."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorfill._errors import FillValueError, ShapeError
from tensorfill._geometry.batch_layout import BatchLayout
from tensorfill._interop import read_tensor
from tensorfill._native import ItemTable
from tensorfill._ops.batch_items import LOOSE, BatchItems
from tensorfill._types import Array, Cast, DType, Shape
from tensorfill._values import conversion
from tensorfill._values.inference import dtypes_of
from tensorfill._values.nested import Elements


def name_element(item: int, position: Iterable[int], quoted: str) -> str:
    indices = [int(index) for index in position]
    return f"item {item}, position {indices[0] if len(indices) == 1 else indices}: {quoted}"


def all_dtypes(source: BatchItems, array_dtypes: Sequence[DType]) -> list[DType]:
    """Of every element, however it is held. Empty lists have none."""
    list_dtypes, lowest_int, undecided = source.table.scan_lists()
    found = [dtype for dtype in array_dtypes if dtype != LOOSE] + list_dtypes
    # All ints together, so that one past int64 and small ones in another list give uint64.
    flat: list[Any] = [] if lowest_int is None else [lowest_int]
    for index in (*source.loose, *undecided):
        each = source.elements(index)
        if isinstance(each, Elements):
            flat += each.flat
        else:
            found.append(each.dtype)
    return found + dtypes_of(Elements((len(flat),), flat))


def converted_item(
    source: BatchItems, index: int, layout: BatchLayout, dtype: DType, cast: Cast
) -> Array:
    """The kept part of an item."""
    found, shape = source.elements(index), source.table.shape(index)
    if found.shape != shape:
        raise ShapeError(f"item {index} changed from {shape} to {found.shape} as it was read")
    window = layout.kept_window(shape)
    if isinstance(found, Elements):
        found = np.fromiter(found.flat, object, len(found.flat)).reshape(shape)

    def name(position: Shape, quoted: str) -> str:
        pairs = zip(position, window, strict=False)
        return name_element(index, (at + part.start for at, part in pairs), quoted)

    return conversion.convert(found[window], dtype, cast, read_tensor, name)


def _converted_runs(source: BatchItems, dtype: DType, cast: Cast) -> ItemTable:
    segments = []
    for flat, starts, stops in source.segments:
        first, last = (int(starts.min()), int(stops.max())) if len(starts) else (0, 0)
        used = flat[(*(slice(None),) * source.run_axis, slice(first, last))]
        converted = conversion.convert(
            used, dtype, cast, read_tensor, lambda position, quoted: quoted
        )
        segments.append((converted, starts - first, stops - first))
    return ItemTable.from_runs(segments, source.run_axis)


def converted_table(
    source: BatchItems, declined: list[int], layout: BatchLayout, dtype: DType, cast: Cast
) -> ItemTable:
    if source.segments:
        # On an error, go by items: to name the element, or to find that it is cut off anyway.
        with contextlib.suppress(FillValueError):
            return _converted_runs(source, dtype, cast)
    converted = {index: converted_item(source, index, layout, dtype, cast) for index in declined}
    return source.table_with(converted)
