"""Nested sequences as a shape and a flat list of elements."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tensorfill._errors import ShapeError, quote
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._types import Array, Shape

# Gives a tensor of any framework as a NumPy array, and None for anything else.
TensorReader = Callable[[Any], Array | None]

_PLAIN_ELEMENTS = {bool, int, float, complex, str, bytes, type(None)}


class Elements(NamedTuple):
    """Python values in C order. Unlike an object array's, their dtype is still open."""

    shape: Shape
    flat: list[Any]


def _open(value: Any, read_tensor: TensorReader, tuples_are_elements: bool) -> tuple[Any, bool]:
    """The value, with a tensor as an array or a scalar, and whether it has an axis."""
    if type(value) is list:
        return value, True
    if type(value) in _PLAIN_ELEMENTS or isinstance(value, np.generic | str | bytes | bytearray):
        return value, False
    if isinstance(value, tuple):
        return value, not tuples_are_elements
    if (array := read_tensor(value)) is not None:
        return (array, True) if array.ndim else (array[()], False)
    return value, isinstance(value, Sequence)


def _leading_shape(value: Any, open_value: Callable[[Any], tuple[Any, bool]]) -> Shape:
    shape: list[int] = []
    value, has_axis = open_value(value)
    while has_axis:
        if len(shape) == MAX_RANK:
            raise ShapeError(f"is nested more than {MAX_RANK} deep, or contains itself")
        if isinstance(value, np.ndarray) and value.size == 0:
            return (*shape, *value.shape)
        shape.append(len(value))
        value, has_axis = open_value(value[0]) if shape[-1] else (None, False)
    return tuple(shape)


def _uneven(found: Any, index: int, outer: Shape, expected: str) -> ShapeError:
    position = [int(i) for i in np.unravel_index(index, outer)] if math.prod(outer) < 2**63 else ""
    return ShapeError(
        f"is not rectangular: it has {quote(found)} at {position}, where {expected} is expected"
    )


def _is_stackable(rows: list[Any]) -> bool:
    first = rows[0]
    return all(
        isinstance(row, np.ndarray) and row.dtype == first.dtype and row.shape == first.shape
        for row in rows
    )


def read_nested(
    value: Any, read_tensor: TensorReader, *, tuples_are_elements: bool = False
) -> Array | Elements:
    """An array where the value is made of equal arrays. A ShapeError continues a sentence."""
    if not isinstance(value, list | tuple | np.generic | str | bytes | bytearray):
        array = read_tensor(value)
        if array is not None:
            return array

    def open_value(part: Any) -> tuple[Any, bool]:
        return _open(part, read_tensor, tuples_are_elements)

    shape = _leading_shape(value, open_value)
    count = math.prod(shape)
    # A list that repeats its rows can name more elements than memory holds. Find out at once.
    try:
        np.empty(shape, np.clongdouble if count == 0 else np.intp)
    except (ValueError, MemoryError):
        raise ShapeError(f"has shape {quote(shape)}, which is too large to read") from None

    level = [value]
    for depth, size in enumerate(shape):
        if count == 0:  # Nothing is read, so repeated rows need one look only.
            level = list({id(row): row for row in level}.values())
        rows: list[Any] = []
        for index, part in enumerate(level):
            row, has_axis = open_value(part)
            # A copy, because opening a later part can run code that changes this one.
            row = row if isinstance(row, np.ndarray) or not has_axis else list(row)
            if not has_axis or len(row) != size:
                raise _uneven(part, index, shape[:depth], f"a sequence of {size}")
            rows.append(row)
        if count and _is_stackable(rows) and rows[0].shape == shape[depth:]:
            return np.stack(rows).reshape(shape)
        level = list(chain.from_iterable(rows))

    if not set(map(type, level)) <= _PLAIN_ELEMENTS:
        for index, part in enumerate(level):
            level[index], has_axis = open_value(part)
            if has_axis:
                raise _uneven(part, index, shape, "one element")
    return Elements(shape, level)
