"""The primitives that a memory back end gets from `allocate`, `fill` and `copy`."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.items import Items
from tensorfill._geometry.borders import EdgeMode, border_copies
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.regions import Spans, borders, interior, padded_shape, part_of
from tensorfill._types import Array, Operand, Shape, Tensor, Widths, Window
from tensorfill._values.dtypes import has_holes

if TYPE_CHECKING:
    from tensorfill._dispatch.backend import Backend

# Up to this size, writing the middle twice costs less than a call for each border.
_MAX_OVERWRITTEN_BYTES = 1 << 20


def full(backend: "Backend", shape: Shape, value: Array, axes: Shape | None, device: Any) -> Tensor:
    result = backend._allocate_in_order(shape, value.dtype, device, axes)
    backend.fill(result, value)
    return result


def masked_fill(backend: "Backend", target: Tensor, value: Array, mask: Operand) -> None:
    """Without a kernel for it, the elements that are not selected are written back unchanged."""
    chosen = mask if isinstance(mask, np.ndarray) else backend.to_numpy(mask)
    merged = backend.to_numpy(target).copy()
    np.copyto(merged, value, where=chosen.astype(bool))
    backend.fill(target, merged)


def fill_spans(backend: "Backend", target: Tensor, value: Array, spans: Spans) -> None:
    shape, (axis, starts, stops, row_axis) = backend.shape(target), spans
    window = [slice(None)] * (axis + 1)
    # Neighbouring rows that have the same span are written together.
    is_new = (np.diff(starts, prepend=-1) != 0) | (np.diff(stops, prepend=-1) != 0)
    for first, end in pairwise([*np.flatnonzero(is_new).tolist(), len(starts)]):
        if starts[first] < stops[first]:
            window[axis] = slice(int(starts[first]), int(stops[first]))
            if row_axis is not None:
                window[row_axis] = slice(first, end)
            backend.fill(backend.view(target, tuple(window)), part_of(value, shape, tuple(window)))


def fill_at(backend: "Backend", target: Tensor, value: Array, indices: Array, axis: int) -> None:
    ordered = indices % backend.shape(target)[axis]
    ordered.sort()
    # Indices that repeat or are neighbours make one span.
    is_break = np.ones(len(ordered) + 1, bool)
    is_break[1:-1] = ordered[1:] - ordered[:-1] > 1
    starts, stops = ordered[is_break[:-1]], ordered[is_break[1:]] + 1
    backend.fill_spans(target, value, Spans(axis, starts, stops, None))


def allocate_padded(backend: "Backend", source: Tensor, widths: Widths) -> Tensor:
    shape, axes = padded_shape(backend.shape(source), widths), backend._padded_axes(source)
    dtype, device = backend.dtype(source), backend.device(source)
    if has_holes(dtype):  # No fill or copy would write the gaps between the fields.
        return backend.full(shape, np.zeros((), dtype), axes, device)
    return backend._allocate_in_order(shape, dtype, device, axes)


def _copy_middle(backend: "Backend", source: Tensor, widths: Widths, result: Tensor) -> None:
    if 0 not in (inner := backend.shape(source)):
        backend.copy(backend.view(result, interior(inner, widths)) if inner else result, source)


def pad(
    backend: "Backend", source: Tensor, widths: Widths, value: Array, out: Tensor | None
) -> Tensor:
    result = allocate_padded(backend, source, widths) if out is None else out
    inner, shape = backend.shape(source), backend.shape(result)
    if 0 in inner or math.prod(shape) * value.itemsize <= _MAX_OVERWRITTEN_BYTES:
        backend.fill(result, value)
    else:
        for window in borders(inner, widths):
            backend.fill(backend.view(result, window), part_of(value, shape, window))
    _copy_middle(backend, source, widths, result)
    return result


def pad_sides(
    backend: "Backend",
    source: Tensor,
    widths: Widths,
    values: Sequence[tuple[Array, Array]],
    out: Tensor | None,
) -> Tensor:
    """Pad with a value before and after each axis. Later axes decide the corners, as in NumPy."""
    result = backend.pad(source, widths, values[0][0], out)
    for axis, (size, (before, after)) in enumerate(zip(backend.shape(result), widths, strict=True)):
        sides = slice(0, before), slice(size - after, size)
        for side, value in zip(sides, values[axis], strict=True):
            if side.start < side.stop:
                backend.fill(backend.view(result, (*[slice(None)] * axis, side)), value)
    return result


def pad_edges(
    backend: "Backend", source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
) -> Tensor:
    result = allocate_padded(backend, source, widths) if out is None else out
    _copy_middle(backend, source, widths, result)
    inner = backend.shape(source)
    inside = interior(inner, widths)
    # With the last axis first, the outer borders are long contiguous copies.
    for axis in reversed(range(len(inner) if 0 not in inner else 0)):
        for windows in border_copies(inner[axis], *widths[axis], mode):
            backend.copy(*(backend.view(result, (*inside[:axis], part)) for part in windows))
    return result


def pad_batch(
    backend: "Backend", items: Items, placement: Placement, value: Array, out: Tensor | None
) -> Tensor:
    if out is None:
        device = backend.device(items.runs[0].values if items.runs else items[0])
        out = backend.full(placement.shape, value, None, device)
    else:
        backend.fill(out, value)
    windows = placement.source_numbers(), placement.item_windows(), placement.batch_windows()
    for source, kept, place in zip(*windows, strict=True):
        if 0 not in placement.shape and not _is_empty(kept):
            backend.copy(backend.view(out, place), backend.view(items[source], kept))
    return out


def _is_empty(window: Window) -> bool:
    return any(isinstance(part, slice) and part.start == part.stop is not None for part in window)


def mark(
    backend: "Backend", shape: Shape, placement: Placement, marks: Array, pad: Array, device: Any
) -> Tensor:
    """A mask or positions, built on the host and then uploaded.

    `marks` is one element, a vector with one for each item, or a row with one for each position.
    """
    staged = backend._stage(shape, pad.dtype, device)
    rows = staged if shape == placement.shape else staged.reshape(placement.shape)
    if not _native.write_marks(rows, marks, placement, pad):  # Objects are not bytes.
        rows[...] = pad
        for window in placement.batch_windows():
            rows[window] = marks
    return backend.upload(staged, device)
