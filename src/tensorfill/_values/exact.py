"""Numbers as exact ratios. No float arithmetic is used, so the CPU's float state has no say."""

import contextlib
import numbers
import operator
import re
import struct
from typing import Any, Literal, NamedTuple

import numpy as np

from tensorfill._errors import FillValueError, a_type
from tensorfill._imports import is_instance, load
from tensorfill._values.formats import (
    FLOAT64,
    FORMATS,
    ComplexFormat,
    FloatFormat,
    code_from_bytes,
)


class Real(NamedTuple):
    negative: bool
    numerator: int
    denominator: int = 1
    special: Literal["", "inf", "nan"] = ""
    # The float that this came from, so that the same format can keep a NaN's payload.
    origin: tuple[FloatFormat, int] | None = None

    @property
    def is_zero(self) -> bool:
        return not (self.special or self.numerator)


ZERO = Real(False, 0)

# Every format lies well inside 1e±5000, and 12,000 digits settle any tie in binary128. Numbers
# past either get a stand-in that rounds the same way, so no input takes long.
_MAX_DECIMAL_EXPONENT = 5000
_MAX_DIGITS = 12_000

_DIGITS = r"[0-9]++(?:_[0-9]++)*+"
_UNSIGNED = (
    rf"(?:inf(?:inity)?+|nan|(?:{_DIGITS}(?:\.(?:{_DIGITS})?+)?+|\.{_DIGITS})(?:e[+-]?{_DIGITS})?+)"
)
_NUMBER = rf"(?P<real>[+-]?{_UNSIGNED}(?!j))?+(?P<imag>(?(real)[+-]|[+-]?){_UNSIGNED}?j)?"


def from_ratio(numerator: int, denominator: int = 1) -> Real:
    return Real(numerator < 0, abs(numerator), denominator)


def from_code(code: int, format: FloatFormat) -> Real:
    negative, magnitude = bool(code & format.sign_bit), code & (format.sign_bit - 1)
    origin = (format, code)
    if format.nan_code and code == format.nan_code:
        return Real(False, 0, 1, "nan", origin)
    if magnitude > format.max_code:
        return Real(negative, 0, 1, "inf" if magnitude == format.infinity_code else "nan", origin)
    if format.has_zero:
        binade = max((magnitude >> format.mantissa_bits) - 1, 0)
        steps = magnitude - (binade << format.mantissa_bits)
    else:
        binade, steps = magnitude, 1
    exponent = binade + format.min_exponent - format.mantissa_bits
    return Real(negative, steps << max(exponent, 0), 1 << max(-exponent, 0), "", origin)


def _from_float(value: float) -> Real:
    # The compiler of torch 2.10 can interpret struct.unpack, but not int.from_bytes.
    return from_code(struct.unpack("<Q", struct.pack("<d", value))[0], FLOAT64)


def _from_digits(negative: bool, digits: str, exponent: int) -> Real:
    significant = digits.lstrip("0")
    digits = significant.rstrip("0")
    if not digits:
        return Real(negative, 0)
    order = exponent + len(significant)
    if abs(order) > _MAX_DECIMAL_EXPONENT:
        digits, order = "1", _MAX_DECIMAL_EXPONENT * (1 if order > 0 else -1)
    elif len(digits) > _MAX_DIGITS:
        digits = digits[:_MAX_DIGITS] + "1"
    exponent = order - len(digits)
    whole = int(load("decimal:Decimal")(digits))  # int() alone refuses more than 4300 digits.
    return Real(negative, whole * 10 ** max(exponent, 0), 10 ** max(-exponent, 0))


def _parse_real(text: str) -> Real:
    negative, text = text.startswith("-"), text.lstrip("+-").replace("_", "")
    if text.startswith(("inf", "nan", "snan")):
        return Real(negative, 0, 1, "inf" if text[0] == "i" else "nan")
    mantissa, _, power = text.partition("e")
    whole, _, fraction = mantissa.partition(".")
    # Twenty digits are out of every range already, whatever the mantissa's length.
    size = int(power.lstrip("+-").lstrip("0")[:20] or 0)
    exponent = (-size if power.startswith("-") else size) - len(fraction)
    return _from_digits(negative, whole + fraction or "1", exponent)


def parse(text: str) -> tuple[Real, Real]:
    text = text.strip().lower()
    if text in ("true", "false"):
        return Real(False, int(text == "true")), ZERO
    if text.startswith("(") and text.endswith(")"):
        text = text[1:-1].strip()
    match = re.match(_NUMBER, text)
    if not (match and match.end()):
        raise FillValueError("is not a number", "write it as in '-1.5e3', 'inf', 'nan' or '1+2j'")
    if rest := text[match.end() :]:
        advice = "write the decimal point as '.' and no commas" if rest[0] == "," else "remove it"
        raise FillValueError(f"has {rest[:20]!r} after the number", advice)
    real, imaginary = match["real"], match["imag"]
    return _parse_real(real) if real else ZERO, _parse_real(imaginary[:-1]) if imaginary else ZERO


def _from_numpy(value: Any) -> tuple[Real, Real]:
    format = FORMATS[value.dtype.type]
    # The scalars of ml_dtypes have no buffer of their own, so the bytes come from an array.
    data = np.asarray(value).tobytes()
    if isinstance(format, ComplexFormat):
        real, imaginary = np.frombuffer(data, format.part)
        return _from_numpy(real)[0], _from_numpy(imaginary)[0]
    if isinstance(format, FloatFormat):
        return from_code(code_from_bytes(data, format), format), ZERO
    return from_ratio(int(value)), ZERO


def to_exact(value: Any) -> tuple[Real, Real]:
    """Return the real and imaginary parts.

    An error's message continues a sentence about the value.
    """
    if isinstance(value, str):
        return parse(value)
    if isinstance(value, bytes):
        return parse(value.decode("latin-1"))
    if isinstance(value, np.generic):
        if value.dtype.type in FORMATS:
            return _from_numpy(value)
    elif isinstance(value, float):
        return _from_float(value), ZERO
    elif isinstance(value, complex):
        return _from_float(value.real), _from_float(value.imag)
    elif isinstance(value, numbers.Rational):
        return from_ratio(int(value.numerator), int(value.denominator)), ZERO
    elif hasattr(type(value), "__index__"):
        with contextlib.suppress(TypeError):  # Some types are integers only at times.
            return from_ratio(operator.index(value)), ZERO
    elif is_instance(value, "decimal:Decimal"):
        return _parse_real(str(value).lower()), ZERO
    raise FillValueError(f"is {a_type(value)}, not a number", "give a number")
