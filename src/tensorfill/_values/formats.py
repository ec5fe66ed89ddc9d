"""How each numeric dtype lays out its values.

The table is explicit because `dtype.kind` misleads: bfloat16 and int4 are of kind "V".
"""

from typing import NamedTuple

import ml_dtypes
import numpy as np

from tensorfill import _native
from tensorfill._types import DType


class IntegerFormat(NamedTuple):
    low: int
    high: int
    is_bool: bool = False


class FloatFormat(NamedTuple):
    """Magnitudes are counted in codes: 0 is the smallest, and `max_code` the largest finite one."""

    mantissa_bits: int
    min_exponent: int
    sign_bit: int  # 0 when unsigned.
    max_code: int
    nan_code: int = 0  # 0 when there is none. The sign bit alone in formats without -0.0.
    infinity_code: int = 0
    has_zero: bool = True

    @property
    def has_negative_zero(self) -> bool:
        return self.sign_bit not in (0, self.nan_code)


class ComplexFormat(NamedTuple):
    part: DType


Format = IntegerFormat | FloatFormat | ComplexFormat


def _ieee(exponent_bits: int, mantissa_bits: int) -> FloatFormat:
    sign_bit = 1 << (exponent_bits + mantissa_bits)
    infinity = sign_bit - (1 << mantissa_bits)
    min_exponent = 2 - (1 << (exponent_bits - 1))
    quiet_nan = infinity | 1 << (mantissa_bits - 1)
    return FloatFormat(mantissa_bits, min_exponent, sign_bit, infinity - 1, quiet_nan, infinity)


FLOAT32 = _ieee(8, 23)
FLOAT64 = _ieee(11, 52)
X87 = _ieee(15, 63)

_FLOATS = {
    "float16": _ieee(5, 10),
    "float32": FLOAT32,
    "float64": FLOAT64,
    "bfloat16": _ieee(8, 7),
    "float8_e3m4": _ieee(3, 4),
    "float8_e4m3": _ieee(4, 3),
    "float8_e5m2": _ieee(5, 2),
    "float8_e4m3fn": FloatFormat(3, -6, 0x80, 0x7E, nan_code=0x7F),
    "float8_e4m3fnuz": FloatFormat(3, -7, 0x80, 0x7F, nan_code=0x80),
    "float8_e4m3b11fnuz": FloatFormat(3, -10, 0x80, 0x7F, nan_code=0x80),
    "float8_e5m2fnuz": FloatFormat(2, -15, 0x80, 0x7F, nan_code=0x80),
    "float8_e5m3fnu": FloatFormat(3, -14, 0, 0xFE, nan_code=0xFF),
    "float8_e8m0fnu": FloatFormat(0, -127, 0, 0xFE, nan_code=0xFF, has_zero=False),
    "float6_e2m3fn": FloatFormat(3, 0, 0x20, 0x1F),
    "float6_e3m2fn": FloatFormat(2, -2, 0x20, 0x1F),
    "float4_e2m1fn": FloatFormat(1, 0, 0x8, 0x7),
}
_COMPLEX_PARTS = {
    "complex32": "float16",
    "bcomplex32": "bfloat16",
    "complex64": "float32",
    "complex128": "float64",
    "clongdouble": "longdouble",
}
# By mantissa bits. PowerPC's pair of doubles is left out.
_LONG_DOUBLES = {52: FLOAT64, 63: X87, 112: _ieee(15, 112)}


def _build_table() -> dict[type, Format]:
    named: dict[str, Format] = {"bool": IntegerFormat(0, 1, is_bool=True), **_FLOATS}
    for bits in (1, 2, 4, 8, 16, 32, 64):
        named[f"int{bits}"] = IntegerFormat(-(1 << bits - 1), (1 << bits - 1) - 1)
        named[f"uint{bits}"] = IntegerFormat(0, (1 << bits) - 1)
    named |= {"longlong": named["int64"], "ulonglong": named["uint64"]}
    if long_double := _LONG_DOUBLES.get(np.finfo(np.longdouble).nmant):
        named["longdouble"] = long_double
    named |= {
        name: ComplexFormat(np.dtype(part))
        for name, part in _COMPLEX_PARTS.items()
        if part in named
    }
    # Older releases of ml_dtypes lack some of the names.
    types = {name: vars(ml_dtypes).get(name) or vars(np).get(name) for name in named}
    return {scalar_type: named[name] for name, scalar_type in types.items() if scalar_type}


FORMATS = _build_table()


def format_of(dtype: DType) -> Format | None:
    return None if dtype.names else FORMATS.get(dtype.type)


def code_from_bytes(data: bytes, format: FloatFormat) -> int:
    code = int.from_bytes(data, "little")
    if format == X87:  # It stores the leading bit, and its last bytes are padding.
        return (code >> 64 & 0xFFFF) << 63 | code & ((1 << 63) - 1)
    return code


def code_to_bytes(code: int, format: FloatFormat, size: int) -> bytes:
    if format == X87:
        top = code >> 63
        code = top << 64 | bool(top & 0x7FFF) << 63 | code & ((1 << 63) - 1)
    return code.to_bytes(size, "little")


def _register_with_native(dtype: DType, format: Format) -> None:
    number = format.part if isinstance(format, ComplexFormat) else dtype
    format, size = FORMATS[number.type], number.itemsize
    if isinstance(format, IntegerFormat):
        kind = 0 if format.is_bool else 1
        _native.register_format(dtype, kind, size, -format.low, format.high, 0, 0, 0, 0)
    elif isinstance(format, FloatFormat) and format.has_zero and size <= 8:
        _native.register_format(
            dtype,
            2,
            size,
            format.sign_bit,
            format.max_code,
            format.mantissa_bits,
            format.min_exponent,
            format.nan_code,
            format.infinity_code,
        )


for _type, _format in FORMATS.items():
    _register_with_native(np.dtype(_type), _format)
