"""Reading `pad_width`, and `constant_values`, which is laid out in the same way."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import read_integers, read_shape
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import find_owner, is_symbolic_size, read_tensor
from tensorfill._errors import ShapeError, Where, quote
from tensorfill._geometry.regions import padded_shape
from tensorfill._geometry.shapes import as_integer
from tensorfill._types import DType, Shape, Widths
from tensorfill._values.nested import Elements, read_nested


def read_widths(pad_width: Any, shape: Shape, itemsize: int) -> tuple[Widths, Shape]:
    """A (before, after) pair for each axis, and the padded shape."""
    if "read" in enabled and (found := _native.try_widths(pad_width, shape, itemsize, True)):
        return found
    rank = len(shape)
    if isinstance(pad_width, Mapping):
        by_axis: dict[int, tuple[int, int]] = {}
        for given, width in pad_width.items():
            if not -rank <= (axis := as_integer(given, "pad_width")) < rank:
                raise ShapeError(f"pad_width names axis {quote(axis)}, and x has {rank} axes")
            if axis % rank in by_axis:
                raise ShapeError(f"pad_width names axis {axis % rank} twice")
            (by_axis[axis % rank],) = _read_pairs(width, 1)
        widths = tuple(by_axis.get(axis, (0, 0)) for axis in range(rank))
    else:
        widths = _read_pairs(pad_width, rank)
    for axis, (size, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        if (before < 0 or after < 0) and before + size + after < 0:
            raise ShapeError(
                f"pad_width crops {quote(-before - after)} elements from axis {axis}, "
                f"which has {size}"
            )
    return widths, read_shape(padded_shape(shape, widths), itemsize)


def _has_symbols(given: Any, depth: int = 2) -> bool:
    if type(given) in (list, tuple):
        return depth > 0 and any(_has_symbols(part, depth - 1) for part in given)
    return type(given) is not int and is_symbolic_size(given)


def _read_pairs(pad_width: Any, rank: int) -> Widths:
    sides = pad_width if type(pad_width) is tuple else (pad_width, pad_width)
    if len(sides) == 2 and all(type(each) is int and abs(each) < 2**63 for each in sides):
        return (sides,) * rank  # A dict mostly holds these, and NumPy would take far longer.
    if not _has_symbols(pad_width):
        return _as_pairs(read_integers(pad_width, "pad_width"), rank, "pad_width", "width")
    found = read_nested(pad_width, lambda _: None, Where("pad_width"))
    assert isinstance(found, Elements)
    flat = [each if _has_symbols(each) else as_integer(each, "pad_width") for each in found.flat]
    return _as_pairs(Elements(found.shape, flat).as_objects(), rank, "pad_width", "width")


def _as_pairs(given: Any, rank: int, name: str, noun: str) -> tuple[tuple[Any, Any], ...]:
    if rank == 0 and given.size == 0:
        return ()
    try:
        pairs = np.broadcast_to(given, (rank, 2))
    except ValueError:
        raise ShapeError(
            f"{name} has shape {given.shape}",
            f"give one {noun}, one (before, after) pair, "
            f"or a pair for each of the {rank} axes, first axis first",
        ) from None
    return tuple(map(tuple, pairs.tolist()))


def read_constant_values(given: Any, rank: int, dtype: DType) -> tuple[tuple[Any, Any], ...]:
    """A (before, after) pair of values for each axis. A value that recurs is the same object."""

    def open_tensor(part: Any) -> Any:
        """A tensor's elements as an array of objects, which keeps their dtype and gradient."""
        owner = find_owner(part)
        if owner is None or not owner.shape(part):
            return None
        part = part if owner.tracing.is_live(part) else read_tensor(part)
        if part.ndim > 2 or max(part.shape) > max(rank, 2):
            return np.broadcast_to(np.empty((), object), tuple(part.shape))
        return Elements(
            tuple(part.shape), [part[at] for at in np.ndindex(*part.shape)]
        ).as_objects()

    where, has_records = Where("constant_values"), dtype.names is not None
    found = read_nested(given, open_tensor, where, tuples_are_elements=has_records)
    values = found.as_objects() if isinstance(found, Elements) else found
    return _as_pairs(values, rank, "constant_values", "value")
