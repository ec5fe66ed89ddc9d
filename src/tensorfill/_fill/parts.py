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
from tensorfill._dispatch.selections import Band, Gaps, Indexed
from tensorfill._errors import ShapeError
from tensorfill._fill.fill import Target
from tensorfill._fill.selected import start_fill
from tensorfill._frameworks.entry import traceable
from tensorfill._geometry.placement import gap_before
from tensorfill._geometry.regions import Spans
from tensorfill._types import Cast, Side

# No axis is this long, and twice it still fits int64.
_FAR = 2**61


@traceable
def fill_at(
    x: Target,
    /,
    indices: Any,
    fill_value: Any,
    *,
    axis: int = 0,
    copy: bool = False,
    cast: Cast = "checked",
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
    copy : bool, default False
        Leave `x` alone, and fill a copy of it. Then `x` need not be writable.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself, or with `copy` a new tensor of its kind, device and memory order.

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
    call = start_fill(x, copy)
    owner = call.owner
    axis = read_axis(axis, len(owner.shape(call.x)))
    indices = read_indices(indices, "indices", owner)
    region = call.open(fill_value, cast, indices)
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
    return call.write(Indexed(indices, axis, size))  # type: ignore[no-any-return]


@traceable
def fill_band(
    x: Target,
    /,
    fill_value: Any,
    *,
    lower: SupportsIndex | None = None,
    upper: SupportsIndex | None = None,
    copy: bool = False,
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
    copy : bool, default False
        Leave `x` alone, and fill a copy of it. Then `x` need not be writable.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself, or with `copy` a new tensor of its kind, device and memory order.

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
    call = start_fill(x, copy)
    first = -_FAR if lower is None else _read_bound(lower, "lower")
    last = _FAR if upper is None else _read_bound(upper, "upper")
    region = call.open(fill_value, cast)
    if len(region.shape) < 2:
        raise ShapeError(f"x has shape {region.shape}", "a band needs at least two axes")
    return call.write(Band(first, last))  # type: ignore[no-any-return]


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
    copy: bool = False,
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
    copy : bool, default False
        Leave `x` alone, and fill a copy of it. Then `x` need not be writable.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `x` itself, or with `copy` a new tensor of its kind, device and memory order.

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
    call = start_fill(x, copy)
    owner = call.owner
    axis, side = read_axis(axis, len(owner.shape(call.x))), read_side(side)
    if axis == 0:
        raise ShapeError("axis 0 is the batch", "give the axis that is padded")
    lengths = read_indices(lengths, "lengths", owner)
    region = call.open(fill_value, cast, lengths)
    count, size = region.shape[0], region.shape[axis]
    if lengths.ndim != 1 or lengths.shape[0] != count:
        raise ShapeError(
            f"lengths has shape {tuple(lengths.shape)}", f"give one for each of {count} items"
        )
    if isinstance(lengths, np.ndarray):
        check_lengths(lengths, size)
        if type(size) is not int:  # The spans' bounds are symbolic.
            lengths = owner.tracing.constant(lengths, region.kind.device(call.x))
    else:
        lengths = region.kind.move(lengths, region.kind.device(call.x))
        error = ShapeError("a length is outside the padded axis")
        lengths = owner.tracing.checked(lengths, (lengths >= 0) & (lengths <= size), error)
    zeros = lengths * 0
    starts = zeros + gap_before(side, lengths, size)
    sides = [] if side == "right" else [Spans(axis, zeros, starts, 0)]
    if side != "left":
        sides.append(Spans(axis, starts + lengths, zeros + size, 0))
    return call.write(Gaps(sides))  # type: ignore[no-any-return]
