"""Fills of the parts of a tensor that indices, a band or lengths select, without a mask."""

from typing import Any, SupportsIndex

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import (
    check_lengths,
    read_axis,
    read_indices,
    read_side,
    read_size,
)
from tensorfill._arguments.targets import announce_write, open_region, value_for
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError
from tensorfill._fill.fill import Target
from tensorfill._frameworks.entry import traceable
from tensorfill._geometry.placement import gap_before
from tensorfill._geometry.regions import Spans, part_of
from tensorfill._types import Array, Cast, Operand, Side, Tensor

# No axis is this long, and twice it still fits int64.
_FAR = 2**61
# The spans of this many rows take less than a megabyte.
_STRIP_ROWS = 1 << 14


@traceable
def fill_at(
    x: Target, /, indices: Any, fill_value: Any, *, axis: int = 0, cast: Cast = "checked"
) -> Target:
    """Store `fill_value` at the given indices of one axis, as torch's `index_fill_` does.

    Parameters
    ----------
    x : tensor
        Any writable strided view.
    indices : int or sequence of int
        They may repeat or be negative. Indices that are traced or on a torch device are not read
        back, and the framework's own range check applies.
    fill_value : scalar or array-like
        It broadcasts to `x`.
    axis : int, default 0
        The axis that is indexed.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself.

    Raises
    ------
    ShapeError
        An index or the axis is out of range, or the indices are not a vector of integers.
    FillValueError, TargetError, UnsupportedError
        As for `fill`. Nothing has been written.

    Examples
    --------
    >>> tensorfill.fill_at(np.zeros((2, 4), "int8"), [0, -1], 7, axis=1)
    array([[7, 0, 0, 7],
           [7, 0, 0, 7]], dtype=int8)
    """
    owner = owner_of(x)
    axis = read_axis(axis, len(owner.shape(x)))
    indices = read_indices(indices, "indices", owner)
    value = value_for(owner, x, fill_value, cast)
    region, value = open_region(owner, x, value, indices, is_partial=True)
    if indices.ndim > 1:
        raise ShapeError(f"indices has shape {tuple(indices.shape)}", "give a vector")
    indices, size = indices if indices.ndim else indices[None], region.shape[axis]
    if not isinstance(indices, np.ndarray):
        error = ShapeError("an index is out of range for the axis")
        indices = owner.tracing.checked(indices, (indices >= -size) & (indices < size), error)
    elif len(indices):
        for index in _native.integer_range(indices):
            if not -size <= index < size:
                raise ShapeError(f"index {index} is out of range for axis {axis}, which has {size}")
    if indices.shape[0]:
        announce_write(owner, x, region)
        region.kind.backend.fill_at(region.memory, value, indices, axis)
    return x


@traceable
def fill_band(
    x: Target,
    /,
    fill_value: Any,
    *,
    lower: SupportsIndex | None = None,
    upper: SupportsIndex | None = None,
    cast: Cast = "checked",
) -> Target:
    """Store `fill_value` where ``lower <= column - row <= upper`` in the last two axes.

    Parameters
    ----------
    x : tensor
        Any writable strided view with at least two axes.
    fill_value : scalar or array-like
        It broadcasts to `x`.
    lower, upper : int, optional
        The first and the last diagonal. None is no bound. ``lower=0, upper=0`` is the main
        diagonal, and ``lower=1`` is what causal attention hides.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself.

    Raises
    ------
    ShapeError
        `x` has fewer than two axes, or a bound is not an integer.
    FillValueError, TargetError, UnsupportedError
        As for `fill`. Nothing has been written.

    Examples
    --------
    >>> tensorfill.fill_band(np.zeros((3, 3), "float16"), "-inf", lower=1)
    array([[  0., -inf, -inf],
           [  0.,   0., -inf],
           [  0.,   0.,   0.]], dtype=float16)
    """
    owner = owner_of(x)
    first = -_FAR if lower is None else _read_bound(lower, "lower")
    last = _FAR if upper is None else _read_bound(upper, "upper")
    value = value_for(owner, x, fill_value, cast)
    region, value = open_region(owner, x, value, is_partial=True)
    if len(region.shape) < 2:
        raise ShapeError(f"x has shape {region.shape}", "a band needs at least two axes")
    announce_write(owner, x, region)
    if type(region.memory) is np.ndarray:
        _fill_band_in_strips(region.kind, region.memory, value, first, last)
    else:
        _fill_band(region.kind, region.memory, value, first, last)
    return x


def _fill_band(kind: Kind, target: Tensor, value: Operand, first: int, last: int) -> None:
    """Write one span in each row, from diagonal `first` to diagonal `last`."""
    shape, space = kind.shape(target), kind.tracing.index_space(kind.device(target))
    rows = space.arange(shape[-2])
    starts, stops = (space.xp.clip(rows + offset, 0, shape[-1]) for offset in (first, last + 1))
    kind.backend.fill_spans(target, value, Spans(len(shape) - 1, starts, stops, len(shape) - 2))


def _fill_band_in_strips(kind: Kind, target: Array, value: Array, first: int, last: int) -> None:
    """On the host, spans follow the memory order, and only so many of them exist at a time."""
    if abs(target.strides[-1]) > abs(target.strides[-2]):
        value = np.broadcast_to(value, target.shape).mT if value.ndim else value
        target, first, last = target.mT, -last, -first
    rows, columns = target.shape[-2:]
    end = min(rows, columns - first) if target.size else 0
    for top in range(max(-last, 0), end, _STRIP_ROWS):
        strip = (*[slice(None)] * (target.ndim - 2), slice(top, min(top + _STRIP_ROWS, end)))
        part = part_of(value, target.shape, strip)
        _fill_band(kind, target[strip], part, first + top, last + top)


def _read_bound(given: Any, name: str) -> int:
    bound = read_size(given, name)
    return min(max(bound, -_FAR), _FAR) if type(bound) is int else bound


@traceable
def fill_padding(
    x: Target,
    /,
    lengths: Any,
    fill_value: Any = 0,
    *,
    axis: int = 1,
    side: Side = "right",
    cast: Cast = "checked",
) -> Target:
    """Store `fill_value` in what lies outside each item's length, such as an encoder's padding.

    Parameters
    ----------
    x : tensor
        Any writable strided view. Its first axis is the batch.
    lengths : sequence of int
        One for each item, from 0 to the size of `axis`. Lengths that are traced or on a torch
        device are checked there, and not read back.
    fill_value : scalar or array-like, default 0
        It broadcasts to `x`.
    axis : int, default 1
        The padded axis of `x`.
    side : {"right", "left", "center"}, default "right"
        Where the padding is, as in `pad_batch`.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself.

    Raises
    ------
    ShapeError
        The lengths do not match the batch or the axis, or `axis` or `side` is wrong.
    FillValueError, TargetError, UnsupportedError
        As for `fill`. Nothing has been written.

    Examples
    --------
    >>> tensorfill.fill_padding(np.ones((2, 3), "int8"), [1, 2], -1)
    array([[ 1, -1, -1],
           [ 1,  1, -1]], dtype=int8)
    """
    owner = owner_of(x)
    axis, side = read_axis(axis, len(owner.shape(x))), read_side(side)
    if axis == 0:
        raise ShapeError("axis 0 is the batch", "give the axis that is padded")
    lengths = read_indices(lengths, "lengths", owner)
    value = value_for(owner, x, fill_value, cast)
    region, value = open_region(owner, x, value, lengths, is_partial=True)
    count, size = region.shape[0], region.shape[axis]
    if lengths.ndim != 1 or lengths.shape[0] != count:
        raise ShapeError(
            f"lengths has shape {tuple(lengths.shape)}", f"give one for each of {count} items"
        )
    if isinstance(lengths, np.ndarray):
        check_lengths(lengths, size)
        if type(size) is not int:  # The spans' bounds are symbolic.
            lengths = owner.tracing.constant(lengths, region.kind.device(x))
    else:
        lengths = region.kind.move(lengths, region.kind.device(x))
        error = ShapeError("a length is outside the padded axis")
        lengths = owner.tracing.checked(lengths, (lengths >= 0) & (lengths <= size), error)
    zeros = lengths * 0
    starts = zeros + gap_before(side, lengths, size)
    announce_write(owner, x, region)
    if side != "right":
        region.kind.backend.fill_spans(region.memory, value, Spans(axis, zeros, starts, 0))
    if side != "left":
        region.kind.backend.fill_spans(
            region.memory, value, Spans(axis, starts + lengths, zeros + size, 0)
        )
    return x
