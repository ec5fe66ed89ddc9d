"""A batch's placement as tables whose shapes follow from the batch's, so JAX traces once for each.

A table has a line for each item that a batch of its shape can hold. Its columns are the length and
the start on each ragged axis and, where items share rows, the three columns of their `Packing`.
The lines past the last item have a length of -1.
"""

from typing import Any, NamedTuple

import numpy as np

from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError
from tensorfill._geometry.placement import AxisPlacement, Packing, Placement
from tensorfill._types import Array, Shape


class Outline(NamedTuple):
    """All of a placement that is not in its table."""

    shape: Shape
    axes: tuple[int, ...]
    packed_lines: int | None  # None if each item has a row, and so each row a line.


class Table(NamedTuple):
    lines: Any  # JAX also puts things other than arrays here, such as shardings.
    outline: Outline


def as_table(placement: Placement, count: int, most: int) -> Table:
    """Tabulate the first `count` items of a placement on the host, in at least `most` lines."""
    shape, axes, packing = placement
    columns = [column for each in axes for column in (each.lengths, each.starts)]
    columns += packing[:2] if packing else ()
    size = max(count, most)
    # JAX would narrow wider integers anyway, and in silence.
    dtype = np.int32 if max(size, *shape) < 2**31 else np.int64
    lines: Array = np.zeros((size, len(columns) + bool(packing)), dtype)
    for at, column in enumerate(columns):
        lines[:count, at] = column if isinstance(column, int) else column[:count]
    lines[count:, 0] = -1
    if packing and len(order := packing.order):
        # To name the last item again keeps the order sorted, and changes no position's owner.
        lines[: len(order), -1], lines[len(order) :, -1] = order, order[-1]
    return Table(lines, Outline(shape, tuple(each.axis for each in axes), packing and size))


def from_table(table: Table) -> tuple[Placement, int | None]:
    """Return the placement, and the number of its items if only empty rows follow them.

    While the table is traced that number is unknown, and the spare lines count as empty items.
    """
    lines, (shape, axes, packed_lines) = table
    owner, width = owner_of(lines), 2 * len(axes) + (0 if packed_lines is None else 3)
    found = owner.shape(lines)
    if found[1:] != (width,) or packed_lines not in (None, found[0]):
        raise ShapeError(
            "the batch no longer knows where its items lie, because its leaves changed shape",
            "map over its values and masks instead",
        )
    tracing, count = owner.tracing, None
    if not tracing.is_traced(lines):
        # JAX may hand the table back in its own subclass of ndarray, which adds no meaning.
        on_host = np.asarray(lines) if isinstance(lines, np.ndarray) else owner.to_numpy(lines)
        columns = list(np.array(on_host.T, np.int64, order="C"))
        count = int(np.count_nonzero(columns[0] >= 0))
    else:
        columns = [tracing.astype(lines[:, at], tracing.index_dtype()) for at in range(width)]
    columns[0] = columns[0].clip(0)
    packing = None
    if packed_lines is None:
        shape = (found[0], *shape[1:])  # The rows may have been dealt out among devices.
    else:
        columns = [each[:count] for each in columns]
        placed = None if count is None else np.count_nonzero(columns[0])
        packing = Packing(columns[-3], columns[-2], columns[-1][:placed])
    placed_axes = [
        AxisPlacement(axis, columns[2 * at], columns[2 * at + 1], 0) for at, axis in enumerate(axes)
    ]
    has_empty_rows = packing is None and count != shape[0]
    return Placement(shape, tuple(placed_axes), packing), count if has_empty_rows else None
