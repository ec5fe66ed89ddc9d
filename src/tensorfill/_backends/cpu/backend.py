"""The back end of NumPy arrays.

Its device is None, or the destination of another kind that wants a mask built in its own memory.
"""

import operator
from array import ArrayType
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu import fill, pad
from tensorfill._dispatch.backend import Backend, write_marks, write_positions
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import ItemSequence, check_unchanged
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.owner import check_writable
from tensorfill._dispatch.selections import EVERYTHING, Selection
from tensorfill._geometry.borders import EdgeMode
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.regions import Spans, padded_shape
from tensorfill._types import Array, DType, Shape, Widths
from tensorfill._values.dtypes import has_holes

# From this many single elements on, sorting their indices takes longer than writing them.
_MIN_SCATTERED = 64
# Rows this far apart share no cache line, so sorting and merging their indices would gain nothing.
_MIN_UNSORTED_STRIDE = 64


class CpuBackend(Backend):
    name = "cpu"

    def shape(self, x: Array) -> Shape:
        shape: Shape = x.shape
        return shape

    def dtype(self, x: Array) -> DType:
        return x.dtype

    def to_numpy(self, x: Array) -> Array:
        return x

    view = staticmethod(operator.getitem)  # type: ignore[assignment]

    def allocate(self, shape: Shape, dtype: DType, device: Any) -> Array:
        return _native.empty(shape, dtype)

    def fill(self, target: Array, value: Array) -> None:
        fill.fill(target, value)

    def copy(self, target: Array, source: Array) -> None:
        fill.fill(target, source)

    def masked_fill(self, target: Array, value: Array, mask: Array) -> None:
        fill.fill(target, value, mask)

    def fill_spans(self, target: Array, value: Array, spans: Spans) -> None:
        plain_target, plain_value = fill.without_fields(target, value)
        if not _native.fill_spans(plain_target, plain_value, *spans):
            super().fill_spans(target, value, spans)

    def fill_at(self, target: Array, value: Array, indices: Array, axis: int) -> None:
        is_plain = not (value.ndim or target.dtype.hasobject or target.dtype.names)
        size = target.shape[axis]
        if is_plain and target.size == size and len(indices) >= _MIN_SCATTERED:
            target.reshape(-1)[indices] = value  # With one long axis, the reshape is a view.
        elif is_plain and target.strides[axis] >= _MIN_UNSORTED_STRIDE and len(indices) <= size:
            # These spans may repeat, which only our own kernel allows.
            starts = indices + size * (indices < 0)
            if not _native.fill_spans(target, value, *Spans(axis, starts, starts + 1, None)):
                super().fill_at(target, value, indices, axis)
        else:
            super().fill_at(target, value, indices, axis)

    def full(self, shape: Shape, value: Array, axes: Shape | None, device: Any) -> Array:
        return fill.full(shape, value, axes)

    def upload(self, array: Array, device: Any) -> Array:
        return array

    def pad(self, source: Array, widths: Widths, value: Array, out: Array | None) -> Array:
        if out is None:
            out = _allocate_padded(source, widths)
        if not pad.pad_in_one_pass(source, widths, value, out):
            super().pad(source, widths, value, out)
        return out

    def pad_edges(self, source: Array, widths: Widths, mode: EdgeMode, out: Array | None) -> Array:
        if out is None:
            out = _allocate_padded(source, widths)
        if not pad.pad_edges_in_one_pass(source, widths, mode, out):
            super().pad_edges(source, widths, mode, out)
        return out

    def pad_batch(
        self, items: ItemSequence, placement: Placement, value: Array, out: Array | None
    ) -> Array:
        out = _native.empty(placement.shape, value.dtype) if out is None else out
        check_unchanged(items.table)
        if not pad.write_items(out, items.table, placement, value, "exact"):
            super().pad_batch(items, placement, value, out)
        return out

    def mask(
        self, shape: Shape, placement: Placement, keep: Array, pad: Array, device: Any
    ) -> Array:
        return write_marks(_empty(shape, pad.dtype, device), placement, keep, pad)

    def positions(self, placement: Placement, start: Array, device: Any) -> Array:
        return write_positions(_empty(placement.shape, start.dtype, device), placement, start)


def _empty(shape: Shape, dtype: DType, device: Destination | None) -> Array:
    return _native.empty(shape, dtype) if device is None else device.stage(shape, dtype)


def _allocate_padded(source: Array, widths: Widths) -> Array:
    return KIND.stage(padded_shape(source.shape, widths), source.dtype, None)


class CpuKind(Kind):
    def rows(self, x: Array) -> Array:
        return x

    def strides(self, x: Array) -> Shape:
        return x.strides

    def host_view(self, x: Array) -> Array:
        return x

    def host_target(self, x: Array) -> Array:
        return check_writable(x)

    def may_overlap(self, first: Array, second: Array) -> bool:
        return np.may_share_memory(first, second)

    def try_fill(self, x: Array, value: Array, where: Any) -> bool:
        return _native.can_fill(x, value, where) and _native.fill(x, value, where)

    def try_fill_copy(self, x: Array, value: Array, where: Any) -> Array | None:
        if not (x.flags.c_contiguous and _native.can_select(x, value, where)):
            return None
        result = _native.empty(x.shape, x.dtype)
        return result if fill.try_select(result, x, value, where) else None

    def write_copy(self, target: Array, source: Array, value: Array, selection: Selection) -> None:
        is_simple = "fill" in enabled and selection is not EVERYTHING and not value.ndim
        if not (
            is_simple
            and target.size
            and fill.try_select(target, source, value, selection.host_mask(target.shape))
        ):
            super().write_copy(target, source, value, selection)

    def stands_alone(self, x: Any) -> bool:
        if isinstance(x, np.ndarray):
            return not isinstance(x.base, np.ndarray)
        return isinstance(x, bytearray | ArrayType)

    def copied_view(self, x: Any, memo: dict[int, Any]) -> Array | None:
        base = x.base if type(x) is np.ndarray and not x.dtype.hasobject else None
        copied = memo.get(id(base)) if type(base) is np.ndarray else None
        if base is None or copied is None or copied.strides != base.strides or not base.flags.forc:
            return None
        offset = x.ctypes.data - base.ctypes.data
        return np.ndarray(x.shape, x.dtype, copied, offset, x.strides)

    def destination(self, device: Any, template: Array | None) -> None:
        return None

    def padded_axes(self, x: Array) -> Shape | None:
        return tuple(reversed(range(x.ndim))) if x.flags.fnc else None

    def stage(self, shape: Shape, dtype: DType, device: Any, axes: Shape | None = None) -> Array:
        # No fill or copy would write the gaps between a record's fields.
        if dtype.names is not None and has_holes(dtype):
            return fill.full(shape, np.zeros((), dtype), axes)
        return _native.empty(shape, dtype, axes)


CPU = CpuBackend()
KIND = CpuKind(CPU)
