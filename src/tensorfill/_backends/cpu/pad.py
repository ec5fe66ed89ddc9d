"""Padding in host memory. What the one-pass kernel declines is composed from fills."""

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.fill import fill
from tensorfill._geometry.batch_layout import BatchLayout
from tensorfill._geometry.regions import borders, interior, padded_shape
from tensorfill._types import Array, Cast, Widths
from tensorfill._values.dtypes import has_holes

# A value that must be spread out to repeat evenly is, up to this size.
_MAX_PERIOD_BYTES = 1 << 16


def _as_period(value: Array, shape: tuple[int, ...]) -> Array:
    """A view of the value with the shape of the result's last axes."""
    return np.broadcast_to(value, shape[len(shape) - value.ndim :])


def _pad_in_one_pass(source: Array, widths: Widths, value: Array, out: Array) -> bool:
    if has_holes(out.dtype):
        return False
    if value.ndim:
        period = _as_period(value, out.shape)
        return period.nbytes <= _MAX_PERIOD_BYTES and _native.pad(
            source, widths, period.copy(), out
        )
    if out.flags.fnc:
        return _native.pad(source.T, widths[::-1], value, out.T)
    return _native.pad(source, widths, value, out)


def pad(source: Array, widths: Widths, value: Array, out: Array | None = None) -> Array:
    if out is None:
        shape = padded_shape(source.shape, widths)
        allocate = np.zeros if has_holes(source.dtype) else _native.empty  # Gaps are not written.
        out = allocate(shape[::-1] if source.flags.fnc else shape, source.dtype)
        if source.flags.fnc:  # np.pad keeps Fortran order too.
            _native.transpose_in_place(out, tuple(reversed(range(out.ndim))))
    if _pad_in_one_pass(source, widths, value, out):
        return out
    spread = np.broadcast_to(value, out.shape)
    for window in borders(source.shape, widths):
        fill(out[window], spread[window])
    fill(out[interior(source.shape, widths)] if widths else out, source)
    return out


def pad_batch(
    out: Array,
    table: _native.ItemTable,
    layout: BatchLayout,
    value: Array,
    cast: Cast = "exact",
) -> list[int]:
    """`out` is in C order. Returns the items that must be converted first, and leaves their slots
    unspecified. Arrays of out's dtype are never among them."""
    if value.ndim and not out.dtype.hasobject:
        value = np.ascontiguousarray(_as_period(value, out.shape))
    declined = _native.pad_batch(out, table, layout.rules, value, cast)
    if declined is not None:
        return declined
    declined = []
    fill(out, value)
    for index, window in enumerate(layout.windows(table.lengths(layout.rules))):
        if isinstance(item := table.item(index), np.ndarray) and item.dtype == out.dtype:
            fill(out[window], item[layout.kept_window(item.shape)])
        elif table.shape(index):
            declined.append(index)
    return declined
