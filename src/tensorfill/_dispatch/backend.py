"""The base class of every back end: how to describe its tensors, and its primitives."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.items import ItemSequence
from tensorfill._geometry.borders import EdgeMode, border_copies
from tensorfill._geometry.placement import Indices, Placement
from tensorfill._geometry.regions import Spans, borders, interior, padded_shape, part_of
from tensorfill._types import Array, DType, Operand, Shape, Tensor, Widths, Window
from tensorfill._values.dtypes import has_holes

# Up to this size, writing the middle twice costs less than a call for each border.
_MAX_OVERWRITTEN_BYTES = 1 << 20


class Backend:
    """One type of array, and the kernels that write it.

    A subclass sets `name`, and defines `owns`, `to_numpy` and the three primitives `allocate`,
    `fill` and `copy`. The other primitives are composed from those, and may be overridden with
    faster ones. Arguments are checked and values are rounded before a primitive is called.

    Attributes
    ----------
    name : str
        What `like=`, `register_kernel` and `kernels()` call it.
    dtypes : collection of dtypes, optional
        The dtypes that it can hold. Others raise UnsupportedError. None is all.

    Examples
    --------
    >>> class Box:
    ...     def __init__(self, array):
    ...         self.array, self.shape, self.dtype = array, array.shape, array.dtype
    >>> class Boxes(tensorfill.extend.Backend):
    ...     name = "box"
    ...     def owns(self, x): return isinstance(x, Box)
    ...     def to_numpy(self, x): return x.array
    ...     def view(self, x, window): return Box(x.array[window])
    ...     def allocate(self, shape, dtype, device): return Box(np.empty(shape, dtype))
    ...     def fill(self, target, value): target.array[...] = value
    ...     def copy(self, target, source): target.array[...] = source.array
    >>> with tensorfill.extend.register_backend(Boxes()):
    ...     tensorfill.pad(Box(np.array([1, 2])), 1, fill_value=9).array
    array([9, 1, 2, 9])
    """

    __module__ = "tensorfill.extend"

    name: str
    dtypes: Collection[Any] | None = None

    # What a tensor is.

    def owns(self, x: object) -> bool:
        """Return whether `x` is this back end's. The answer is remembered for its type."""
        raise NotImplementedError

    def shape(self, x: Tensor) -> Shape:
        """Return the shape of `x` as a tuple of Python ints. By default from ``x.shape``."""
        return tuple(map(int, x.shape))

    def dtype(self, x: Tensor) -> DType:
        """Return the dtype of `x` as NumPy's or ml_dtypes'. By default from ``x.dtype``."""
        dtype: DType = np.dtype(x.dtype)
        return dtype

    def device(self, x: Tensor) -> Any:
        """Return what `allocate` needs to put a result beside `x`. None is the default device."""
        return None

    def to_numpy(self, x: Tensor) -> Array:
        """Return `x` as a NumPy array. It is only read, so it may share the memory of `x`."""
        raise NotImplementedError

    def view(self, x: Tensor, window: Window) -> Tensor:
        """Return ``x[window]``, sharing its memory. `window` is a tuple of integers and slices."""
        return x[window]

    # The primitives. A `value` has the target's dtype and broadcasts to it. It is a NumPy array,
    # except that an operator back end gets its own tensor if that is traced or needs a gradient.

    def allocate(self, shape: Shape, dtype: DType, device: Any) -> Tensor:
        """Return a new tensor with any content."""
        raise NotImplementedError

    def fill(self, target: Tensor, value: Operand) -> None:
        """Write `value` over all of `target`, which may be a view.

        In every primitive of a back end of your own, `value` is a NumPy array of the target's dtype
        that broadcasts to it.
        """
        raise NotImplementedError

    def copy(self, target: Tensor, source: Tensor) -> None:
        """Write `source`, which broadcasts to `target`, over it. They share no element."""
        raise NotImplementedError

    def masked_fill(self, target: Tensor, value: Operand, mask: Operand) -> None:
        """Write `value` where `mask`, a NumPy array or one of this back end's, is not zero."""
        chosen = mask if isinstance(mask, np.ndarray) else self.to_numpy(mask)
        merged = self.to_numpy(target).copy()
        np.copyto(merged, value, where=chosen.astype(bool))
        self.fill(target, merged)

    def fill_spans(self, target: Tensor, value: Operand, spans: Spans) -> None:
        """Write `value` over intervals along one axis. They do not overlap, and may be empty."""
        shape, (axis, starts, stops, row_axis) = self.shape(target), spans
        window = [slice(None)] * (axis + 1)
        # Neighbouring rows that have the same span are written together.
        is_new = (np.diff(starts, prepend=-1) != 0) | (np.diff(stops, prepend=-1) != 0)
        for first, end in pairwise([*np.flatnonzero(is_new).tolist(), len(starts)]):
            if starts[first] < stops[first]:
                window[axis] = slice(int(starts[first]), int(stops[first]))
                if row_axis is not None:
                    window[row_axis] = slice(first, end)
                self.fill(self.view(target, tuple(window)), part_of(value, shape, tuple(window)))

    def fill_at(self, target: Tensor, value: Operand, indices: Indices, axis: int) -> None:
        """Write `value` at one or more indices of an axis. They may repeat or be negative."""
        ordered = indices % self.shape(target)[axis]
        ordered.sort()
        # Indices that repeat or are neighbours make one span.
        is_break = np.ones(len(ordered) + 1, bool)
        is_break[1:-1] = ordered[1:] - ordered[:-1] > 1
        starts, stops = ordered[is_break[:-1]], ordered[is_break[1:]] + 1
        self.fill_spans(target, value, Spans(axis, starts, stops, None))

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Any) -> Tensor:
        """Return a new tensor of `value`.

        `axes` is the preferred memory order, outermost first, or None for C order.
        """
        result = self.allocate(shape, value.dtype, device)
        self.fill(result, value)
        return result

    def upload(self, array: Array, device: Any) -> Tensor:
        """Return a tensor with the values of a NumPy array, whose memory it may keep."""
        return Backend.full(self, array.shape, array, None, device)

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        """Return `source` with `value` around it, in `out` or in a new tensor if that is None.

        `widths` has a (before, after) pair for each axis. `out` does not overlap `source`.
        """
        result = _allocate_padded(self, source, widths) if out is None else out
        inner, shape = self.shape(source), self.shape(result)
        if 0 in inner or math.prod(shape) * value.itemsize <= _MAX_OVERWRITTEN_BYTES:
            self.fill(result, value)
        else:
            for window in borders(inner, widths):
                self.fill(self.view(result, window), part_of(value, shape, window))
        _copy_middle(self, source, widths, result)
        return result

    def pad_edges(
        self, source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
    ) -> Tensor:
        """As `pad`, but the padding is copied from `source` under one of NumPy's modes."""
        result = _allocate_padded(self, source, widths) if out is None else out
        _copy_middle(self, source, widths, result)
        inner = self.shape(source)
        inside = interior(inner, widths)
        # With the last axis first, the outer borders are long contiguous copies.
        for axis in reversed(range(len(inner) if 0 not in inner else 0)):
            for windows in border_copies(inner[axis], *widths[axis], mode):
                self.copy(*(self.view(result, (*inside[:axis], part)) for part in windows))
        return result

    def pad_batch(
        self, items: ItemSequence, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        """Return a batch with the items where `placement` puts them, and `value` elsewhere.

        The items have the dtype of `value`. The batch is `out`, or a new tensor if that is None.
        """
        if out is None:
            out = self.full(placement.shape, value, None, self.device(items.first_tensor()))
        else:
            self.fill(out, value)
        windows = placement.source_numbers(), placement.item_windows(), placement.batch_windows()
        for source, kept, target in zip(*windows, strict=True):
            if 0 not in placement.shape and not _is_empty(kept):
                self.copy(self.view(out, target), self.view(items[source], kept))
        return out

    def mask(
        self, shape: Shape, placement: Placement, keep: Operand, pad: Operand, device: Any
    ) -> Tensor:
        """Return a new tensor of `keep` over the items and `pad` elsewhere.

        `keep` is one element, or a vector with one for each item. `shape` is the placement's,
        except that the axis of rows may be split into several.
        """
        return self.upload(
            write_marks(_native.empty(shape, pad.dtype), placement, keep, pad), device
        )

    def positions(self, placement: Placement, start: Array, device: Any) -> Tensor:
        """Return a new tensor that counts up from `start` over each item, and is 0 elsewhere."""
        staged = _native.empty(placement.shape, start.dtype)
        return self.upload(write_positions(staged, placement, start), device)


def _allocate_padded(backend: Backend, source: Tensor, widths: Widths) -> Tensor:
    shape = padded_shape(backend.shape(source), widths)
    dtype, device = backend.dtype(source), backend.device(source)
    if has_holes(dtype):  # No fill or copy would write the gaps between the fields.
        return backend.full(shape, np.zeros((), dtype), None, device)
    return backend.allocate(shape, dtype, device)


def _copy_middle(backend: Backend, source: Tensor, widths: Widths, result: Tensor) -> None:
    if 0 not in (inner := backend.shape(source)):
        backend.copy(backend.view(result, interior(inner, widths)) if inner else result, source)


def _is_empty(window: Window) -> bool:
    return any(isinstance(part, slice) and part.start == part.stop is not None for part in window)


def write_marks(out: Array, placement: Placement, marks: Array, pad: Array) -> Array:
    """Write a mask into dense host memory.

    `marks` is one element, a vector with one for each item, or a row with one for each position.
    """
    rows = out if out.shape == placement.shape else out.reshape(placement.shape)
    if not _native.write_marks(rows, marks, placement, pad):  # Objects are not bytes.
        rows[...] = pad
        for window in placement.batch_windows():
            rows[window] = marks
    return out


def write_positions(out: Array, placement: Placement, start: Array) -> Array:
    counting = np.arange(int(start), int(start) + placement.shape[1], dtype=start.dtype)
    return write_marks(out, placement, counting[None], np.zeros((), start.dtype))
