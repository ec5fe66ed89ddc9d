"""Strided regions of memory on any back end."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._errors import ShapeError, TargetError, Where
from tensorfill._geometry.placement import Indices
from tensorfill._geometry.shapes import axes_by_stride, check_shape, is_concrete
from tensorfill._types import Array, Shape, Widths, Window


class Spans(NamedTuple):
    """Intervals along one axis of a tensor. Each covers all of the other axes but `row_axis`."""

    axis: int
    starts: Indices
    stops: Indices
    # Span i lies at index i of this earlier axis. With None, every span crosses all other axes.
    row_axis: int | None


def check_overlap(
    shape: Shape, strides: Shape | None, itemsize: int, value_shape: Shape, is_masked: bool
) -> None:
    """Refuse a fill whose elements share memory but would not all get the same bytes.

    `strides` are in bytes, and None where elements cannot share memory.
    """
    if strides and _native.elements_collide(shape, strides, itemsize, value_shape, is_masked):
        raise TargetError(
            f"elements of the target share memory (shape {shape}, strides {strides}), "
            "so they cannot get different values",
            "fill a copy",
        )


def repeated(value: Array, shape: Shape) -> Array:
    """np.broadcast_to for a 0-d array, several microseconds sooner."""
    if value.dtype.hasobject:
        return np.broadcast_to(value, shape)
    return np.ndarray(shape, value.dtype, value.tobytes(), 0, (0,) * len(shape))


def part_of(value: Array, shape: Shape, window: Window) -> Array:
    """The part of a value, broadcast to `shape`, that lies in a window."""
    return without_repeats(np.broadcast_to(value, shape)[(*window, ...)]) if value.ndim else value


def without_repeats(array: Array) -> Array:
    """Undoes a broadcast: each axis of stride 0 keeps one element."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def broadcast_together(shape: Shape, mask_shape: Shape, itemsize: int) -> Shape:
    """The shape to which a tensor and its mask both broadcast. Their sizes may be symbolic."""
    extra = len(mask_shape) - len(shape)
    sizes = [*mask_shape[: max(extra, 0)], *shape]
    for axis, size in enumerate(mask_shape, len(sizes) - len(mask_shape)):
        if size in (1, sizes[axis]):
            continue
        if sizes[axis] != 1:
            raise ShapeError(
                f"has shape {mask_shape}, which does not broadcast with {shape}",
                "counted from the last axis, the sizes must be equal, or one of them 1",
                where=Where("where"),
            )
        sizes[axis], extra = size, 1
    return check_shape(tuple(sizes), itemsize) if extra > 0 and is_concrete(sizes) else tuple(sizes)


def memory_order(shape: Shape, strides: Shape | None, rank: int) -> Shape | None:
    """The axes of a copy that keeps a tensor's order, outermost first, or None for C order.

    The copy may have a higher `rank`, and its new axes come first.
    """
    if strides is None:
        return None
    steps = [step for step, size in zip(strides, shape, strict=True) if size > 1 and step]
    if all(abs(outer) >= abs(inner) for outer, inner in pairwise(steps)):
        return None
    moving = (step if size > 1 else 0 for step, size in zip(strides, shape, strict=True))
    return axes_by_stride([*[0] * (rank - len(shape)), *moving])


def padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple([pair[0] + size + pair[1] for size, pair in zip(shape, widths, strict=True)])


def split_crops(shape: Shape, widths: Widths) -> tuple[tuple[slice, ...], Widths]:
    """The part of an array that survives negative widths, and the padding around that part.

    As in ONNX, a crop may reach past the array into the padding on its other side.
    """
    window, padding = [], []
    for size, (before, after) in zip(shape, widths, strict=True):
        if before >= 0 and after >= 0:  # A size may be symbolic, so compare it only if need be.
            window.append(slice(None))
            padding.append((before, after))
            continue
        start, total = min(max(-before, 0), size), before + size + after
        kept = max(size + min(after, 0) - start, 0)
        leading = min(max(before, 0), total)
        window.append(slice(start, start + kept))
        padding.append((leading, total - leading - kept))
    return tuple(window), tuple(padding)


def interior(shape: Shape, widths: Widths) -> tuple[slice, ...]:
    """Where an array of `shape` lies once it is padded."""
    return tuple(
        slice(before, before + size) for size, (before, _) in zip(shape, widths, strict=True)
    )


def borders(shape: Shape, widths: Widths) -> Iterator[tuple[slice, ...]]:
    """Windows that together cover the padding around an array of `shape`, each element once."""
    inside = interior(shape, widths)
    for axis, (before, after) in enumerate(widths):
        if before:
            yield (*inside[:axis], slice(0, before))
        if after:
            yield (*inside[:axis], slice(inside[axis].stop, None))
