"""Spellings of dtypes, their families, and the ones whose items are more than their bytes."""

from typing import Any

import numpy as np

from tensorfill._errors import UnsupportedError, quote
from tensorfill._types import DType
from tensorfill._values.formats import FORMATS, IntegerFormat, format_of

_FAMILY_OF_KIND = {
    "M": "datetime64",
    "m": "timedelta64",
    "U": "str",
    "S": "bytes",
    "V": "void",
    "O": "object",
    "T": "StringDType",
}
_FAMILY_OF_TYPE: dict[type, str] = {number: np.dtype(number).name for number in FORMATS}
# The dtype classes of NumPy, torch, polars, pyarrow and pandas derive from classes of these names.
_DTYPE_BASE_NAMES = ("dtype", "DataType", "ExtensionDtype")

NUMERIC_FAMILIES = tuple(dict.fromkeys(_FAMILY_OF_TYPE.values()))
FIXED_SIZE_FAMILIES = (*NUMERIC_FAMILIES, "datetime64", "timedelta64", "str", "bytes", "void")
ALL_FAMILIES = (*FIXED_SIZE_FAMILIES, "object", "StringDType")
# A mask of these dtypes can be used on its device, without being read back. PyOpenCL's comparisons
# give int8, and its back end checks there that such a mask holds only 0 and 1.
BYTE_MASKS = (np.dtype(np.bool), np.dtype(np.uint8), np.dtype(np.int8))


def _without_dtype_classes(spelling: Any) -> Any:
    """Replace each class such as UInt8DType by its dtype. NumPy reads any class as `object`."""
    if type(spelling) in (list, tuple):
        return type(spelling)(map(_without_dtype_classes, spelling))
    if type(spelling) is dict:
        return {key: _without_dtype_classes(part) for key, part in spelling.items()}
    if not isinstance(spelling, type) or issubclass(spelling, np.generic):
        return spelling
    if spelling is np.dtypes.StringDType:  # Its scalar type is str, which means fixed-width text.
        return spelling()
    if issubclass(spelling, np.dtype) and isinstance(spelling.type, type):
        return np.dtype(spelling.type)
    if any(base.__name__ in _DTYPE_BASE_NAMES for base in spelling.__mro__):
        raise TypeError(f"{spelling.__name__} names no NumPy dtype")
    return spelling


def as_dtype(spelling: Any) -> DType:
    """Return the dtype that a NumPy dtype, its class, a type or a name means."""
    if isinstance(spelling, np.dtype):
        return spelling
    try:
        spelling = _without_dtype_classes(spelling)
        dtype: DType = np.dtype(spelling)
        return dtype
    except (
        TypeError,
        ValueError,
        SyntaxError,
        OverflowError,
        LookupError,
        RecursionError,
    ) as cause:
        advice = "give a dtype of NumPy, ml_dtypes, torch or Paddle, or a name such as 'bfloat16'"
        if isinstance(spelling, str) and spelling == "string":  # The name that TF.js uses.
            advice = "text is 'str', of a fixed width, or 'T', of any length"
        raise UnsupportedError(f"{quote(spelling)} is not a dtype", advice) from cause


def family_of(dtype: DType) -> str:
    """Return the name under which kernels declare a dtype.

    Records are "void", or "object" if a field holds objects.
    """
    if dtype.names is not None:
        return "object" if dtype.hasobject else "void"
    return _FAMILY_OF_TYPE.get(dtype.type) or _FAMILY_OF_KIND.get(dtype.kind, dtype.name)


def is_integer(dtype: DType) -> bool:
    format = format_of(dtype)
    return isinstance(format, IntegerFormat) and not format.is_bool


def live_spans(dtype: DType) -> list[tuple[int, int]]:
    """Return the [start, stop) byte ranges of an item that its fields cover.

    The gaps may be live data: `records[["a", "c"]]` spans field "b".
    """
    base = dtype.base
    if base.fields is None:
        return [(0, dtype.itemsize)]
    spans = sorted(
        (item + offset + start, item + offset + stop)
        for item in range(0, dtype.itemsize, base.itemsize or 1)
        for field, offset, *_ in base.fields.values()
        for start, stop in live_spans(field)
    )
    merged: list[tuple[int, int]] = []
    for start, stop in spans:
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(stop, merged[-1][1]))
        else:
            merged.append((start, stop))
    return merged


def has_holes(dtype: DType) -> bool:
    return dtype.names is not None and live_spans(dtype) != [(0, dtype.itemsize)]
