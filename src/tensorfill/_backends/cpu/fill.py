"""Fills of host memory, and the dtypes whose items are more than a byte pattern."""

import numpy as np

from tensorfill import _native
from tensorfill._errors import TargetError
from tensorfill._geometry.regions import memory_order
from tensorfill._types import Array, Shape
from tensorfill._values.dtypes import has_holes, live_spans

# A mask that is read this many times over is first copied into the order in which it will be read.
_MIN_MASK_REPEATS = 4


def fill(target: Array, value: Array, mask: Array | None = None) -> None:
    if _native.fill(target, value, mask):
        return
    if not target.flags.writeable or target.dtype != value.dtype:
        raise TargetError("the target became read-only or changed its dtype during the call")
    if target.dtype.hasobject:
        np.copyto(target, value, where=True if mask is None else mask)
        return
    for start, stop in live_spans(target.dtype):
        _native.fill(_byte_field(target, start, stop), _byte_field(value, start, stop), mask)


def try_select(target: Array, source: Array, value: Array, mask: Array) -> bool:
    """The fast path of a copying fill: one pass, for a value that is one small, plain item."""
    is_in_order = mask.ndim < 2 or (mask.flags.c_contiguous and target.flags.c_contiguous)
    if not is_in_order and mask.size * _MIN_MASK_REPEATS <= target.size:
        axes = memory_order(target.shape, target.strides, target.ndim)
        mask = full((1,) * (target.ndim - mask.ndim) + mask.shape, mask, axes)
    return _native.select(target, source, value, mask)


def without_fields(*arrays: Array) -> tuple[Array, ...]:
    """View records of one dtype as opaque items, which the kernels take, if that copies the same.

    It does not if there are objects in them or gaps between their fields.
    """
    dtype = arrays[0].dtype
    if dtype.names is None or dtype.hasobject or has_holes(dtype):
        return arrays
    return tuple(array.view(np.dtype((np.void, dtype.itemsize))) for array in arrays)


def _byte_field(records: Array, start: int, stop: int) -> Array:
    return np.asarray(records).getfield(np.dtype((np.void, stop - start)), start)


def full(shape: Shape, value: Array, axes: Shape | None = None) -> Array:
    """`axes` give the memory order, outermost first. None is C order."""
    if (result := _native.full(shape, value, axes)) is None:  # Objects are not bytes.
        result = _native.empty(shape, value.dtype, axes)
        fill(result, value)
    return result
