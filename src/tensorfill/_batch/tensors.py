"""Reshaping, gathering and splitting a tensor of any kind, with its gradient."""

from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any, cast

import numpy as np

from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner, Source
from tensorfill._dispatch.select import destination_of, owner_of
from tensorfill._dispatch.tracing import DeviceSpace
from tensorfill._types import Array, Shape, Tensor, Window


def _beside(x: Tensor, array: Array) -> Tensor:
    """An array that was computed from the values of `x`, as a tensor of its kind."""
    return destination_of(x).upload(array)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """A view where the tensor's kind has one, and otherwise a copy."""
    owner = owner_of(x)
    if owner.tracing.has_operators:
        return owner.tracing.namespace_of(x).reshape(x, shape)
    return _beside(x, owner.to_numpy(x).reshape(shape))


def take(x: Tensor, indices: Array, axis: int) -> Tensor:
    owner = owner_of(x)
    if not (isinstance(owner, Kind) and owner.tracing.has_operators):
        return _beside(x, owner.to_numpy(x).take(indices, axis))
    (adopted,) = DeviceSpace(owner.tracing, owner.device(x)).adopt([indices])
    return owner.tracing.take(x, adopted, axis)


def select(x: Tensor, chosen: Array) -> Tensor:
    """``x[chosen]``, for a boolean NumPy array over the leading axes."""
    owner = owner_of(x)
    if not owner.tracing.has_operators:
        return _beside(x, owner.to_numpy(x)[chosen])
    rows = reshaped(x, (chosen.size, *owner.shape(x)[chosen.ndim :]))
    return take(rows, chosen.ravel().nonzero()[0], 0)


def _indexable(x: Tensor) -> tuple[Owner, Tensor]:
    """A container without indexing is read once, and not for each of its parts."""
    if isinstance(owner := owner_of(x), Source):
        owner = owner_of(x := owner.indexable(x))
    return owner, x


def split(x: Tensor, windows: list[Window]) -> list[Tensor]:
    """A view for each window. The windows start with a row number."""
    owner, x = _indexable(x)
    view = owner.view
    if not owner.tracing.is_live(x):
        return [view(x, window) for window in windows]
    # The gradient of each slice of the whole tensor would be as large as that tensor.
    rows = list(owner.rows(x))
    if len(windows) <= len(rows) and len({window[0] for window in windows}) == len(windows):
        return [view(rows[window[0]], window[1:]) for window in windows]
    # Items share rows. They are ragged along one axis, and each row is cut once, at all bounds.
    spans: list[Any] = [(row, span.start, span.stop) for row, span in cast(Any, windows)]
    bounds = [{0, owner.shape(x)[1]} for _ in rows]
    for row, start, stop in spans:
        if start < stop:
            bounds[row].update((start, stop))
    parts = {
        (row, *ends): part
        for row, cuts in enumerate(map(sorted, bounds))
        for ends, part in zip(pairwise(cuts), cut(rows[row], cuts), strict=True)
    }
    empty = view(rows[0], (slice(0, 0),))
    return [parts.get(span, empty) for span in spans]


def cut(x: Tensor, bounds: list[int]) -> Iterable[Tensor]:
    """The parts of `x` between the bounds, which run from 0 to the size of its first axis."""
    owner, x = _indexable(x)
    if len(bounds) > 2 and owner.tracing.is_live(x):
        # One operator has one gradient. That of each slice would be as large as the whole.
        # Torch and Paddle split by sizes, and NumPy's followers take indices.
        if owner.name in ("torch", "paddle"):
            return x.split(np.diff(bounds).tolist())  # type: ignore[no-any-return]
        if hasattr(namespace := owner.tracing.namespace_of(x), "split"):
            return namespace.split(x, bounds[1:-1])  # type: ignore[no-any-return]
    return map(owner.view, repeat(x), zip(map(slice, bounds, bounds[1:])))
