"""Masks that follow from lengths or from positions, without a batch."""

import math
from typing import Any, SupportsIndex, overload

import numpy as np

from tensorfill._arguments.integers import (
    check_lengths,
    read_count,
    read_indices,
    read_integers,
    read_shape,
    read_side,
)
from tensorfill._arguments.values import dtype_of_operand
from tensorfill._dispatch.select import find_destination, find_owner
from tensorfill._errors import ShapeError
from tensorfill._frameworks.entry import traceable
from tensorfill._geometry.indices import HOST_SPACE
from tensorfill._geometry.placement import gap_before, place_intervals
from tensorfill._masks.building import build_mask, read_marks, read_window
from tensorfill._masks.intervals import causal_intervals
from tensorfill._types import Array, NumpyDType, Side, TensorT

_MAX_UNCHECKED_ROWS = 2**16


@overload
def sequence_mask(
    lengths: TensorT,
    length: SupportsIndex | None = None,
    dtype: NumpyDType = bool,
    *,
    side: Side = "right",
    keep: Any = 1,
    pad: Any = 0,
) -> TensorT: ...
@overload
def sequence_mask(
    lengths: Any,
    length: Any = None,
    dtype: Any = bool,
    *,
    side: Side = "right",
    keep: Any = 1,
    pad: Any = 0,
) -> Any: ...
@traceable
def sequence_mask(
    lengths: Any,
    length: Any = None,
    dtype: Any = bool,
    *,
    side: Side = "right",
    keep: Any = 1,
    pad: Any = 0,
) -> Any:
    """Return a mask with a row for each length: `keep` that many times, and `pad` elsewhere.

    Parameters
    ----------
    lengths : array-like of int
        Of any shape. Given `length`, a tensor on a device or under a tracer is not read back.
    length : int, optional
        The size of a row, to which longer lengths are cut. By default the largest.
    dtype : dtype, default bool
        The mask's dtype.
    side : {"right", "left", "center"}, default "right"
        Where the padding goes.
    keep, pad : scalar, default 1 and 0
        The values over real elements and over padding.

    Returns
    -------
    tensor
        Of the kind and device of `lengths`, and of shape ``[*lengths.shape, length]``.

    Raises
    ------
    ShapeError
        A length is negative or not an integer, or `side` is unknown.
    FillValueError
        The dtype cannot hold `keep` or `pad`.
    UnsupportedError
        `lengths` is traced and `length` is not given.

    Examples
    --------
    >>> tensorfill.sequence_mask([1, 3], dtype="int8")
    array([[1, 0, 0],
           [1, 1, 1]], dtype=int8)
    """
    destination = find_destination(None, None, dtype, lengths if find_owner(lengths) else None)
    tracing = destination.kind.tracing
    marks, side = read_marks(destination, dtype, keep, pad), read_side(side)
    size: Any = None if length is None else read_shape((read_count(length, "length"),))[0]
    counts = (
        read_integers(lengths, "lengths")
        if size is None
        else read_indices(lengths, "lengths", destination.kind)
    )
    shape = tuple(counts.shape)
    if isinstance(counts, np.ndarray):
        longest = check_lengths(counts)
        size, kept = longest if size is None else size, counts.reshape(-1)
        if type(size) is not int:
            (kept,) = tracing.index_space(destination.device).adopt([kept])
        if type(size) is not int or size < longest:
            kept = kept.clip(None, size)
    else:
        xp = tracing.namespace(destination.device)
        kept = xp.reshape(counts, (math.prod(shape),))
        kept = xp.clip(
            tracing.checked(kept, kept >= 0, ShapeError("a length is negative")), 0, size
        )
    placement = place_intervals(gap_before(side, kept, size), kept, size)
    return build_mask(destination, (*shape, size), placement, *marks)


@overload
def causal_mask(
    queries: SupportsIndex,
    keys: SupportsIndex | None = None,
    dtype: NumpyDType = bool,
    *,
    window: SupportsIndex | None = None,
    keep: Any = 1,
    pad: Any = 0,
) -> Array: ...
@overload
def causal_mask(
    queries: SupportsIndex,
    keys: SupportsIndex | None = None,
    dtype: Any = bool,
    *,
    window: SupportsIndex | None = None,
    keep: Any = 1,
    pad: Any = 0,
    like: TensorT,
) -> TensorT: ...
@overload
def causal_mask(
    queries: SupportsIndex,
    keys: SupportsIndex | None = None,
    dtype: Any = bool,
    *,
    window: SupportsIndex | None = None,
    keep: Any = 1,
    pad: Any = 0,
    like: Any = None,
    device: Any = None,
) -> Any: ...
@traceable
def causal_mask(
    queries: SupportsIndex,
    keys: SupportsIndex | None = None,
    dtype: Any = bool,
    *,
    window: SupportsIndex | None = None,
    keep: Any = 1,
    pad: Any = 0,
    like: Any = None,
    device: Any = None,
) -> Any:
    """Return the mask of causal attention, aligned at the bottom right as a KV cache needs.

    Query ``i`` is at position ``i + keys - queries``. It sees itself and earlier keys.

    Parameters
    ----------
    queries : int
        The number of rows.
    keys : int, optional
        The number of columns, at least `queries`. By default the same.
    dtype : dtype, default bool
        The mask's dtype.
    window : int, optional
        A query sees only this many keys, itself included.
    keep, pad : scalar, default 1 and 0
        The values of visible and hidden keys. ``keep=0, pad=LOWEST`` gives an additive mask.
    like, device : optional
        The kind of result and its place, as for `full`.

    Returns
    -------
    tensor
        Of shape ``[queries, keys]``.

    Raises
    ------
    ShapeError
        A count is negative, `queries` is over `keys`, or `window` is below 1.
    FillValueError
        The dtype cannot hold `keep` or `pad`.

    Examples
    --------
    >>> tensorfill.causal_mask(2, 4, "int8", window=3)
    array([[1, 1, 1, 0],
           [0, 1, 1, 1]], dtype=int8)
    """
    rows = read_count(queries, "queries")
    columns = rows if keys is None else read_count(keys, "keys")
    if rows > columns:
        raise ShapeError(f"there are {rows} queries and {columns} keys, so some would see no key")
    destination = find_destination(like, device, dtype)
    marks, reach = read_marks(destination, dtype, keep, pad), read_window(window)
    if not destination.kind.tracing.has_symbolic_sizes:
        rows, columns = int(rows), int(columns)
    shape = read_shape((rows, columns))
    space = destination.kind.tracing.index_space(destination.device)
    if space is HOST_SPACE and type(rows) is int and rows > _MAX_UNCHECKED_ROWS:
        # A mask that memory cannot hold must fail before each of its rows gets an interval.
        itemsize = dtype_of_operand(marks[1], destination.kind).itemsize
        np.empty((*read_shape(shape, itemsize), itemsize), np.uint8)
    starts, stops = causal_intervals(rows, columns, reach, space)
    return build_mask(destination, shape, place_intervals(starts, stops - starts, columns), *marks)
