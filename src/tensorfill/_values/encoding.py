"""One value as one item of a dtype that is neither a record nor an object.

An error's reason continues a sentence about the value, and the caller says which value that is.
"""

import datetime
import numbers
from typing import Any

import numpy as np

from tensorfill._errors import Advice, FillValueError, UnsupportedError
from tensorfill._imports import load
from tensorfill._types import Array, Cast, DType
from tensorfill._values import rounding
from tensorfill._values.dtypes import is_integer
from tensorfill._values.exact import Real, to_exact
from tensorfill._values.formats import (
    FORMATS,
    ComplexFormat,
    FloatFormat,
    IntegerFormat,
    code_to_bytes,
)
from tensorfill._values.symbols import LOWEST, Limit, Scaled


def to_text(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)  # An enum member's str() would be its name.
    if isinstance(value, bytes | bytearray):
        if not value.isascii():
            raise FillValueError("is not ASCII", "decode it first")
        return value.decode()
    if isinstance(value, numbers.Number | np.generic | datetime.date):
        try:
            return str(value)
        except ValueError:
            raise FillValueError("has too many digits to print", "give a string") from None
    raise FillValueError("is not text", "give a string, bytes or a number")


def to_raw_bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, np.void):
        return value.tobytes()
    text = to_text(value)
    if not text.isascii():
        raise FillValueError("is not ASCII", "encode it first, or use a str dtype")
    return text.encode()


def _fit(data: bytes, dtype: DType, cast: Cast, character_size: int) -> bytes:
    if len(data) > dtype.itemsize and not rounding.may_cut(cast):
        raise FillValueError(
            f"has length {len(data) // character_size}, and {dtype} holds "
            f"{dtype.itemsize // character_size}",
            "use a wider dtype",
            Advice("to cut it", "cast", "truncate"),
        )
    return data[: dtype.itemsize].ljust(dtype.itemsize, b"\0")


def _real_bytes(real: Real | Limit, dtype: DType, cast: Cast, named: DType) -> bytes:
    format = FORMATS[dtype.type]
    if isinstance(format, FloatFormat):
        if isinstance(real, Limit):
            code = rounding.limit_codes(format)[real is not LOWEST]
        else:
            code = rounding.to_float_code(real, format, cast, named)
        return code_to_bytes(code, format, dtype.itemsize)
    assert isinstance(format, IntegerFormat)
    if isinstance(real, Limit):
        return _integer_bytes(format.low if real is LOWEST else format.high, format, dtype)
    return _integer_bytes(rounding.to_integer(real, format, cast, named), format, dtype)


def _integer_bytes(number: int, format: IntegerFormat, dtype: DType) -> bytes:
    # int4 and its kin take a whole byte and keep the high bits zero.
    return (number & (format.high - format.low)).to_bytes(dtype.itemsize, "little")


def _number_parts(value: Any, dtype: DType, cast: Cast) -> list[bytes]:
    format = FORMATS[dtype.type]
    if isinstance(value, Scaled) and isinstance(format, IntegerFormat):
        return [_integer_bytes(value._level(format), format, dtype)]
    real, imaginary = (value, Real(False, 0)) if isinstance(value, Limit) else to_exact(value)
    if isinstance(format, ComplexFormat):
        return [_real_bytes(part, format.part, cast, dtype) for part in (real, imaginary)]
    if not imaginary.is_zero:
        raise FillValueError(f"has an imaginary part, and {dtype} is real", "use a complex dtype")
    return [_real_bytes(real, dtype, cast, dtype)]


def _item_bytes(value: Any, dtype: DType, cast: Cast) -> bytes:
    if dtype.type in FORMATS:
        parts = _number_parts(value, dtype, cast)
    elif dtype.kind in "mM":
        times = load("tensorfill._values.times")
        if isinstance(value, Limit):
            ticks = times.TICKS.low if value is LOWEST else times.TICKS.high
        else:
            ticks = times.to_ticks(value, dtype, cast)
        parts = [ticks.to_bytes(8, "little", signed=True)]
    elif dtype.kind == "U":
        encoding = "utf-32-le" if dtype.isnative else "utf-32-be"
        return _fit(to_text(value).encode(encoding, "surrogatepass"), dtype, cast, 4)
    elif dtype.kind == "S":
        return _fit(to_raw_bytes(value), dtype, cast, 1)
    elif issubclass(dtype.type, np.void):
        is_zero = isinstance(value, int) and value == 0  # Zero is the default pad value.
        if not (is_zero or isinstance(value, bytes | bytearray | np.void)):
            raise FillValueError(f"is not bytes, which is all that {dtype} holds")
        return _fit(b"" if is_zero else to_raw_bytes(value), dtype, cast, 1)
    else:
        raise UnsupportedError(f"tensorfill does not know how {dtype} stores its values")
    return b"".join(part if dtype.isnative else part[::-1] for part in parts)


def _is_nan(value: Any) -> bool:
    # Comparing other objects, such as pandas' NA, need not give a bool.
    return isinstance(value, numbers.Number | np.generic) and bool(value != value)


def encode_item(value: Any, dtype: DType, cast: Cast) -> Array:
    """Return the value as a 0-d array, which may be read-only."""
    if dtype.kind == "T":
        missing = getattr(dtype, "na_object", "")
        is_missing = value is missing or (isinstance(missing, float) and _is_nan(value))
        if is_missing or value is not None:
            try:
                return np.array(missing if is_missing else to_text(value), dtype)
            except UnicodeEncodeError:
                raise FillValueError(
                    "has a surrogate, which UTF-8 lacks", "use a str dtype"
                ) from None
    if value is None:
        raise FillValueError("is unset", f"give a value that {dtype} can hold")
    if isinstance(value, Scaled) and not is_integer(dtype):
        raise FillValueError(f"needs an integer dtype, not {dtype}")
    if isinstance(value, Limit) and dtype.type not in FORMATS and dtype.kind not in "mM":
        raise FillValueError(f"has no meaning for {dtype}, which has no limits", "give a value")
    return np.ndarray((), dtype, _item_bytes(value, dtype, cast))
