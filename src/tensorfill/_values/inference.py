"""The dtype that values choose when the caller names none, or one without a size or a unit."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._errors import Advice, FillValueError, UnsupportedError, Where, quote
from tensorfill._imports import load
from tensorfill._types import Array, DType
from tensorfill._values.encoding import to_raw_bytes, to_text
from tensorfill._values.formats import FloatFormat, IntegerFormat, format_of
from tensorfill._values.losses import Part, find_changed, holds_all_of
from tensorfill._values.nested import Elements, ReadTensor, read_nested
from tensorfill._values.symbols import Limit, Scaled

_INT64, _UINT64, _OBJECT = np.dtype(np.int64), np.dtype(np.uint64), np.dtype(object)
GIVE_A_DTYPE = Advice("give a dtype", "dtype", otherwise="convert the values to one dtype")


def _split_integers(values: list[Any]) -> list[tuple[DType, Part]]:
    """Divide Python integers between int64 and uint64. No dtype but object holds wider ones."""
    for dtype in (_INT64, _UINT64):
        numbers = np.empty(len(values), dtype)
        if _native.convert(numbers, values, "exact", 0) == len(values):
            return [(dtype, numbers)]
    try:
        values = list(map(operator.index, values))
    except TypeError:
        return [(_OBJECT, values)]
    if min(values) < -(2**63) or max(values) >= 2**64:
        return [(_OBJECT, values)]
    signed = np.array([value for value in values if value < 2**63], _INT64)
    unsigned = np.array([value for value in values if value >= 2**63], _UINT64)
    return [(part.dtype, part) for part in (signed, unsigned) if len(part)]


def _split_one_type(kind: type, values: list[Any]) -> list[tuple[DType, Part]]:
    if issubclass(kind, Limit | Scaled):
        raise FillValueError(f"{values[0]!r} depends on the dtype", Advice("pass dtype", "dtype"))
    if issubclass(kind, np.generic):
        by_dtype = defaultdict(list)
        for value in values:
            by_dtype[value.dtype].append(value)
        return list(by_dtype.items())
    for text in (str, bytes):
        if issubclass(kind, text):
            return [(np.dtype((text, max(1, *map(len, values)))), values)]
    for number in (bool, float, complex):
        if issubclass(kind, number):
            return [(np.dtype(number), values)]
    return _split_integers(values) if hasattr(kind, "__index__") else [(_OBJECT, values)]


def _split_by_dtype(flat: list[Any]) -> list[tuple[DType, Part]]:
    """Return each dtype that the Python values have on their own, with the values that have it."""
    if len(set(map(type, flat))) == 1:
        return _split_one_type(type(flat[0]), flat)
    by_type = defaultdict(list)
    for value in flat:
        by_type[type(value)].append(value)
    return [pair for kind, values in by_type.items() for pair in _split_one_type(kind, values)]


def split_by_dtype(values: Array | Elements) -> list[tuple[DType, Part]]:
    return (
        _split_by_dtype(values.flat) if isinstance(values, Elements) else [(values.dtype, values)]
    )


def dtypes_of(values: Array | Elements) -> list[DType]:
    return [dtype for dtype, _ in split_by_dtype(values)]


def promotion_of(dtypes: Iterable[DType]) -> DType | None:
    """Return NumPy's promotion, or None if there is none or it would make text of numbers."""
    distinct = list(dict.fromkeys(dtypes))
    if len(distinct) == 1:
        return distinct[0]
    try:
        common: DType = reduce(np.promote_types, distinct)
    except (TypeError, OverflowError):
        return None
    if common.kind in "US" and any(format_of(dtype) for dtype in distinct):
        return None
    # ml_dtypes lets a float8 absorb an int8, most of whose values it cannot hold.
    is_tiny_float = common.itemsize == 1 and isinstance(format_of(common), FloatFormat)
    return np.dtype(np.float32) if is_tiny_float else common


def common_dtype(dtypes: Collection[DType]) -> DType:
    """Return the promotion of the dtypes, which may not hold every value."""
    if (common := promotion_of(dtypes)) is None:
        names = ", ".join(map(str, list(dict.fromkeys(dtypes))[:6]))
        raise UnsupportedError(
            f"the values' dtypes ({names}) have none in common",
            GIVE_A_DTYPE._replace(text="pass dtype"),
        )
    return common


def choose_dtype(groups: Iterable[Array | Elements]) -> DType | None:
    """Return a dtype that holds every element of the groups unchanged, or raise.

    Empty groups have no say unless all are empty. Then the arrays among them decide, and with
    only empty lists the result is None.
    """
    parts: defaultdict[DType, list[Part]] = defaultdict(list)
    empty_dtypes: dict[DType, list[Part]] = {}
    flat: list[Any] = []
    for group in groups:
        if isinstance(group, Elements):
            flat += group.flat
        elif group.size:
            parts[group.dtype].append(group)
        else:
            empty_dtypes[group.dtype] = []
    # All lists are read as one, so that it does not matter how the ints are spread over them.
    for dtype, part in _split_by_dtype(flat):
        parts[dtype].append(part)
    if not (parts or empty_dtypes):
        return None
    return _exact_dtype(parts or empty_dtypes)


def _exact_dtype(parts: dict[DType, list[Part]]) -> DType:
    """Return the first promotion of the parts' dtypes that changes none of their elements."""
    if len(parts) == 1:
        return next(iter(parts))
    promoted = common_dtype(parts)
    candidates = [promoted]
    # NumPy joins uint64 and signed integers as floats, though one of the two mostly holds all.
    if promoted.kind == "f" and all(isinstance(format_of(each), IntegerFormat) for each in parts):
        candidates = [_UINT64, _INT64, promoted]
    for dtype in candidates:
        at_risk = (each for source, each in parts.items() if not holds_all_of(dtype, source))
        found = (find_changed(each, dtype) for each in at_risk)
        if (changed := next((each for each in found if each is not None), None)) is None:
            return dtype
    names = ", ".join(map(str, list(parts)[:6]))
    shown = changed.item() if isinstance(changed, np.integer) else changed
    raise FillValueError(
        f"the values' dtypes ({names}) join as {promoted}, which would change {quote(shown)}",
        GIVE_A_DTYPE,
    )


def widen_for(pad_value: Any, dtype: DType, read_tensor: ReadTensor) -> DType:
    """Return a dtype that tensorfill chose, made wider if it is text and the pad value needs it."""
    if dtype.kind not in "US" or pad_value is None:
        return dtype
    values = read_nested(pad_value, read_tensor, Where("fill_value"))
    if not isinstance(values, Elements):  # The text counts, and not the width of its array.
        values = Elements(values.shape, list(values.flat))
    needed = close_dtype(dtype, [values])
    return needed if needed.itemsize > dtype.itemsize else dtype


def is_open(dtype: DType) -> bool:
    """Return whether the dtype leaves its size or its time unit to the value."""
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
                continue  # Storing the value raises the error.
    if dtype.kind in "mM":
        return common_dtype([dtype, *needed]).newbyteorder("=" if dtype.isnative else "S")
    size = max((each.itemsize // (4 if each.kind == "U" else 1) for each in needed), default=1)
    return np.dtype(f"{dtype.byteorder}{dtype.kind}{max(size, 1)}")


def _needed_by(value: Any, dtype: DType) -> DType:
    if dtype.kind in "mM":
        needed: DType = load("tensorfill._values.times:dtype_of")(value, dtype.type)
        return needed
    return np.dtype((dtype.type, len(to_text(value) if dtype.kind == "U" else to_raw_bytes(value))))
