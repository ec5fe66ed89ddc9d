"""Sizes, shapes and memory orders."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, Where, a_type, quote
from tensorfill._geometry.limits import MAX_BYTES as MAX_BYTES
from tensorfill._geometry.limits import MAX_RANK as MAX_RANK
from tensorfill._types import Shape


def as_integer(value: Any, name: str) -> int:
    """A bool or a float is refused even if whole: it is most often an argument out of place."""
    if not isinstance(value, bool | np.bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise ShapeError(f"has {quote(value)}, {a_type(value)}", "give an integer", where=Where(name))


def as_size(value: Any, name: str, smallest: int = 0, largest: int | None = None) -> int:
    """The one reader of a bounded integer."""
    size = value if type(value) is int else as_integer(value, name)
    if size < smallest:
        raise ShapeError(f"is {quote(size)}", f"it must be at least {smallest}", where=Where(name))
    if largest is not None and size > largest:
        raise ShapeError(f"is {quote(size)}", f"the limit is {largest}", where=Where(name))
    return size


def is_concrete(sizes: Sequence[Any]) -> bool:
    """False if a size is a tracer's symbol. Comparing one would tie the graph to its value."""
    return all(type(size) is int for size in sizes)


def check_shape(shape: Shape, itemsize: int = 1) -> Shape:
    if len(shape) > MAX_RANK:
        raise ShapeError(f"the shape has {len(shape)} axes", f"the limit is {MAX_RANK}")
    if (smallest := min(shape, default=0)) < 0:
        raise ShapeError(
            f"shape {quote(shape)} has the size {quote(smallest)}", "sizes are zero or more"
        )
    if max(shape, default=0) > MAX_BYTES or (
        math.prod(filter(None, shape)) * max(itemsize, 1) > MAX_BYTES
    ):
        raise ShapeError(
            f"shape {quote(shape)} of {itemsize}-byte items is over the limit of 2**63 - 1 bytes"
        )
    return shape


def check_broadcast(given: Shape, shape: Shape, name: str) -> None:
    pairs = zip(reversed(given), reversed(shape), strict=False)
    if len(given) > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ShapeError(
            f"has shape {given}, which does not broadcast to {shape}",
            "counted from the last axis, each size must be equal or 1",
            where=Where(name),
        )


def axes_by_stride(strides: Sequence[int]) -> Shape:
    """The axes from outermost to innermost. Expanded axes keep their place."""
    moving = iter(
        sorted((axis for axis, step in enumerate(strides) if step), key=lambda a: -abs(strides[a]))
    )
    return tuple(next(moving) if step else axis for axis, step in enumerate(strides))


def inverse_permutation(axes: Shape) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def fortran_axes(shape: Shape, strides: Sequence[int] | None) -> Shape | None:
    """The axes backward, if the strides grow from the first axis to the last; otherwise None."""
    steps = [abs(step) for step, size in zip(strides or (), shape, strict=False) if size > 1]
    is_fortran = len(steps) > 1 and steps[0] > 0 and steps == sorted(set(steps))
    return tuple(reversed(range(len(shape)))) if is_fortran else None
