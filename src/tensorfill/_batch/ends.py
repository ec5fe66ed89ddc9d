"""The `end_value` of packed items. They are written with a gap for it, which is then filled."""

from typing import Any

import numpy as np

from tensorfill._arguments.values import check_pad_value, read_value
from tensorfill._batch.dtypes import choose_batch_dtype
from tensorfill._batch.items import Items
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import host, owner_of, read_tensor
from tensorfill._geometry.placement import AxisPlacement, Placement
from tensorfill._types import Array, Cast, DType, Tensor
from tensorfill._values.conversion import fit_value
from tensorfill._values.inference import widen_for


def without_ends(items: Items, placement: Placement) -> tuple[Placement, tuple[Array, Array]]:
    """Return the placement of the items' own elements, and the row and column of each end."""
    shape, ((_, lengths, starts, skips),), packing = placement
    assert packing is not None
    own = np.minimum(items.extents(0)[packing.sources] - skips, lengths)
    ended = (own < lengths).nonzero()[0]
    placed = packing._replace(order=packing.order[own[packing.order] > 0])
    written = Placement(shape, (AxisPlacement(0, own, starts, skips),), placed)
    return written, (packing.rows[ended], starts[ended] + own[ended])


def dtype_with_ends(items: Items, fill_value: Any, end_value: Any) -> DType | None:
    """Return a wider dtype of text if the end value needs one, and otherwise None."""
    if type(end_value) in (int, float) or (dtype := choose_batch_dtype(items)) is None:
        return None
    widened = widen_for(end_value, dtype, read_tensor)
    return None if widened == dtype else widen_for(fill_value, widened, read_tensor)


def write_ends(values: Tensor, places: tuple[Array, Array], end_value: Any, cast: Cast) -> Tensor:
    """Return a new batch's values with `end_value` at these places. They may be overwritten."""
    owner = owner_of(values)
    assert isinstance(owner, Kind)
    shape, dtype, device = owner.shape(values), owner.dtype(values), owner.device(values)
    check_pad_value(end_value, dtype)
    value = read_value(end_value, dtype, cast, "end_value", owner, shape[2:])
    value = fit_value(value, shape[2:], "end_value") if value.ndim else value
    kind, memory = route_input(owner, values, value)
    if kind is host().kind and memory.flags.writeable:
        memory[places] = value
        return values
    tracing = owner.tracing
    if kind is host().kind or not tracing.has_operators:
        memory = owner.to_numpy(values).copy()
        memory[places] = value
        return owner.backend.upload(memory, device)
    is_end = np.zeros((*shape[:2], *[1] * len(shape[2:])), bool)
    is_end[places] = True
    return tracing.where(tracing.constant(is_end, device), tracing.operand(value, device), values)
