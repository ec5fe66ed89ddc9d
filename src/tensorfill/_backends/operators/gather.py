"""A batch as one `take` from its joined items. The count of operators does not grow with them."""

import math
from typing import NamedTuple

import numpy as np

from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.tracing import DeviceSpace, Tracing
from tensorfill._geometry.indices import IndexSpace, locate, remainder
from tensorfill._geometry.placement import Indices, Placement, starts_of
from tensorfill._types import Device, Shape, Tensor


class _Joined(NamedTuple):
    """All items in one tensor of cells. A cell is what lies behind an item's leading axes."""

    cells: Tensor
    firsts: Indices  # Each item's first cell.
    strides: list[Indices]  # For each leading axis, the step in cells: a number, or one each.


def _join_runs(backend: Backend, space: IndexSpace, items: ItemSequence, depth: int) -> _Joined:
    ((values, starts, _, axis),) = items.runs
    shape = backend.shape(values)
    strides = [math.prod(shape[at + 1 : depth]) for at in range(depth)]
    cells = space.xp.reshape(values, (math.prod(shape[:depth]), *shape[depth:]))
    return _Joined(cells, starts * strides[axis], strides)


def _join_tensors(
    operators: Tracing, space: IndexSpace, items: ItemSequence, depth: int, cell: Shape
) -> _Joined:
    xp, tensors = space.xp, list(items.tensors)
    extents = [items.extents(axis) for axis in range(depth)]
    strides = [math.prod(extents[axis + 1 :]) for axis in range(depth)]
    if depth > 1:  # Flattening a dense item is a view, and no work for the device.
        tensors = [xp.reshape(each, (math.prod(each.shape[:depth]), *cell)) for each in tensors]
    counts = extents[0] * strides[0]
    return _Joined(operators.concat(tensors, 0), starts_of(counts), strides)


def gather(
    backend: Backend, operators: Tracing, device: Device, items: ItemSequence, placement: Placement
) -> tuple[Tensor, Tensor]:
    """Return where the batch is real, and the batch with arbitrary elements as its padding."""
    space = DeviceSpace(operators, device)
    xp, shape = space.xp, placement.shape
    depth = 1 + max([each.axis for each in placement.axes] + [each.axis for each in items.runs])
    cell = shape[1 + depth :]
    if items.runs:
        cells, firsts, strides = _join_runs(backend, space, items, depth)
    else:
        cells, firsts, strides = _join_tensors(operators, space, items, depth, cell)
    if placement.packing is not None:
        sources = placement.packing.sources
        firsts = firsts[sources]
        strides = [each if isinstance(each, int) else each[sources] for each in strides]
    for each in placement.axes:
        firsts = firsts + each.skips * strides[each.axis]

    found = locate(placement, space, [firsts, *strides], depth)
    index, *steps = found.columns
    for axis, step in enumerate(steps):
        offsets = found.offsets(axis)
        index = index + (offsets if isinstance(step, int) and step == 1 else offsets * step)
    if cells.shape[0] == 0:  # There must be something to take, and a loss must reach the items.
        zeros = np.zeros((1, *cell), backend.dtype(cells))
        cells = operators.concat([cells, operators.constant(zeros, device)], 0)
    # Padding reads cells all over, so that its zero gradients do not queue on one address.
    index = remainder(index, cells.shape[0], xp)
    flat_index = xp.reshape(index, (math.prod(shape[: 1 + depth]),))
    elements = xp.reshape(operators.take(cells, flat_index, 0), shape)
    return found.is_real[(..., *[None] * len(cell))], elements
