"""Reading the two values of a mask, and having a placement's mask or positions written."""

from functools import lru_cache
from typing import Any

from tensorfill._arguments.integers import read_count, read_shape
from tensorfill._arguments.values import dtype_of_operand, read_dtype, read_value
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.route import route
from tensorfill._dispatch.select import host
from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import Placement
from tensorfill._masks.intervals import MAX_WINDOW
from tensorfill._types import Array, Operand, Shape, Tensor


def read_marks(
    destination: Destination, dtype: Any, keep: Any, pad: Any
) -> tuple[Operand, Operand]:
    """The two values of a mask. Without a dtype, `keep` decides."""
    if type(keep) is type(pad) is int and type(dtype) in (str, type):
        return _integer_marks(dtype, keep, pad)
    return _read_marks(destination.kind, dtype, keep, pad)


@lru_cache(maxsize=64)
def _integer_marks(dtype: str | type, keep: int, pad: int) -> tuple[Array, Array]:
    """Reading them would take as long as writing a small mask."""
    return _read_marks(host().kind, dtype, keep, pad)


def _read_marks(kind: Kind, dtype: Any, keep: Any, pad: Any) -> tuple[Operand, Operand]:
    kept = read_value(keep, None if dtype is None else read_dtype(dtype), "checked", "keep", kind)
    padding = read_value(pad, dtype_of_operand(kept, kind), "checked", "pad", kind)
    if kept.ndim or padding.ndim:
        name, value = ("keep", kept) if kept.ndim else ("pad", padding)
        raise ShapeError(f"{name} has shape {tuple(value.shape)}", "give one element")
    return kept, padding


def _kernels_for(destination: Destination, placement: Placement, *marks: Operand) -> Kind:
    """A back end without operators has only its own `mask` to reach its memory."""
    kind, device = destination
    is_host_memory = kind.tracing.has_operators and kind.tracing.is_host(device)
    return route(kind, is_host_memory, placement.axes[0].lengths, *marks)


def build_mask(
    destination: Destination, shape: Shape, placement: Placement, kept: Operand, padding: Operand
) -> Tensor:
    shape = read_shape(shape, dtype_of_operand(padding, destination.kind).itemsize)
    if (kind := _kernels_for(destination, placement, kept, padding)) is destination.kind:
        return kind.backend.mask(shape, placement, kept, padding, destination.device)
    return destination.upload(kind.backend.mask(shape, placement, kept, padding, destination))


def build_positions(destination: Destination, placement: Placement, start: Array) -> Tensor:
    if (kind := _kernels_for(destination, placement)) is destination.kind:
        return kind.backend.positions(placement, start, destination.device)
    return destination.upload(kind.backend.positions(placement, start, destination))


def read_window(window: Any) -> int | None:
    if window is None:
        return None
    size = read_count(window, "window", 1)
    return None if type(size) is int and size >= MAX_WINDOW else size
