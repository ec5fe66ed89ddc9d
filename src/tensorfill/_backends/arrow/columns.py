"""Arrow list arrays as runs of their flat values, with no Python object for a row."""

from typing import Any

import numpy as np
import pyarrow as pa

from tensorfill._errors import FillValueError, UnsupportedError
from tensorfill._types import Array, DType

Segment = tuple[Array, Array, Array]

_NULL_ADVICE = "replace it with fill_null, or drop the row"
_OFFSET_DTYPES: dict[type, DType] = {
    pa.ListType: np.dtype(np.int32),
    pa.LargeListType: np.dtype(np.int64),
}
_LIST_TYPES = (*_OFFSET_DTYPES, pa.FixedSizeListType)
# By Arrow's type id, the types whose buffer is a NumPy array as it stands.
_NUMBER_DTYPES = {pa.from_numpy_dtype(code).id: np.dtype(code) for code in "bBhHiIlLefd"}


def _first_null(array: Any) -> int:
    return int(np.argmax(array.is_null().to_numpy(zero_copy_only=False)))


def _offsets(lists: Any) -> Array:
    """Into `lists.values`, which ignores slicing."""
    kind, first, count = lists.type, lists.offset, len(lists)
    if count == 0:
        return np.zeros(1, np.int64)
    if isinstance(kind, pa.FixedSizeListType):
        return np.arange(first, first + count + 1, dtype=np.int64) * int(kind.list_size)
    # Reading the buffer takes a fifth of the time that to_numpy does.
    dtype = _OFFSET_DTYPES[type(kind)]
    return np.frombuffer(lists.buffers()[1], dtype, count + 1, first * dtype.itemsize).astype("i8")


def _check_no_nulls(values: Any, shape: list[int], offsets: Array, first_row: int) -> None:
    if pa.types.is_dictionary(values.type):  # A null can hide in the dictionary.
        values = values.dictionary_decode()
    if values.null_count:
        element = int(np.unravel_index(_first_null(values), shape)[0])
        row = int(np.searchsorted(offsets, element, "right")) - 1
        raise FillValueError(
            f"row {first_row + row} has a null at position {element - offsets[row]}; {_NULL_ADVICE}"
        )


def _segment(chunk: Any, first_row: int) -> Segment:
    if chunk.null_count:
        raise FillValueError(f"row {first_row + _first_null(chunk)} is null; {_NULL_ADVICE}")
    offsets, values = _offsets(chunk), chunk.values
    dtype = _NUMBER_DTYPES.get(values.type.id)
    if dtype is not None and len(values) and not values.null_count:
        flat = np.frombuffer(
            values.buffers()[1], dtype, len(values), values.offset * dtype.itemsize
        )
        return flat, offsets[:-1], offsets[1:]

    # What lies outside the slice may hold nulls.
    values = values.slice(offsets[0], offsets[-1] - offsets[0])
    offsets -= offsets[0]
    shape = [len(values)]
    _check_no_nulls(values, shape, offsets, first_row)
    while type(values.type) in _LIST_TYPES:
        widths = np.unique(np.diff(_offsets(values)))
        if len(widths) > 1:
            raise UnsupportedError(
                f"the inner lists of {chunk.type} differ in length; only the outer ones may"
            )
        shape.append(getattr(values.type, "list_size", int(widths.sum())))
        values = values.flatten()
        _check_no_nulls(values, shape, offsets, first_row)
    return values.to_numpy(zero_copy_only=False).reshape(shape), offsets[:-1], offsets[1:]


def read_segments(array: Any) -> list[Segment] | None:
    """At least one segment, as ItemTable.from_runs takes them. None if every row is an empty
    list of no type."""
    kind = array.type
    if type(kind) not in _LIST_TYPES:
        raise UnsupportedError(f"an Arrow array of {kind} has no rows; give a list array")
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    segments, first_row = [], 0
    for chunk in chunks or [pa.array([], kind)]:
        segments.append(_segment(chunk, first_row))
        first_row += len(chunk)
    # A chunk without elements cannot show how long its inner lists are.
    model = max((flat for flat, _, _ in segments), key=len)
    segments = [
        (flat if len(flat) else model[:0], starts, stops) for flat, starts, stops in segments
    ]
    is_untyped = segments[0][0].dtype.hasobject and pa.types.is_null(kind.value_type)
    return None if is_untyped else segments
