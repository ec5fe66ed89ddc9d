"""Calls of the one-pass padding kernels, which need a dense result."""

from functools import lru_cache

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.fill import without_fields
from tensorfill._geometry.borders import Copy, EdgeMode, border_copies
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.shapes import axes_by_stride
from tensorfill._types import Array, Shape, Widths

# For a single array, a value is spread out into a repeating pattern only up to this size.
_MAX_PERIOD_BYTES = 1 << 16


def _as_period(value: Array, shape: Shape) -> Array:
    """A view of the value with the shape of the result's last axes."""
    return np.broadcast_to(value, shape[len(shape) - value.ndim :])


def pad_in_one_pass(source: Array, widths: Widths, value: Array, out: Array) -> bool:
    """Return False, having written nothing, if the kernel does not take `out` or the value."""
    source, value, out = without_fields(source, value, out)
    if value.ndim:
        period = _as_period(value, out.shape)
        if period.nbytes > _MAX_PERIOD_BYTES:
            return False
        value = period.copy()
    elif not out.flags.c_contiguous:
        source, widths, out = _in_memory_order(source, widths, out)
    return _native.pad(source, widths, value, out) is not None


def pad_edges_in_one_pass(source: Array, widths: Widths, mode: EdgeMode, out: Array) -> bool:
    """Return False, having written nothing, if the kernel does not take `out` or the dtype."""
    if source.size == 0:
        return False
    source, out = without_fields(source, out)
    if not out.flags.c_contiguous:
        source, widths, out = _in_memory_order(source, widths, out)
    return _native.pad_edges(source, widths, _copies_by_axis(source.shape, widths, mode), out)


@lru_cache(maxsize=256)
def _copies_by_axis(shape: Shape, widths: Widths, mode: EdgeMode) -> list[tuple[Copy, ...]]:
    """The kernel takes a list, and only reads it."""
    return [border_copies(size, *pair, mode) for size, pair in zip(shape, widths, strict=True)]


def _in_memory_order(source: Array, widths: Widths, out: Array) -> tuple[Array, Widths, Array]:
    """Reorder the axes so that `out`, if it is dense, is in C order."""
    axes = axes_by_stride(out.strides)
    return source.transpose(axes), tuple(widths[axis] for axis in axes), out.transpose(axes)


def write_items(
    out: Array,
    table: _native.ItemTable,
    placement: Placement,
    value: Array,
    cast: str,
) -> bool:
    """Write a batch into dense memory, converting numbers on the way.

    Return False, leaving garbage, for objects and for an element that needs Python's value rules.
    """
    if value.ndim and not out.dtype.hasobject:
        value = np.ascontiguousarray(_as_period(value, out.shape))
    return _native.write_items(out, table, placement, value, cast, False)
