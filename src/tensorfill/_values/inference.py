"""The dtype that values choose when the caller names none, or one without a size or a unit."""

import operator
from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np

from tensorfill._errors import FillValueError, UnsupportedError
from tensorfill._types import Array, DType
from tensorfill._values.element import to_raw_bytes, to_text
from tensorfill._values.formats import FloatFormat, format_of
from tensorfill._values.nested import Elements
from tensorfill._values.symbols import Limit, Scaled


def _integer_dtype(values: list[Any]) -> DType:
    numbers = list(map(operator.index, values))
    low, high = min(numbers), max(numbers)
    if low < -(2**63) or high >= 2**64:
        return np.dtype(object)
    return np.dtype(np.int64 if high < 2**63 else np.uint64 if low >= 0 else np.float64)


def _dtypes_of_type(kind: type, values: list[Any]) -> Iterable[DType]:
    if issubclass(kind, Limit | Scaled):
        raise FillValueError(f"{values[0]!r} depends on the dtype; pass dtype")
    if issubclass(kind, np.generic):
        return {value.dtype for value in values}
    for text in (str, bytes):
        if issubclass(kind, text):
            return [np.dtype((text, max(1, *map(len, values))))]
    for number in (bool, float, complex):
        if issubclass(kind, number):
            return [np.dtype(number)]
    return [_integer_dtype(values) if hasattr(kind, "__index__") else np.dtype(object)]


def dtypes_of(values: Array | Elements) -> list[DType]:
    if not isinstance(values, Elements):
        return [values.dtype]
    kinds = dict.fromkeys(map(type, values.flat))
    return [
        dtype
        for kind in kinds
        for dtype in _dtypes_of_type(kind, [value for value in values.flat if type(value) is kind])
    ]


def common_dtype(dtypes: Iterable[DType]) -> DType:
    """NumPy's promotion, except that numbers never turn into text."""
    distinct = list(dict.fromkeys(dtypes))
    if len(distinct) == 1:
        return distinct[0]
    names = ", ".join(map(str, distinct[:6]))
    error = UnsupportedError(f"the values' dtypes ({names}) have none in common; pass dtype")
    try:
        common: DType = reduce(np.promote_types, distinct)
    except (TypeError, OverflowError):
        raise error from None
    if common.kind in "US" and any(format_of(dtype) for dtype in distinct):
        raise error
    # ml_dtypes lets a float8 absorb an int8, most of whose values it cannot hold.
    is_tiny_float = common.itemsize == 1 and isinstance(format_of(common), FloatFormat)
    return np.dtype(np.float32) if is_tiny_float else common


def is_open(dtype: DType) -> bool:
    """Whether the dtype leaves its size or its time unit to the value."""
    if dtype.kind in "mM":
        return np.datetime_data(dtype)[0] == "generic"
    return dtype.itemsize == 0 and dtype.names is None


def close_dtype(dtype: DType, groups: Iterable[Array | Elements]) -> DType:
    """Give an open dtype the size or the unit that all the values need."""
    needed = []
    for values in groups:
        if not isinstance(values, Elements) and values.dtype.type is dtype.type:
            needed.append(values.dtype)
            continue
        for value in values.flat if isinstance(values, Elements) else values.ravel():
            try:
                needed.append(_needed_by(value, dtype))
            except (ValueError, TypeError, OverflowError):
                continue  # Storing the value words the error.
    if dtype.kind in "mM":
        return common_dtype([dtype, *needed]).newbyteorder("=" if dtype.isnative else "S")
    size = max((each.itemsize // (4 if each.kind == "U" else 1) for each in needed), default=1)
    return np.dtype(f"{dtype.byteorder}{dtype.kind}{max(size, 1)}")


def _needed_by(value: Any, dtype: DType) -> DType:
    if dtype.kind in "mM":
        from tensorfill._values import times

        return times.dtype_of(value, dtype.type)
    return np.dtype((dtype.type, len(to_text(value) if dtype.kind == "U" else to_raw_bytes(value))))
