"""The cast table for numbers: one rounding, from the exact value to the dtype's bits.

An error's message continues a sentence about the value; the caller supplies the beginning.
"""

import typing

from tensorfill._errors import Advice, FillValueError, read_choice
from tensorfill._imports import load
from tensorfill._types import Cast
from tensorfill._values.exact import Real, from_code
from tensorfill._values.formats import FloatFormat, IntegerFormat

CASTS = ("exact", "checked", "truncate", "saturate")
# This mode is not part of the Cast type, because users cannot ask for it.
_CHECKED_DATA = typing.cast(Cast, "checked_data")


def check_cast(cast: object) -> None:
    read_choice(cast, "cast", CASTS, FillValueError)


def for_data(cast: Cast) -> Cast:
    """Return the mode for the elements of data, where "checked" lets a value round to zero.

    A constant that vanishes is a mistake, but any real data has a tiny element sooner or later.
    """
    return _CHECKED_DATA if cast == "checked" else cast


def may_cut(cast: Cast) -> bool:
    return cast in ("truncate", "saturate")


def _no_nan(dtype: object) -> FillValueError:
    return FillValueError(f"is NaN, which {dtype} cannot hold", "choose a dtype that has NaN")


def _outside(dtype: object, low: object, high: object) -> FillValueError:
    return FillValueError(
        f"is outside {dtype} [{low}, {high}]", Advice("clamps it", "cast", "saturate")
    )


def to_integer(real: Real, format: IntegerFormat, cast: Cast, dtype: object) -> int:
    if real.special == "nan":
        raise _no_nan(dtype)
    if format.is_bool:
        is_one = real.numerator == real.denominator and not real.negative
        if not (real.is_zero or is_one or may_cut(cast)):
            raise FillValueError(
                "is neither 0 nor 1", Advice("stores it in bool as True", "cast", "truncate")
            )
        return int(not real.is_zero)

    limit = format.low if real.negative else format.high
    # Comparing lengths first spares a long division of huge numbers.
    if not real.special and real.numerator.bit_length() - real.denominator.bit_length() < 128:
        whole, rest = divmod(real.numerator, real.denominator)
        if whole <= abs(limit):
            if rest and not may_cut(cast):
                raise FillValueError(
                    f"has a fraction, which {dtype} cannot hold",
                    Advice("cuts it off", "cast", "truncate"),
                )
            return -whole if real.negative else whole
    if cast != "saturate":
        raise _outside(dtype, format.low, format.high)
    return limit


def nearest_code(real: Real, format: FloatFormat) -> tuple[int, bool]:
    """Return the code nearest to a finite non-zero magnitude, and whether it is exact.

    The code may lie outside the format's range; the caller checks that.
    """
    numerator, denominator = real.numerator, real.denominator
    exponent = numerator.bit_length() - denominator.bit_length()
    if numerator << max(-exponent, 0) < denominator << max(exponent, 0):
        exponent -= 1
    if format.has_zero:
        exponent = max(exponent, format.min_exponent)
    shift = format.mantissa_bits - exponent
    denominator <<= max(-shift, 0)
    steps, rest = divmod(numerator << max(shift, 0), denominator)
    code = (exponent - format.min_exponent << format.mantissa_bits) + steps - (not format.has_zero)
    rounds_up = 2 * rest > denominator or (2 * rest == denominator and code % 2 == 1)
    return code + rounds_up, rest == 0


def limit_codes(format: FloatFormat) -> tuple[int, int]:
    return format.sign_bit and format.sign_bit | format.max_code, format.max_code


def _show(code: int, format: FloatFormat) -> str:
    real, digits = from_code(code, format), load("decimal:Context")(prec=8)
    return f"{'-' * real.negative}{digits.divide(real.numerator, real.denominator):g}"


def to_float_code(real: Real, format: FloatFormat, cast: Cast, dtype: object) -> int:
    if real.origin and real.origin[0] == format:
        return real.origin[1]
    sign = format.sign_bit if real.negative else 0
    zero = sign if format.has_negative_zero else 0
    fits_sign = bool(sign) or not real.negative
    if real.special == "nan":
        if not format.nan_code:
            raise _no_nan(dtype)
        return format.nan_code | sign
    if real.special == "inf" and format.infinity_code:
        return format.infinity_code | sign
    if real.is_zero and format.has_zero:
        return zero

    too_low = real.negative or real.is_zero
    if real.numerator:
        code, is_exact = nearest_code(real, format)
        if code == 0 and format.has_zero:
            if not (may_cut(cast) or cast == _CHECKED_DATA):
                raise FillValueError(
                    f"rounds to zero in {dtype}, whose smallest step is {_show(1, format)}",
                    Advice("stores the zero", "cast", "truncate"),
                )
            return zero
        if 0 <= code <= format.max_code and fits_sign:
            if cast == "exact" and not is_exact:
                raise FillValueError(
                    f"lies between two values of {dtype}",
                    Advice(f"rounds it to {_show(code | sign, format)}", "cast", "checked"),
                )
            return code | sign
        too_low |= code < 0

    lowest, highest = limit_codes(format)
    if cast != "saturate":
        raise _outside(dtype, _show(lowest, format), _show(highest, format))
    return lowest if too_low else highest
