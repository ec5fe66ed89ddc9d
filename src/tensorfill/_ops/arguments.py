"""Arguments that may be, or hold, tensors of any framework."""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._errors import ShapeError, UnsupportedError, quote
from tensorfill._geometry.shapes import MAX_RANK, as_integer, check_shape
from tensorfill._interop import find_adapter, read_tensor
from tensorfill._types import Array, Cast, DType, Shape
from tensorfill._values import conversion
from tensorfill._values.dtypes import as_dtype, is_integer
from tensorfill._values.formats import format_of
from tensorfill._values.inference import common_dtype, dtypes_of, is_open
from tensorfill._values.nested import Elements, read_nested
from tensorfill._values.symbols import Limit

_MAX_REMEMBERED_LENGTH = 64
_MAX_REMEMBERED_BYTES = 256


def read_value(value: Any, dtype: DType | None, cast: Cast, name: str = "fill_value") -> Array:
    """The value as an array of `dtype`: 0-d for one element, and perhaps the caller's memory."""
    if (common := _native.common_value(value, dtype, cast)) is not None:
        return common
    encoded = conversion.encode(value, dtype, cast, read_tensor, name)
    # LOWEST and "-inf" recur, and the exact rule takes tens of microseconds.
    if type(value) is Limit or (type(value) is str and len(value) <= _MAX_REMEMBERED_LENGTH):
        is_bytes = encoded.dtype.kind in "SUmM" or format_of(encoded.dtype) is not None
        is_settled = dtype is None or not is_open(dtype)
        if is_bytes and is_settled and encoded.nbytes <= _MAX_REMEMBERED_BYTES:
            _native.remember_value(value, dtype, cast, encoded.copy())
    return encoded


def read_dtype(spelling: Any) -> DType | None:
    if spelling is None:
        return None
    dtype = as_dtype(spelling)
    if dtype.shape:
        raise UnsupportedError(f"{dtype} has axes of its own; give {dtype.base} as the dtype")
    return dtype


def read_size(size: Any, name: str) -> int:
    """From an int, or an integer tensor of one element."""
    array = None if isinstance(size, bytes | np.generic) else read_tensor(size)
    if array is not None and array.size == 1 and is_integer(array.dtype):
        return int(array.item())
    return as_integer(size if array is None else array, name)


def read_sizes(shape: Any) -> Shape:
    """The integers of a shape argument, whatever their sign."""
    if isinstance(shape, str | bytes) or shape is None:
        raise ShapeError(f"shape is {quote(shape)}; give an integer or a sequence of them")
    array = None if isinstance(shape, np.generic) else read_tensor(shape)
    if array is not None and array.size and not (is_integer(array.dtype) or array.dtype.hasobject):
        raise ShapeError(f"shape is a tensor of {array.dtype}; give integers")
    if array is not None:
        shape = array.reshape(-1)
    elif not hasattr(shape, "__len__") or isinstance(shape, set | frozenset | dict):
        return (as_integer(shape, "shape"),)
    if len(shape) > MAX_RANK:
        raise ShapeError(f"the shape has {len(shape)} axes; the limit is {MAX_RANK}")
    return tuple(read_size(size, "shape") for size in (shape if array is None else shape.tolist()))


def read_shape(shape: Any, itemsize: int = 1) -> Shape:
    common = _native.common_shape(shape, itemsize)
    return check_shape(read_sizes(shape), itemsize) if common is None else common


def read_integers(given: Any, name: str) -> Array:
    """A new int64 array, from a tensor or nested sequences of any rank."""
    try:
        found = read_nested(given, read_tensor)
    except ShapeError as error:
        raise ShapeError(f"{name} {error}") from None
    if isinstance(found, Elements):
        if not set(map(type, found.flat)) <= {int}:
            found = Elements(found.shape, [as_integer(each, name) for each in found.flat])
        try:
            return np.array(found.flat, np.int64).reshape(found.shape)
        except OverflowError:
            raise ShapeError(f"{name} has a value outside 64 bits") from None
    if found.size and not is_integer(found.dtype):
        raise ShapeError(f"{name} is of {found.dtype}; give integers")
    if found.size and found.dtype.kind == "u" and found.max() >= 2**63:
        raise ShapeError(f"{name} has a value outside 64 bits")
    return found.astype(np.int64, order="C")


def as_tensor(x: Any, name: str) -> Any:
    """A tensor as it is, and numbers or nested sequences as a NumPy array."""
    if find_adapter(x) is not None:
        return x
    try:
        found = read_nested(x, read_tensor)
    except ShapeError as error:
        raise ShapeError(f"{name} {error}") from None
    dtype = common_dtype(dtypes_of(found) or [np.dtype(float)])
    if dtype.kind == "O" and not found.shape:
        raise UnsupportedError(f"{name} is a {type(x).__name__}; give a tensor or a list")
    return conversion.convert(
        found, dtype, "checked", read_tensor, lambda at, text: f"{name}{list(at)} {text}"
    )
