"""Whether values survive a promotion. NumPy calls int64 to float64 safe, though it rounds."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tensorfill import _native
from tensorfill._errors import FillValueError
from tensorfill._types import Array, DType
from tensorfill._values.bulk import convert_in_bulk
from tensorfill._values.encoding import encode_item
from tensorfill._values.formats import ComplexFormat, FloatFormat, IntegerFormat, format_of

# Values of one dtype, as an array of any shape or as a list of scalars.
Part: TypeAlias = Array | list[Any]

# NumPy shows times in these units as bare ints when it makes objects of them.
_UNITS_THAT_PYTHON_LACKS = ("ns", "ps", "fs", "as")


@lru_cache(maxsize=256)
def holds_all_of(dtype: DType, source: DType) -> bool:
    """Return whether `dtype`, a promotion of `source`, is sure to hold all of its values."""
    if dtype == source:
        return True
    if dtype.kind == "O":
        return (
            source.kind not in "mM" or np.datetime_data(source)[0] not in _UNITS_THAT_PYTHON_LACKS
        )
    match format_of(dtype), format_of(source):
        case ComplexFormat(part), ComplexFormat(source_part):
            return holds_all_of(part, source_part)
        case ComplexFormat(part), _:
            return holds_all_of(part, source)
        case IntegerFormat() as wide, IntegerFormat() as narrow:
            return wide.low <= narrow.low and narrow.high <= wide.high
        case FloatFormat() as wide, IntegerFormat() as narrow:
            return max(narrow.high, -narrow.low) <= 1 << wide.mantissa_bits + 1
        case FloatFormat() as wide, FloatFormat() as narrow:
            has_range = wide.min_exponent <= narrow.min_exponent and bool(wide.infinity_code)
            return has_range and wide.mantissa_bits >= narrow.mantissa_bits
    return dtype.kind in "UST"


def find_changed(parts: list[Part], dtype: DType) -> Any:
    """Return an element that `dtype` cannot hold exactly, or None. The parts share one dtype."""
    if dtype.kind == "O":  # A list's scalars are stored as they are.
        return next((part.flat[0] for part in parts if isinstance(part, np.ndarray)), None)
    if not parts:
        return None
    values = np.concatenate(parts, axis=None)
    if dtype.names is not None:
        found = (find_changed([values[field]], dtype[field].base) for field in dtype.names)
        return next((each for each in found if each is not None), None)
    if holds_all_of(dtype, values.dtype) or convert_in_bulk(values, dtype, "exact") is not None:
        return None
    scratch, index = np.empty(len(values), dtype), -1
    while (index := _native.convert(scratch, values, "exact", index + 1)) < len(values):
        try:
            encode_item(values[index], dtype, "exact")
        except FillValueError:
            return values[index]
    return None
