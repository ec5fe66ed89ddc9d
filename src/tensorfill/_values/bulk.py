"""Whole-array conversions of text and times, which take microseconds an element one by one.

Each returns None unless it is sure to give what `encode_item` gives for every element. The caller
then converts the elements one by one, and that raises any error.
"""

from typing import Any

import numpy as np

from tensorfill._imports import load
from tensorfill._types import Array, Cast, DType
from tensorfill._values.dtypes import is_integer
from tensorfill._values.rounding import may_cut

_TEXT_KINDS = "UST"


def _text(values: Array, dtype: DType, cast: Cast) -> Array | None:
    kinds = values.dtype.kind + dtype.kind
    # NumPy would convert bytes as UTF-8 rather than ASCII, and would print a missing value.
    if kinds in ("TS", "ST") or hasattr(values.dtype, "na_object"):
        return None
    if dtype.kind != "T" and not may_cut(cast):
        room = dtype.itemsize // (4 if dtype.kind == "U" else 1)
        # A trailing NUL is part of a StringDType's text, but str_len does not count it.
        ended = np.strings.add(values, ".") if values.dtype.kind == "T" else values
        if np.strings.str_len(ended).max(initial=0) - (ended is not values) > room:
            return None
    try:
        # NumPy's cast from StringDType ignores the target's byte order.
        native = values.astype(dtype if dtype.isnative else dtype.newbyteorder("="))
        return native.astype(dtype, copy=False)
    except (UnicodeError, TypeError):
        return None


def _times(values: Array, dtype: DType, cast: Cast) -> Array | None:
    times = load("tensorfill._values.times")
    if is_integer(values.dtype):
        is_date_without_unit = dtype.kind == "M" and np.datetime_data(dtype)[0] == "generic"
        fits = int(values.min()) >= times.TICKS.low and int(values.max()) <= times.TICKS.high
        return values.astype(np.int64).astype(dtype) if fits and not is_date_without_unit else None
    ratio = times.unit_ratio(values.dtype, dtype) if values.dtype.kind == dtype.kind else None
    if ratio is None or max(ratio.numerator, ratio.denominator) > times.TICKS.high:
        return None
    is_missing = np.isnat(values)
    ticks = np.where(is_missing, 0, values.view(np.int64))
    if int(np.abs(ticks).max()) * ratio.numerator > times.TICKS.high:
        return None
    whole, rest = np.divmod(ticks * ratio.numerator, ratio.denominator)
    if rest.any() and not may_cut(cast):
        return None
    if dtype.kind == "m":  # A duration is cut toward zero.
        whole += (rest != 0) & (ticks < 0)
    converted: Array = np.where(is_missing, times.NOT_A_TIME, whole).astype(dtype)
    return converted


def convert_in_bulk(values: Array | list[Any], dtype: DType, cast: Cast) -> Array | None:
    """Convert flat values of native byte order, or return None."""
    if len(values) < 2:
        return None
    if isinstance(values, list):
        # A trailing NUL counts toward a string's length, and NumPy would drop it.
        is_text = dtype.kind in _TEXT_KINDS and set(map(type, values)) == {str}
        return (
            _text(np.array(values), dtype, cast)
            if is_text and "\0" not in "".join(values)
            else None
        )
    if values.dtype.kind in "iu" and dtype.kind in _TEXT_KINDS:
        values = values.astype(str)
    if values.dtype.kind in _TEXT_KINDS and dtype.kind in _TEXT_KINDS:
        return _text(values, dtype, cast)
    return _times(values, dtype, cast) if dtype.kind in "mM" and dtype.names is None else None
