"""The elements of Arrow arrays that have no children, as NumPy arrays of the matching dtype.

Types go by the format strings of Arrow's C data interface. nanoarrow's own conversion to Python
is not used, because it drops nanoseconds and the sign of a decimal.
"""

import datetime
import struct
import sys
from decimal import Decimal
from typing import Any

import numpy as np

from tensorfill._errors import UnsupportedError
from tensorfill._sources.arrow.buffers import (
    BYTE,
    INT32,
    INT64,
    Picks,
    pick_bits,
    pick_numbers,
    read_buffer,
    shifted,
)
from tensorfill._types import Array, DType

_UNITS = {"s": "s", "m": "ms", "u": "us", "n": "ns"}
# The buffer of each of these formats is a NumPy array as it stands.
BUFFER_DTYPES: dict[str, DType] = {
    **dict(zip("cCsSiI", map(np.dtype, ("i1", "u1", "i2", "u2", "i4", "u4")), strict=True)),
    **dict(zip("lLefg", map(np.dtype, ("i8", "u8", "f2", "f4", "f8")), strict=True)),
    "tdm": np.dtype("M8[ms]"),
    **{f"ts{code}": np.dtype(f"M8[{unit}]") for code, unit in _UNITS.items()},
    **{f"tD{code}": np.dtype(f"m8[{unit}]") for code, unit in _UNITS.items()},
}
_LONGEST_INLINE_STRING = 12


def text_array(values: list[Any], kind: type) -> Array:
    """Return fixed-width text, or objects if a value ends in NUL, which NumPy would drop."""
    nul = "\0" if kind is str else b"\0"
    return np.array(values, object if any(each.endswith(nul) for each in values) else kind)


def object_array(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _fixed_bytes(array: Any, size: int, picks: Picks) -> list[bytes]:
    items: list[bytes] = pick_numbers(array, 1, np.dtype((np.void, size)), picks).tolist()
    return items


def _offset_bytes(array: Any, offset_dtype: DType, picks: Picks) -> list[bytes]:
    starts = pick_numbers(array, 1, offset_dtype, picks).tolist()
    stops = pick_numbers(array, 1, offset_dtype, shifted(picks, 1)).tolist()
    if not starts:
        return []
    size = pick_numbers(array, 1, offset_dtype, range(len(array), len(array) + 1)).item()
    data = read_buffer(array, 2, BYTE, 0, size).data
    return [data[start:stop].tobytes() for start, stop in zip(starts, stops, strict=True)]


def _viewed_bytes(array: Any, picks: Picks) -> list[bytes]:
    """Each string has a 16-byte header, which holds a short one and points to a longer one."""
    headers = _fixed_bytes(array, 16, picks)
    if not headers:
        return []
    # The data buffers follow the validity and the headers. The last buffer lists their sizes.
    sizes = read_buffer(array, -1, INT64, 0, array.n_buffers - 3).tolist()
    data = [read_buffer(array, 2 + index, BYTE, 0, size).data for index, size in enumerate(sizes)]
    items = []
    for header in headers:
        size, _, buffer, start = struct.unpack("4i", header)
        is_inline = size <= _LONGEST_INLINE_STRING
        items.append(
            header[4 : 4 + size] if is_inline else bytes(data[buffer][start : start + size])
        )
    return items


def _text(format: str, array: Any, picks: Picks, is_boxed: bool) -> Array:
    if format[0] == "v":
        items = _viewed_bytes(array, picks)
    else:
        items = _offset_bytes(array, INT32 if format.islower() else INT64, picks)
    if format[-1] in "zZ":
        return object_array(items) if is_boxed else text_array(items, bytes)
    try:
        texts = [item.decode() for item in items]
    except UnicodeDecodeError:
        raise UnsupportedError(
            "an Arrow string is not UTF-8", "cast the column to binary"
        ) from None
    return object_array(texts) if is_boxed else text_array(texts, str)


def _decimals(parameters: str, array: Any, picks: Picks) -> Array:
    _, scale, bits, *_ = map(int, f"{parameters},128".split(","))
    items = _fixed_bytes(array, bits // 8, picks)
    digits = (int.from_bytes(item, sys.byteorder, signed=True) for item in items)
    return object_array([Decimal(f"{each}e{-scale}") for each in digits])


def _times_of_day(code: str, array: Any, picks: Picks) -> Array:
    ticks = pick_numbers(array, 1, INT32 if code in "sm" else INT64, picks)
    if code == "n" and (ticks % 1000).any():
        raise UnsupportedError("datetime.time has no nanoseconds", "cast the column to a duration")
    durations = ticks.astype(f"m8[{_UNITS[code]}]").astype("m8[us]").tolist()
    return object_array([(datetime.datetime.min + each).time() for each in durations])


def read_leaf(format: str, array: Any, picks: Picks, is_boxed: bool = False) -> Array:
    """Return the chosen elements, none of which is null. A time with a zone comes as UTC.

    With `is_boxed`, text comes as objects. At one width, a single long string makes all as large.
    """
    kind, _, parameters = format.partition(":")
    if kind in BUFFER_DTYPES:
        return pick_numbers(array, 1, BUFFER_DTYPES[kind], picks)
    match kind:
        case "n":
            return np.empty(0, object)
        case "b":
            return pick_bits(array, 1, picks)
        case "u" | "U" | "vu" | "z" | "Z" | "vz":
            return _text(kind, array, picks, is_boxed)
        case "w":
            return text_array(_fixed_bytes(array, int(parameters), picks), bytes)
        case "d":
            return _decimals(parameters, array, picks)
        case "tdD":
            return pick_numbers(array, 1, INT32, picks).astype("M8[D]")
        case "tts" | "ttm" | "ttu" | "ttn":
            return _times_of_day(kind[-1], array, picks)
    raise UnsupportedError(f"Arrow's type {format!r} has no NumPy dtype", "cast the column first")
