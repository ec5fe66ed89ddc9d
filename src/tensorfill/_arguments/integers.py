"""Reading sizes, shapes, axes, indices and lengths, which may be tensors of any framework."""

from typing import Any, get_args

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import (
    find_owner,
    is_symbolic_size,
    read_tensor,
)
from tensorfill._errors import (
    ShapeError,
    Where,
    a_type,
    quote,
    read_choice,
)
from tensorfill._geometry.limits import MAX_RANK
from tensorfill._geometry.shapes import as_integer, as_size, check_shape
from tensorfill._geometry.sizes import MAX_SIZE
from tensorfill._types import Array, Shape, Side
from tensorfill._values.dtypes import is_integer
from tensorfill._values.nested import Elements, read_nested

_SIDES: tuple[Side, ...] = get_args(Side)
_INT64 = np.dtype(np.int64)


def read_side(side: Any) -> Side:
    return read_choice(side, "side", _SIDES)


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


def read_count(size: Any, name: str, smallest: int = 0, largest: int | None = None) -> int:
    """As `read_size`, within bounds."""
    count = read_size(size, name)
    # Comparing a symbolic size to a small constant does not tie a graph to its value.
    is_checked = type(count) is int or count < smallest
    return as_size(count, name, smallest, largest) if is_checked else count


def read_limit(size: Any, name: str) -> int:
    """A positive integer that fits int64."""
    return read_count(size, name, 1, MAX_SIZE)


def read_sizes(shape: Any) -> Shape:
    """The integers of a shape argument, whatever their sign."""
    if isinstance(shape, str | bytes) or shape is None:
        raise ShapeError(f"shape is {quote(shape)}", "give an integer or a sequence of them")
    if not isinstance(shape, tuple | list) and is_symbolic_size(shape):
        return (shape,)
    array = None if isinstance(shape, np.generic) else read_tensor(shape)
    if array is not None and array.size and not (is_integer(array.dtype) or array.dtype.hasobject):
        raise ShapeError(f"shape is a tensor of {array.dtype}", "give integers")
    if array is not None:
        shape = array.reshape(-1)
    elif not hasattr(shape, "__len__") or isinstance(shape, set | frozenset | dict):
        return (as_integer(shape, "shape"),)
    if len(shape) > MAX_RANK:
        raise ShapeError(f"the shape has {len(shape)} axes", f"the limit is {MAX_RANK}")
    return tuple(read_size(size, "shape") for size in (shape if array is None else shape.tolist()))


def read_shape(shape: Any, itemsize: int = 1) -> Shape:
    if "read" in enabled and (sizes := _native.try_shape(shape, itemsize)) is not None:
        return sizes
    sizes = read_sizes(shape)
    check_shape(tuple(size if type(size) is int else 1 for size in sizes), itemsize)
    return sizes


def read_integers(given: Any, name: str) -> Array:
    """A new int64 array, from a tensor or nested sequences of any rank."""
    found = given if type(given) is np.ndarray else read_nested(given, read_tensor, Where(name))
    if isinstance(found, Elements):
        if not set(map(type, found.flat)) <= {int}:
            found = Elements(found.shape, [as_integer(each, name) for each in found.flat])
        try:
            return np.array(found.flat, np.int64).reshape(found.shape)
        except OverflowError:
            raise ShapeError(f"{name} has a value outside 64 bits") from None
    if found.dtype.kind != "i" and found.size:
        if not is_integer(found.dtype):
            raise ShapeError(f"{name} is of {found.dtype}", "give integers")
        if found.dtype.kind == "u" and found.max() >= 2**63:
            raise ShapeError(f"{name} has a value outside 64 bits")
    return found.astype(np.int64, order="C")


def read_lengths(given: Any) -> Array:
    """Return one integer for each item as a new int64 vector. Their signs are not checked."""
    if type(given) in (list, tuple) and "read" in enabled:
        lengths = _native.empty((len(given),), _INT64)
        if _native.try_read_integers(given, lengths):
            return lengths
    elif not hasattr(given, "__len__") and not hasattr(given, "__dlpack__"):
        raise ShapeError(f"lengths is {a_type(given)}", "give a list or a tensor of integers")
    lengths = read_integers(given, "lengths")
    if lengths.ndim != 1:
        raise ShapeError(f"lengths has shape {lengths.shape}", "give one integer for each item")
    return lengths


def stays_where_it_is(indices: Any, owner: Owner) -> bool:
    """Whether these are a tensor of `owner` that is traced or on a device, and is used there."""
    is_own = owner.tracing.holds_indices and find_owner(indices) is owner
    return is_own and route_input(owner, indices)[0] is owner


def read_indices(given: Any, name: str, owner: Owner) -> Any:
    """As `read_integers`, except for a tensor that stays where it is."""
    if not stays_where_it_is(given, owner):
        return read_integers(given, name)
    if not is_integer(dtype := owner.dtype(given)):
        raise ShapeError(f"{name} is of {dtype}", "give integers")
    assert isinstance(owner, Kind)
    tracing, signed = owner.tracing, owner.index_dtype(given)
    indices = tracing.astype(given, signed)
    if dtype.kind == "u" and dtype.itemsize == signed.itemsize:
        # What has wrapped around must stay too large, and not count from the end.
        largest = tracing.constant(np.array(np.iinfo(signed).max, signed), owner.device(given))
        return tracing.where(indices < 0, largest, indices)
    return indices


def check_lengths(lengths: Array, longest: int | None = None) -> int:
    """Return the largest of dense int64 lengths, or raise for one that is out of range."""
    lowest, highest = _native.integer_range(lengths)
    if lowest < 0 or (longest is not None and highest > longest):
        is_bad = lengths < 0 if longest is None else (lengths < 0) | (lengths > longest)
        position = np.unravel_index(np.argmax(is_bad), lengths.shape)
        allowed = "zero or more" if longest is None else f"from 0 to {longest}"
        raise ShapeError(
            f"lengths{[int(i) for i in position]} is {lengths[position]}", f"a length is {allowed}"
        )
    return highest
