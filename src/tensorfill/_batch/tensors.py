"""Reshaping, gathering and splitting a tensor of any kind, with its gradient."""

from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.select import owner_of
from tensorfill._dispatch.tracing import DeviceSpace
from tensorfill._types import Array, Shape, Tensor, Window


def _beside(x: Tensor, array: Array) -> Tensor:
    """An array that was computed from the values of `x`, as a tensor of its kind."""
    owner = owner_of(x)
    return owner.backend.upload(array, owner.device(x)) if isinstance(owner, Kind) else array


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """A view where the tensor's kind has one, and otherwise a copy."""
    owner = owner_of(x)
    if owner.tracing.has_operators:
        return owner.tracing.namespace_of(x).reshape(x, shape)
    return _beside(x, owner.to_numpy(x).reshape(shape))


def take(x: Tensor, indices: Array, axis: int) -> Tensor:
    owner = owner_of(x)
    if not (isinstance(owner, Kind) and owner.tracing.has_operators):
        return _beside(x, owner.to_numpy(x).take(indices, axis))
    (adopted,) = DeviceSpace(owner.tracing, owner.device(x)).adopt([indices])
    return owner.tracing.take(x, adopted, axis)


def select(x: Tensor, chosen: Array) -> Tensor:
    """``x[chosen]``, for a boolean NumPy array over the leading axes."""
    owner = owner_of(x)
    if not owner.tracing.has_operators:
        return _beside(x, owner.to_numpy(x)[chosen])
    rows = reshaped(x, (chosen.size, *owner.shape(x)[chosen.ndim :]))
    return take(rows, chosen.ravel().nonzero()[0], 0)


def split(x: Tensor, windows: list[Window]) -> list[Tensor]:
    """A view for each window. The windows start with a row number."""
    owner = owner_of(x)
    view = owner.view
    if not owner.tracing.is_live(x):
        return [view(x, window) for window in windows]
    # The gradient of each slice of the whole tensor would be as large as that tensor.
    rows = list(owner.rows(x))
    return [view(rows[window[0]], window[1:]) for window in windows]
