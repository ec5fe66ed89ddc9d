"""Reading the arguments that may be, or hold, tensors of any framework."""

from functools import lru_cache
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import (
    find_backend,
    find_dtype_backend,
    is_symbolic_size,
    read_tensor,
)
from tensorfill._errors import ShapeError, UnsupportedError, a_type, quote
from tensorfill._geometry.shapes import MAX_RANK, as_integer, check_shape, is_concrete
from tensorfill._types import Array, Cast, DType, Operand, Shape, Side
from tensorfill._values import conversion
from tensorfill._values.dtypes import as_dtype, is_integer
from tensorfill._values.inference import choose_dtype
from tensorfill._values.nested import Elements, read_nested
from tensorfill._values.rounding import check_cast
from tensorfill._values.symbols import Limit

_MAX_CACHED_LENGTH = 64
_MAX_CACHED_BYTES = 256
_SIDES = ("right", "left", "center")


def read_value(
    value: Any,
    dtype: DType | None,
    cast: Cast,
    name: str = "fill_value",
    backend: Backend | None = None,
    shape: Shape | None = None,
) -> Operand:
    """The value as a NumPy array of `dtype`: 0-d for one element, and perhaps the caller's memory.

    A tensor of `backend` that is traced or needs a gradient stays a tensor. `shape` is what the
    value must broadcast to, so that a huge one is refused before it is read.
    """
    if type(value) is Limit or (type(value) is str and len(value) <= _MAX_CACHED_LENGTH):
        is_small = dtype is None or (dtype.itemsize <= _MAX_CACHED_BYTES and not dtype.hasobject)
        if is_small and type(cast) is str:
            return _encode_name(value, dtype, cast, name)
    elif "read" in enabled and (encoded := _native.try_value(value, dtype, cast)) is not None:
        return encoded
    if backend is not None and _is_live(value, backend):
        return _read_live_value(value, dtype, cast, name, backend)
    owner = None if dtype is not None and dtype.hasobject else find_backend(value)
    if owner is not None and owner._has_own_result_type and type(value) is not np.ndarray:
        return read_value(owner.to_numpy(value), dtype, cast, name, None, shape)
    limit = shape if shape is None or is_concrete(shape) else None
    return conversion.encode(value, dtype, cast, read_tensor, name, shape=limit)


@lru_cache(maxsize=256)
def _encode_name(value: Limit | str, dtype: DType | None, cast: Cast, name: str) -> Array:
    """LOWEST and "-inf" recur, and exact arithmetic takes tens of microseconds."""
    encoded = conversion.encode(value, dtype, cast, read_tensor, name).copy()
    encoded.flags.writeable = False
    return encoded


def _is_owned(x: Any, backend: Backend) -> bool:
    return find_backend(x) is backend


def _is_live(value: Any, backend: Backend) -> bool:
    """Whether the value is, or is a flat list with, a tensor that must not go through the host."""
    parts = value if type(value) in (list, tuple) else (value,)
    return any(_is_owned(part, backend) and backend._is_live(part) for part in parts)


def _read_live_value(
    value: Any, dtype: DType | None, cast: Cast, name: str, backend: Backend
) -> Operand:
    check_cast(cast)
    if type(value) in (list, tuple):
        first = next(part for part in value if _is_live(part, backend))
        device, dtype = backend.device(first), dtype or backend.dtype(first)
        parts = [
            backend._operators._operand(read_value(each, dtype, cast, name, backend), device)
            for each in value
        ]
        if len({backend.shape(part) for part in parts}) > 1:
            raise ShapeError(f"{name} is not rectangular: its parts differ in shape")
        value = backend._operators._concat([part[None, ...] for part in parts], 0)
    elif dtype is not None and backend.dtype(value) != dtype:
        shape = backend.shape(value)
        value = backend._convert(
            value, dtype, lambda array: read_value(array, dtype, cast, name).reshape(shape)
        )
    is_one_element = all(type(size) is int and size == 1 for size in backend.shape(value))
    return value[(0,) * value.ndim] if value.ndim and is_one_element else value


def dtype_of_operand(value: Operand, backend: Backend) -> DType:
    return value.dtype if isinstance(value, np.ndarray) else backend.dtype(value)


def read_any_dtype(spelling: Any) -> DType:
    """From NumPy's spellings or a framework's own dtype."""
    if (backend := find_dtype_backend(spelling)) is not None:
        return backend._read_dtype(spelling)
    return _dtype_named(spelling) if type(spelling) in (str, type) else as_dtype(spelling)


_dtype_named = lru_cache(maxsize=64)(as_dtype)


def read_dtype(spelling: Any) -> DType:
    """The dtype of single elements."""
    dtype = read_any_dtype(spelling)
    if dtype.shape:
        raise UnsupportedError(f"{dtype} has axes of its own; give {dtype.base} as the dtype")
    return dtype


def read_side(side: Any) -> Side:
    if not (isinstance(side, str) and side in _SIDES):
        raise ShapeError(f"side is {quote(side)}; it must be one of {', '.join(_SIDES)}")
    return side  # type: ignore[return-value]


def read_axis(axis: Any, rank: int, owner: str = "x") -> int:
    """An axis counted from the first."""
    number = as_integer(axis, "axis")
    if not -rank <= number < rank:
        axes = "1 axis" if rank == 1 else f"{rank} axes"
        raise ShapeError(f"axis {quote(number)} is out of range for {owner} of {axes}")
    return number % rank


def read_size(size: Any, name: str) -> int:
    """From an int, or an integer tensor of one element. A tracer's symbolic size stays as it is."""
    if type(size) is int or is_symbolic_size(size):
        return size  # type: ignore[no-any-return]
    array = None if isinstance(size, bytes | np.generic) else read_tensor(size)
    if array is not None and array.size == 1 and is_integer(array.dtype):
        return int(array.item())
    return as_integer(size if array is None else array, name)


def read_count(size: Any, name: str, smallest: int = 0) -> int:
    count = read_size(size, name)
    if count < smallest:
        raise ShapeError(f"{name} is {quote(count)}; it must be at least {smallest}")
    return count


def read_sizes(shape: Any) -> Shape:
    """The integers of a shape argument, whatever their sign."""
    if isinstance(shape, str | bytes) or shape is None:
        raise ShapeError(f"shape is {quote(shape)}; give an integer or a sequence of them")
    if not isinstance(shape, tuple | list) and is_symbolic_size(shape):
        return (shape,)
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
    if "read" in enabled and (sizes := _native.try_shape(shape, itemsize)) is not None:
        return sizes
    sizes = read_sizes(shape)
    check_shape(tuple(size if type(size) is int else 1 for size in sizes), itemsize)
    return sizes


def read_integers(given: Any, name: str) -> Array:
    """A new int64 array, from a tensor or nested sequences of any rank."""
    try:
        found = given if type(given) is np.ndarray else read_nested(given, read_tensor)
    except ShapeError as error:
        raise ShapeError(f"{name} {error}") from None
    if isinstance(found, Elements):
        if not set(map(type, found.flat)) <= {int}:
            found = Elements(found.shape, [as_integer(each, name) for each in found.flat])
        try:
            return np.array(found.flat, np.int64).reshape(found.shape)
        except OverflowError:
            raise ShapeError(f"{name} has a value outside 64 bits") from None
    if found.dtype.kind != "i" and found.size:
        if not is_integer(found.dtype):
            raise ShapeError(f"{name} is of {found.dtype}; give integers")
        if found.dtype.kind == "u" and found.max() >= 2**63:
            raise ShapeError(f"{name} has a value outside 64 bits")
    return found.astype(np.int64, order="C")


def read_indices(given: Any, name: str, backend: Backend) -> Any:
    """As `read_integers`, except that a tensor of an operator `backend` that is traced or on a
    device stays where it is."""
    if not _is_owned(given, backend) or not backend._keeps_indices(given):
        return read_integers(given, name)
    if not is_integer(dtype := backend.dtype(given)):
        raise ShapeError(f"{name} is of {dtype}; give integers")
    operators, signed = backend._operators, backend._dtype_for(np.dtype(np.int64))
    indices = operators._astype(given, signed)
    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        # What has wrapped around must stay too large, and not count from the end.
        largest = operators._constant(np.array(np.iinfo(signed).max, signed), backend.device(given))
        return operators._where(indices < 0, largest, indices)
    return indices


def check_lengths(lengths: Array, longest: int | None = None) -> int:
    """Return the largest of dense int64 lengths, or raise for one that is out of range."""
    lowest, highest = _native.integer_range(lengths)
    if lowest < 0 or (longest is not None and highest > longest):
        is_bad = lengths < 0 if longest is None else (lengths < 0) | (lengths > longest)
        position = np.unravel_index(np.argmax(is_bad), lengths.shape)
        allowed = "zero or more" if longest is None else f"from 0 to {longest}"
        raise ShapeError(
            f"lengths{[int(i) for i in position]} is {lengths[position]}; a length is {allowed}"
        )
    return highest


def as_tensor(x: Any, name: str) -> Any:
    """A tensor as it is, and numbers or nested sequences as a NumPy array."""
    if find_backend(x) is not None:
        return x
    try:
        found = read_nested(x, read_tensor)
    except ShapeError as error:
        raise ShapeError(f"{name} {error}") from None
    dtype = choose_dtype([found]) or np.dtype(float)
    if dtype.kind == "O" and not found.shape:
        raise UnsupportedError(f"{name} is {a_type(x)}; give a tensor or a list")
    return conversion.convert(
        found, dtype, "checked", read_tensor, lambda at, text: f"{name}{list(at)} {text}"
    )


def read_input(x: Any, name: str) -> tuple[Backend, Any]:
    """A tensor that will only be read, and its back end.

    An object that merely exports an array is asked for it now. Its own code, which could resize
    another argument, has then run before any pointer is taken.
    """
    backend = find_backend(x)
    if backend is None or not backend._has_own_result_type:
        x = as_tensor(x, name) if backend is None else backend.to_numpy(x)
        backend = find_backend(x)
        assert backend is not None
    return backend, x
