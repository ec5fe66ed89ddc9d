"""Strided regions of memory on any back end."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tensorfill._errors import TargetError
from tensorfill._types import Array, DType, Shape, Widths


class Region(NamedTuple):
    """A tensor that may be written."""

    backend: str
    memory: Any  # What that back end's kernels take: on the CPU, a NumPy array.
    shape: Shape
    dtype: DType
    strides: tuple[int, ...] | None  # In bytes. None where elements cannot overlap.
    layout: str = "strided"


def check_overlap(region: Region, value_shape: Shape, masked: bool) -> None:
    """Refuse a fill whose elements share memory but would not all get the same bytes."""
    if region.strides is None or 0 in region.shape or not (itemsize := region.dtype.itemsize):
        return
    value_sizes = (1,) * (len(region.shape) - len(value_shape)) + value_shape
    axes = sorted(
        (abs(stride), size, masked or value_size > 1)
        for stride, size, value_size in zip(region.strides, region.shape, value_sizes, strict=True)
        if size > 1
    )
    is_uniform = not (masked or value_shape) and all(step % itemsize == 0 for step, _, _ in axes)
    extent = itemsize
    for stride, size, varies in axes:
        if stride < extent and not is_uniform and (stride or varies):
            raise TargetError(
                f"elements of the target share memory (shape {region.shape}, strides "
                f"{region.strides}), so they cannot get different values; fill a copy"
            )
        extent += stride * (size - 1)


def repeated(value: Array, shape: Shape) -> Array:
    """np.broadcast_to for a 0-d array, several microseconds sooner."""
    if value.dtype.hasobject:
        return np.broadcast_to(value, shape)
    return np.ndarray(shape, value.dtype, value.tobytes(), 0, (0,) * len(shape))


def without_repeats(array: Array) -> Array:
    """Undoes a broadcast: each axis of stride 0 keeps one element."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def padded_shape(shape: Shape, widths: Widths) -> Shape:
    return tuple(before + size + after for size, (before, after) in zip(shape, widths, strict=True))


def split_crops(shape: Shape, widths: Widths) -> tuple[tuple[slice, ...], Widths]:
    """The part of an array that survives negative widths, and the padding around that part.

    As in ONNX, a crop may reach past the array into the padding on its other side.
    """
    window, padding = [], []
    for size, (before, after) in zip(shape, widths, strict=True):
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
