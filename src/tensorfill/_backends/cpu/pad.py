"""Padding in host memory. What the one-pass kernel declines is composed from fills."""

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.fill import fill
from tensorfill._core.batch_layout import BatchLayout
from tensorfill._core.dtypes import has_holes
from tensorfill._core.regions import borders, interior, padded_shape
from tensorfill._core.types import Array, Cast, Widths

# A value that must be spread out to repeat evenly is, up to this size.
_MAX_PERIOD_BYTES = 1 << 16


def _as_period(value: Array, shape: tuple[int, ...]) -> Array:
    """A view of the value with the shape of the result's last axes."""
    return np.broadcast_to(value, shape[len(shape) - value.ndim :])


def pad(source: Array, widths: Widths, value: Array, out: Array | None = None) -> Array:
    """`widths` may also be any form that _native.common_widths accepts."""
    if out is None or not has_holes(out.dtype):
        result = _native.pad(source, widths, value, out)
        if result is not None:
            return result
    widths = tuple(map(tuple, np.broadcast_to(widths or 0, (source.ndim, 2)).tolist()))
    shape = padded_shape(source.shape, widths)
    if out is None:
        out = _native.empty(shape[::-1] if source.flags.fnc else shape, source.dtype)
        if source.flags.fnc:  # np.pad keeps Fortran order too.
            _native.transpose_in_place(out, tuple(reversed(range(out.ndim))))
    if not has_holes(out.dtype):
        period = _as_period(value, shape)
        if out.flags.fnc and value.ndim == 0:
            if _native.pad(source.T, widths[::-1], value, out.T) is not None:
                return out
        elif period.nbytes <= _MAX_PERIOD_BYTES and (
            _native.pad(source, widths, period.copy(), out) is not None
        ):
            return out
    spread = np.broadcast_to(value, shape)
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
    guessed: bool = False,
) -> bool:
    """`out` is in C order. False, with `out` unspecified, if the items must be converted first;
    arrays of out's dtype are never declined."""
    if value.ndim and not out.dtype.hasobject:
        value = np.ascontiguousarray(_as_period(value, out.shape))
    if _native.pad_batch(out, table, layout.rules, value, cast, guessed):
        return True
    *_, dtypes, first_number = table.summary()
    if first_number is not None or any(dtype != out.dtype for dtype in dtypes):
        return False
    fill(out, value)
    for index, window in enumerate(layout.windows(table.lengths(layout.rules))):
        if isinstance(item := table.item(index), np.ndarray):
            fill(out[window], item[layout.kept_window(item.shape)])
    return True
