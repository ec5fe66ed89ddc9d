"""Which elements a fill selects: all, a mask's, some indices, a band or each item's padding.

A selection writes itself in place through a back end's primitives. For a copy or a gradient it
gives booleans that broadcast to the tensor, on the host or in a framework's operators.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.tracing import DeviceSpace, Tracing
from tensorfill._geometry.placement import Indices
from tensorfill._geometry.regions import Spans, part_of
from tensorfill._geometry.shapes import is_concrete
from tensorfill._types import Array, Device, Operand, Shape, Size, Tensor

_INT32 = np.dtype(np.int32)
_TRUE = np.array(True)
# The spans of this many rows take less than a megabyte.
_STRIP_ROWS = 1 << 14


class Selection:
    """This base class selects every element."""

    # Whether all that it holds is on the host, as `host_mask` needs.
    is_on_host = True

    def write(self, backend: Backend, tracing: Tracing, target: Tensor, value: Operand) -> None:
        backend.fill(target, value)

    def host_mask(self, shape: Shape, origin: Shape | None = None) -> Array:
        """Bytes that are not zero where it selects. With `origin`, `shape` is that of one block."""
        return _TRUE

    def condition(self, backend: Backend, tracing: Tracing, x: Tensor) -> Tensor:
        """Booleans beside `x`, made by the operators of `tracing`."""
        return tracing.constant(_TRUE, backend.device(x))


EVERYTHING = Selection()


class Masked(Selection):
    """The mask has one byte for each element. It is a NumPy array or one of the back end's."""

    def __init__(self, mask: Operand) -> None:
        self.mask, self.is_on_host = mask, isinstance(mask, np.ndarray)

    def write(self, backend: Backend, tracing: Tracing, target: Tensor, value: Operand) -> None:
        backend.masked_fill(target, value, self.mask)

    def host_mask(self, shape: Shape, origin: Shape | None = None) -> Array:
        assert origin is None  # Whoever cuts a tensor into blocks cuts its mask too.
        mask: Array = self.mask
        return mask

    def condition(self, backend: Backend, tracing: Tracing, x: Tensor) -> Tensor:
        device = backend.device(x)
        return tracing.move(mask_condition(backend, tracing, self.mask, device), device)


class Indexed(Selection):
    """Indices into an axis of `size`. They may repeat or be negative, and there may be none."""

    def __init__(self, indices: Indices, axis: int, size: Size) -> None:
        self.indices, self.axis, self.size = indices, axis, size
        self.is_on_host = isinstance(indices, np.ndarray)

    def write(self, backend: Backend, tracing: Tracing, target: Tensor, value: Operand) -> None:
        if self.indices.shape[0]:
            backend.fill_at(target, value, self.indices, self.axis)

    def host_mask(self, shape: Shape, origin: Shape | None = None) -> Array:
        mask, indices = np.zeros(shape[self.axis], bool), self.indices
        if origin is not None:
            indices = indices + self.size * (indices < 0) - origin[self.axis]
            indices = indices[(indices >= 0) & (indices < len(mask))]
        mask[indices] = True
        return mask.reshape(-1, *[1] * (len(shape) - 1 - self.axis))

    def condition(self, backend: Backend, tracing: Tracing, x: Tensor) -> Tensor:
        if not self.indices.shape[0]:
            return tracing.constant(np.array(False), backend.device(x))
        return index_condition(backend, tracing, x, self.indices, self.axis)


class Band(Selection):
    """The diagonals from `first` to `last` of the last two axes."""

    def __init__(self, first: Size, last: Size) -> None:
        self.first, self.last = first, last
        self.is_on_host = type(first) is int and type(last) is int

    def write(self, backend: Backend, tracing: Tracing, target: Tensor, value: Operand) -> None:
        if type(target) is not np.ndarray:
            return backend.fill_spans(target, value, self._spans(backend, tracing, target))
        # On the host, spans follow the memory order, and only so many of them exist at a time.
        first, last = self.first, self.last
        if abs(target.strides[-1]) > abs(target.strides[-2]):
            value = np.broadcast_to(value, target.shape).mT if value.ndim else value
            target, first, last = target.mT, -last, -first
        rows, columns = target.shape[-2:]
        end = min(rows, columns - first) if target.size else 0
        for top in range(max(-last, 0), end, _STRIP_ROWS):
            window = (*[slice(None)] * (target.ndim - 2), slice(top, min(top + _STRIP_ROWS, end)))
            spans = _band_spans(backend, tracing, strip := target[window], first + top, last + top)
            backend.fill_spans(strip, part_of(value, target.shape, window), spans)
        return None

    def host_mask(self, shape: Shape, origin: Shape | None = None) -> Array:
        """Each row is the one above, moved along by one. So they are all views of one vector."""
        rows, columns = shape[-2:]
        main = rows if origin is None else rows + origin[-2] - origin[-1]
        diagonals = np.zeros(rows + columns, bool)
        diagonals[max(main + self.first, 0) : max(main + self.last + 1, 0)] = True
        return np.ndarray((rows, columns), bool, diagonals, rows, (-1, 1))

    def condition(self, backend: Backend, tracing: Tracing, x: Tensor) -> Tensor:
        return span_condition(backend, tracing, x, self._spans(backend, tracing, x))

    def _spans(self, backend: Backend, tracing: Tracing, x: Tensor) -> Spans:
        """The bounds are brought near, because a framework's indices may be int32."""
        sizes = backend.shape(x)[-2:]
        far = max(sizes) if is_concrete(sizes) else np.iinfo(tracing.index_dtype()).max // 2
        first, last = (
            min(max(bound, -far), far) if type(bound) is int else bound
            for bound in (self.first, self.last)
        )
        return _band_spans(backend, tracing, x, first, last)


def _band_spans(backend: Backend, tracing: Tracing, x: Tensor, first: Size, last: Size) -> Spans:
    shape, space = backend.shape(x), tracing.index_space(backend.device(x))
    rows = space.arange(shape[-2])
    starts, stops = (space.xp.clip(rows + offset, 0, shape[-1]) for offset in (first, last + 1))
    return Spans(len(shape) - 1, starts, stops, len(shape) - 2)


class Gaps(Selection):
    """The spans on one or both sides of each item of a batch, which is the first axis."""

    def __init__(self, sides: Sequence[Spans]) -> None:
        self.sides, self.is_on_host = sides, isinstance(sides[0].starts, np.ndarray)

    def write(self, backend: Backend, tracing: Tracing, target: Tensor, value: Operand) -> None:
        for spans in self.sides:
            backend.fill_spans(target, value, spans)

    def host_mask(self, shape: Shape, origin: Shape | None = None) -> Array:
        axis = self.sides[0].axis
        mask = np.zeros((shape[0], shape[axis]), bool)
        for _, starts, stops, _ in self.sides:
            bounds = starts, stops
            if origin is not None:
                rows = slice(origin[0], origin[0] + shape[0])
                bounds = np.clip(
                    np.stack([starts[rows], stops[rows]]) - origin[axis], 0, shape[axis]
                )
            _native.fill_spans(mask, _TRUE, 1, bounds[0], bounds[1], 0)
        return mask.reshape([size if at in (0, axis) else 1 for at, size in enumerate(shape)])

    def condition(self, backend: Backend, tracing: Tracing, x: Tensor) -> Tensor:
        sides = [span_condition(backend, tracing, x, spans) for spans in self.sides]
        return reduce(tracing.namespace(backend.device(x)).logical_or, sides)


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """The vector, shaped to broadcast along one axis of a tensor."""
    return vector[(*[None] * axis, slice(None), *[None] * (rank - 1 - axis))]


def mask_condition(backend: Backend, tracing: Tracing, mask: Operand, device: Device) -> Tensor:
    """A mask as booleans of the framework. One that is so already is returned as it is."""
    if isinstance(mask, np.ndarray):
        return tracing.constant(np.asarray(mask.view(np.uint8) != 0), device)
    return mask if backend.dtype(mask) == np.bool else mask != 0


def index_condition(
    backend: Backend, tracing: Tracing, x: Tensor, indices: Indices, axis: int
) -> Tensor:
    """Booleans that broadcast to `x`, and are true at one or more indices of an axis."""
    shape, device = backend.shape(x), backend.device(x)
    (adopted,) = DeviceSpace(tracing, device).adopt([indices])
    return _along(tracing.indicator(adopted, shape[axis], device), axis, len(shape))


def span_condition(backend: Backend, tracing: Tracing, x: Tensor, spans: Spans) -> Tensor:
    """Booleans that broadcast to `x`, and are true inside spans of which each row has one."""
    assert spans.row_axis is not None
    shape, space = backend.shape(x), DeviceSpace(tracing, backend.device(x))
    size = shape[spans.axis]
    vectors = [space.arange(size), *space.adopt([spans.starts, spans.stops])]
    if type(size) is int and size < 2**31 and tracing.is_traced(x):
        # A compiler repeats the comparisons for every element, and int32's are cheaper.
        vectors = [tracing.astype(each, _INT32) for each in vectors]
    positions = _along(vectors[0], spans.axis, len(shape))
    starts, stops = (_along(each, spans.row_axis, len(shape)) for each in vectors[1:])
    return space.xp.logical_and(positions >= starts, positions < stops)
