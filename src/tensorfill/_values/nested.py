"""Nested sequences as a shape and a flat list of elements."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tensorfill._errors import NOWHERE, ShapeError, Where, quote
from tensorfill._geometry.limits import MAX_ELEMENTS, MAX_RANK
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._types import Array, Shape
from tensorfill._values.ranges import join_ranges

# A reader returns a tensor of any framework as a NumPy array, and None for anything else.
ReadTensor = Callable[[Any], Array | None]

_SCALAR_TYPES = {bool, int, float, complex, str, bytes, type(None)}
# np.arange finds its length by a float division, which is exact for bounds below this.
_ARANGE_LIMIT = 2**24


class Elements(NamedTuple):
    """Python values in C order. Unlike an object array's, their dtype is still open."""

    shape: Shape
    flat: list[Any]

    def as_objects(self) -> Array:
        return np.fromiter(self.flat, object, len(self.flat)).reshape(self.shape)


def _open(value: Any, read_tensor: ReadTensor, tuples_are_elements: bool) -> tuple[Any, bool]:
    """Return the value, with a tensor as an array or a scalar, and whether it has an axis."""
    if type(value) is list or type(value) is range:
        return value, True
    if type(value) in _SCALAR_TYPES or isinstance(value, np.generic | str | bytes | bytearray):
        return value, False
    if isinstance(value, tuple):
        return value, not tuples_are_elements
    if (array := read_tensor(value)) is not None:
        return (array, True) if array.ndim else (array[()], False)
    return value, isinstance(value, Sequence)


def _length(row: Any, where: Where) -> int:
    try:
        return len(row)
    except OverflowError:
        raise ShapeError(f"has {quote(row)}, which is too long to read", where=where) from None


def _leading_shape(
    value: Any, where: Where, open_value: Callable[[Any], tuple[Any, bool]]
) -> Shape:
    """Return the shape that the first element at each depth shows."""
    shape: list[int] = []
    value, has_axis = open_value(value)
    while has_axis:
        if len(shape) == MAX_RANK:
            raise ShapeError(
                f"is nested more than {MAX_RANK} deep, or contains itself", where=where
            )
        if isinstance(value, np.ndarray) and value.size == 0:
            return (*shape, *value.shape)
        shape.append(_length(value, where))
        value, has_axis = open_value(value[0]) if shape[-1] else (None, False)
    return tuple(shape)


def _uneven(found: Any, index: int, outer: Shape, expected: str, where: Where) -> ShapeError:
    position = [int(i) for i in np.unravel_index(index, outer)] if math.prod(outer) < 2**63 else ""
    return ShapeError(
        f"is not rectangular: it has {quote(found)} at {position}, where {expected} is expected",
        where=where,
    )


def _is_stackable(rows: list[Any]) -> bool:
    first = rows[0]
    return all(
        isinstance(row, np.ndarray) and row.dtype == first.dtype and row.shape == first.shape
        for row in rows
    )


def _stack_ranges(rows: list[Any], size: int, where: Where) -> Array | None:
    """Return the flat values of ranges that all have `size` ints, and None for any other rows."""
    if not all(type(row) is range and _length(row, where) == size for row in rows):
        return None
    joined = join_ranges(rows)
    return None if joined is None else joined[0]


def _check_broadcasts(given: Shape, shape: Shape | None, where: Where) -> None:
    if shape is not None:
        while given[:1] == (1,):
            given = given[1:]
        check_broadcast(given, shape, where.name)


def _fits_in_memory(shape: Shape) -> bool:
    try:
        np.empty(shape, np.intp if all(shape) else np.clongdouble)
    except (ValueError, MemoryError):
        return False
    return True


def first_element(value: Any, depth: int = 0) -> tuple[Any, int] | None:
    """Return the first part of nested lists that is no list, and its depth, or None if empty.

    It goes no deeper than a tensor can, so a list that contains itself is returned as an element.
    """
    return _first_element(value, depth, {})


def _first_element(value: Any, depth: int, empty: dict[int, Any]) -> tuple[Any, int] | None:
    """`empty` has the lists that were searched in vain, so that a repeated one costs nothing."""
    is_boxed = isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim > 0
    if depth > MAX_RANK or not (is_boxed or isinstance(value, list | tuple | range)):
        return value, depth
    if id(value) not in empty:
        for each in value:
            if (found := _first_element(each, depth + 1, empty)) is not None:
                return found
        empty[id(value)] = value
    return None


def unbox_rows(value: Any) -> Any:
    """Return an object array of arrays or lists as nested lists, and anything else as it is.

    That is how pandas holds a list of lists.
    """
    is_boxed = isinstance(value, np.ndarray) and value.dtype.kind == "O" and value.ndim == 1
    if not (is_boxed and len(value) and all(isinstance(row, np.ndarray | list) for row in value)):
        return value
    try:
        return list(map(unbox_rows, value))
    except RecursionError:
        raise ShapeError("an object array is nested too deep, or contains itself") from None


def read_nested(
    value: Any,
    read_tensor: ReadTensor,
    where: Where = NOWHERE,
    *,
    tuples_are_elements: bool = False,
    broadcast_to: Shape | None = None,
) -> Array | Elements:
    """Return an array if the value is made of equal arrays or of ranges, or else its elements.

    A value that does not fit `broadcast_to` is refused before its elements are read.
    """
    found = scan_nested(value, read_tensor, where, tuples_are_elements, broadcast_to)
    if isinstance(found, ShapeError):
        raise found
    return found


def scan_nested(
    value: Any,
    read_tensor: ReadTensor,
    where: Where = NOWHERE,
    tuples_are_elements: bool = False,
    broadcast_to: Shape | None = None,
) -> Array | Elements | ShapeError:
    """As `read_nested`, but for a value that is not rectangular it returns the error unraised."""
    if type(value) is range and value and broadcast_to is None:
        start, stop, step = value.start, value.stop, value.step
        if abs(start) + abs(stop) + abs(step) < _ARANGE_LIMIT:
            return np.arange(start, stop, step, dtype=np.int64)
    if not isinstance(value, list | tuple | range | np.generic | str | bytes | bytearray):
        array = read_tensor(value)
        if array is not None:
            _check_broadcasts(array.shape, broadcast_to, where)
            return array

    # The first part at each depth is met twice. It is read once, because it may be a stream.
    leading: dict[int, tuple[Any, tuple[Any, bool]]] = {}

    def open_value(part: Any) -> tuple[Any, bool]:
        seen = leading.get(id(part)) if leading else None
        return _open(part, read_tensor, tuples_are_elements) if seen is None else seen[1]

    def open_leading(part: Any) -> tuple[Any, bool]:
        found = _open(part, read_tensor, tuples_are_elements)
        if found[0] is not part:
            leading[id(part)] = part, found
        return found

    shape = _leading_shape(value, where, open_leading)
    _check_broadcasts(shape, broadcast_to, where)
    count = math.prod(shape)
    # A list that repeats its rows can name more elements than memory holds. Find out at once.
    if count > MAX_ELEMENTS or not _fits_in_memory(shape):
        raise ShapeError(f"has shape {quote(shape)}, which is too large to read", where=where)

    level = [value]
    for depth, size in enumerate(shape):
        if count == 0:  # Nothing is read, so repeated rows need one look only.
            level = list({id(row): row for row in level}.values())
        elif depth == len(shape) - 1 and (ranges := _stack_ranges(level, size, where)) is not None:
            return ranges.reshape(shape)
        rows: list[Any] = []
        for index, part in enumerate(level):
            row, has_axis = open_value(part)
            if has_axis and _length(row, where) == size and not isinstance(row, np.ndarray):
                row = list(row)  # Opening a later part can run code that changes this one.
            if not has_axis or len(row) != size:
                return _uneven(part, index, shape[:depth], f"a sequence of {size}", where)
            rows.append(row)
        if count and _is_stackable(rows) and rows[0].shape == shape[depth:]:
            return np.stack(rows).reshape(shape)
        level = list(chain.from_iterable(rows))

    if not set(map(type, level)) <= _SCALAR_TYPES:
        for index, part in enumerate(level):
            level[index], has_axis = open_value(part)
            if has_axis:
                return _uneven(part, index, shape, "one element", where)
    return Elements(shape, level)
