"""Fills of host memory, and the dtypes whose items are more than a byte pattern."""

import numpy as np

from tensorfill import _native
from tensorfill._errors import TargetError
from tensorfill._types import Array, Shape
from tensorfill._values.dtypes import live_spans

READ_ONLY = "the target is read-only; fill a copy, or use full_like"


def fill(target: Array, value: Array, mask: Array | None = None) -> None:
    if _native.fill(target, value, mask):
        return
    # A plan gets here if its target has changed since.
    if not target.flags.writeable:
        raise TargetError(READ_ONLY)
    if target.dtype != value.dtype:
        raise TargetError(f"the target is now {target.dtype}, not {value.dtype}; prepare it again")
    if target.dtype.hasobject:
        np.copyto(target, value, where=True if mask is None else mask)
        return
    for start, stop in live_spans(target.dtype):
        _native.fill(_byte_field(target, start, stop), _byte_field(value, start, stop), mask)


def _byte_field(records: Array, start: int, stop: int) -> Array:
    return np.asarray(records).getfield(np.dtype((np.void, stop - start)), start)


def full(shape: Shape, value: Array) -> Array:
    result: Array | None = _native.full(shape, value)
    if result is None:
        result = np.empty(shape, value.dtype)
        fill(result, value)
    return result
