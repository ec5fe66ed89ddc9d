"""Arrow list arrays as runs of their flat values, with no Python object for a row."""

from typing import Any

import numpy as np
import pyarrow as pa

from tensorfill._core.errors import FillValueError, UnsupportedError
from tensorfill._core.types import Array

_NULL_ADVICE = "replace it with fill_null, or drop the row"


def _first_null(array: Any) -> int:
    return int(np.argmax(array.is_null().to_numpy(zero_copy_only=False)))


def _offsets(chunk: Any) -> Array:
    if pa.types.is_fixed_size_list(chunk.type):
        rows = np.arange(chunk.offset, chunk.offset + len(chunk) + 1, dtype=np.int64)
        return rows * int(chunk.type.list_size)
    return np.array(chunk.offsets.to_numpy(), np.int64)


def _is_list(kind: Any) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def _segment(chunk: Any, first_row: int) -> tuple[Array, Array, Array]:
    if chunk.null_count:
        raise FillValueError(f"row {first_row + _first_null(chunk)} is null; {_NULL_ADVICE}")
    offsets = _offsets(chunk) if len(chunk) else np.zeros(1, np.int64)
    # `values` ignores slicing, and what lies outside the slice may hold nulls.
    values = chunk.values.slice(offsets[0], offsets[-1] - offsets[0])
    offsets -= offsets[0]
    shape = [len(values)]
    while True:
        if values.null_count:
            element = int(np.unravel_index(_first_null(values), shape)[0])
            row = int(np.searchsorted(offsets, element, "right")) - 1
            raise FillValueError(
                f"row {first_row + row} has a null at position {element - offsets[row]}; "
                f"{_NULL_ADVICE}"
            )
        if not _is_list(values.type):
            break
        widths = np.diff(_offsets(values)) if len(values) else np.zeros(1, np.int64)
        if (widths != widths[0]).any():
            raise UnsupportedError(
                f"the inner lists of {chunk.type} differ in length; only the outer ones may"
            )
        shape.append(getattr(values.type, "list_size", int(widths[0])))
        values = values.flatten()
    # Lists that are all empty have the null type, and no say in the dtype.
    flat = np.empty(0, bool) if pa.types.is_null(values.type) else values.to_numpy(False)
    return flat.reshape(shape), offsets[:-1], offsets[1:]


def read_segments(array: Any) -> list[tuple[Array, Array, Array]]:
    """At least one segment of values, starts and stops, as ItemTable.from_runs takes them."""
    if not _is_list(array.type):
        raise UnsupportedError(f"an Arrow array of {array.type} has no rows; give a list array")
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    segments, first_row = [], 0
    for chunk in chunks or [pa.array([], array.type)]:
        segments.append(_segment(chunk, first_row))
        first_row += len(chunk)
    return segments
