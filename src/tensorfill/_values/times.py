"""Dates and durations as counts of a dtype's unit. NumPy's own casts wrap around silently."""

import datetime
import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from tensorfill._errors import Advice, FillValueError
from tensorfill._types import Cast, DType
from tensorfill._values.exact import from_ratio, to_exact
from tensorfill._values.formats import IntegerFormat
from tensorfill._values.rounding import may_cut, to_integer

NOT_A_TIME = -(2**63)
TICKS = IntegerFormat(NOT_A_TIME + 1, 2**63 - 1)

_DAY = 86_400
_SECONDS = {"W": Fraction(7 * _DAY), "D": Fraction(_DAY), "h": Fraction(3600), "m": Fraction(60)}
_SECONDS |= {
    unit: Fraction(1, 1000**power)
    for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
}
_MONTHS = {"Y": 12, "M": 1}
# The calendar repeats every 400 years, which brings any date into the datetime module's range.
_CYCLE_MONTHS, _CYCLE_DAYS = 4800, 146_097
_EPOCH = datetime.datetime(1970, 1, 1)
# Each part needs the one before it. Eight bare digits would be read as a year, so a lone year
# has four.
_ISO = r"""(?ax)
    ( -?\d{4} | -?\d{4,11}-\d\d
      (?: -\d\d (?P<time> [T ]\d\d (?: :\d\d (?P<seconds> :\d\d )? )? )? )? )
    (?(seconds) (?: \.(?P<fraction> \d{1,40} ) )? )
    (?(time) (?P<zone> Z | [+-] (?:[01]\d|2[0-3]) :? [0-5]\d )? )
"""


def _first_day(month: int) -> int:
    cycles, month = divmod(month, _CYCLE_MONTHS)
    start = datetime.datetime(1970 + month // 12, month % 12 + 1, 1)
    return cycles * _CYCLE_DAYS + (start - _EPOCH).days


def _months_at(seconds: Fraction) -> Fraction:
    cycles, day = divmod(seconds // _DAY, _CYCLE_DAYS)
    date = _EPOCH + datetime.timedelta(days=day)
    month = cycles * _CYCLE_MONTHS + (date.year - 1970) * 12 + date.month - 1
    return month + (seconds / _DAY - _first_day(month)) / 31


def _seconds_of(duration: datetime.timedelta) -> Fraction:
    return Fraction(duration // datetime.timedelta(microseconds=1), 10**6)


def _parse_date(text: str) -> Fraction:
    # NumPy gets whole seconds only: a long fraction would make it choose a unit that overflows.
    match = re.fullmatch(_ISO, text)
    try:
        whole = np.datetime64(match[1], "s") if match else None
    except ValueError:
        whole = None
    if match is None or whole is None:
        raise FillValueError("is not an ISO 8601 time", "write it as in '2024-02-29T12:30:00.5'")
    zone = (match["zone"] or "Z").replace(":", "")
    offset = 0 if zone == "Z" else int(zone[:3]) * 3600 + int(zone[0] + zone[3:]) * 60
    return int(whole.astype(np.int64)) - offset + Fraction(f"0.{match['fraction'] or 0}")


def unit_ratio(source: DType, target: DType) -> Fraction | None:
    """Return how many of the target's units make one of the source's, or None if that varies."""
    (unit, multiple), (other_unit, other_multiple) = map(np.datetime_data, (source, target))
    for lengths in (_SECONDS, _MONTHS):
        if unit in lengths and other_unit in lengths and other_multiple:
            return Fraction(lengths[unit] * multiple, lengths[other_unit] * other_multiple)
    return None


def _without_zone(match: re.Match[str]) -> str:
    """Return an ISO 8601 time as NumPy reads it, in a unit that is fine enough for UTC too."""
    if match["fraction"]:
        return f"{match[1]}.{match['fraction'][:18]}"
    has_zone_minutes = not (match["zone"] or "Z").endswith(("Z", "00"))
    return f"{match[1]}:00" if has_zone_minutes and ":" not in match[1] else match[1]


def dtype_of(value: Any, kind: type[np.generic]) -> DType:
    """Return the datetime64 or timedelta64 dtype whose unit the value needs.

    NumPy is shown only values that have a unit and no zone, because it warns about the others.
    """
    if isinstance(value, datetime.date | datetime.timedelta) and hasattr(value, "to_numpy"):
        value = value.to_numpy()  # NumPy would overlook pandas' nanoseconds.
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value, kind):
        return value.dtype
    if kind is np.timedelta64:
        return np.dtype("m8[us]" if isinstance(value, datetime.timedelta) else kind)
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        match = re.fullmatch(_ISO, value.strip())
        value = match and _without_zone(match)
    elif isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None)
    return (
        np.asarray(value, kind).dtype if isinstance(value, str | datetime.date) else np.dtype(kind)
    )


def _measure(value: Any, is_date: bool) -> tuple[Fraction, str] | None:
    """Return the amount and its unit ("s", "M", or "generic" for a count), or None for NaT."""
    # pandas keeps nanoseconds that its datetime base class does not show.
    if isinstance(value, datetime.date | datetime.timedelta) and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str) and value.strip().lower() == "nat":
        return None
    if isinstance(value, np.datetime64 | np.timedelta64) and np.isnat(value):
        return None
    if isinstance(value, np.timedelta64 | datetime.timedelta) and is_date:
        raise FillValueError("is a duration, not a date", "use a timedelta64 dtype")
    if isinstance(value, np.datetime64 | datetime.date) and not is_date:
        raise FillValueError("is a date, not a duration", "use a datetime64 dtype")

    if isinstance(value, np.datetime64 | np.timedelta64):
        unit, multiple = np.datetime_data(value.dtype)
        count = Fraction(int(value.astype(np.int64)) * multiple)
        if unit in _MONTHS:
            return count * _MONTHS[unit], "M"
        return (count * _SECONDS[unit], "s") if unit in _SECONDS else (count, unit)
    if isinstance(value, datetime.timedelta):
        return _seconds_of(value), "s"
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset() or datetime.timedelta()
        return _seconds_of(value.replace(tzinfo=None) - _EPOCH - offset), "s"
    if isinstance(value, datetime.date):
        return Fraction((value - _EPOCH.date()).days * _DAY), "s"
    if isinstance(value, str) and is_date:
        return _parse_date(value.strip()), "s"

    real, imaginary = to_exact(value)
    if real.special == "nan" or not imaginary.is_zero:
        raise FillValueError("is not a count of time units", "a missing time is 'NaT'")
    count = Fraction(2**64) if real.special else Fraction(real.numerator, real.denominator)
    return -count if real.negative else count, "generic"


def to_ticks(value: Any, dtype: DType, cast: Cast) -> int:
    """Count the dtype's units in the value.

    An error's message continues a sentence about the value.
    """
    is_date = dtype.kind == "M"
    measured = _measure(value, is_date)
    if measured is None:
        return NOT_A_TIME
    amount, given_unit = measured
    unit, multiple = np.datetime_data(dtype)
    if unit == "generic" and (is_date or given_unit != "generic"):
        raise FillValueError(f"needs a unit, which {dtype} lacks", f"name one, as in '{dtype}[s]'")
    if multiple == 0:
        raise FillValueError(
            f"cannot be counted in {dtype}, whose unit is zero", "use a longer one"
        )
    if given_unit != "generic":
        if (given_unit == "M") != (unit in _MONTHS):
            if not is_date:
                raise FillValueError(f"does not fit {dtype}: months have no fixed length")
            amount = (
                _months_at(amount) if unit in _MONTHS else Fraction(_first_day(int(amount)) * _DAY)
            )
        amount /= (_MONTHS.get(unit) or _SECONDS[unit]) * multiple
    if amount.denominator != 1 and not may_cut(cast):
        raise FillValueError(f"is finer than {dtype}", Advice("cuts it", "cast", "truncate"))
    # A date is cut to the period that holds it, a duration toward zero.
    ticks = math.floor(amount) if is_date else math.trunc(amount)
    return to_integer(from_ratio(ticks), TICKS, cast, dtype)
