"""Calls of the one-pass padding kernel, which needs a dense result and a value that repeats."""

import numpy as np

from tensorfill import _native
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.shapes import axes_by_stride
from tensorfill._types import Array, Shape, Widths
from tensorfill._values.dtypes import has_holes

# For a single array, a value is spread out into a repeating pattern only up to this size.
_MAX_PERIOD_BYTES = 1 << 16


def _as_period(value: Array, shape: Shape) -> Array:
    """A view of the value with the shape of the result's last axes."""
    return np.broadcast_to(value, shape[len(shape) - value.ndim :])


def pad_in_one_pass(source: Array, widths: Widths, value: Array, out: Array) -> bool:
    """Return False, having written nothing, if the kernel does not take `out` or the value."""
    if out.dtype.names is not None:
        if has_holes(out.dtype) or out.dtype.hasobject:
            return False
        opaque = np.dtype((np.void, out.itemsize))
        source, value, out = source.view(opaque), value.view(opaque), out.view(opaque)
    if value.ndim:
        period = _as_period(value, out.shape)
        if period.nbytes > _MAX_PERIOD_BYTES:
            return False
        value = period.copy()
    elif not out.flags.c_contiguous:
        axes = axes_by_stride(out.strides)
        source, out = source.transpose(axes), out.transpose(axes)
        widths = tuple(widths[axis] for axis in axes)
    return _native.pad(source, widths, value, out) is not None


def write_items(
    out: Array,
    table: _native.ItemTable,
    placement: Placement,
    value: Array,
    cast: str,
    is_guess: bool = False,
) -> list[int] | None:
    """`_native.write_items` for a value of any shape that broadcasts to `out`."""
    if value.ndim and not out.dtype.hasobject:
        value = np.ascontiguousarray(_as_period(value, out.shape))
    return _native.write_items(out, table, placement, value, cast, is_guess)
