"""Computes a Batch's offsets, segment numbers and attention masks from its placement."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorfill._arguments.values import dtype_of_operand
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination, owner_of
from tensorfill._errors import ShapeError
from tensorfill._geometry.blocks import Blocks, as_blocks, bytes_of_blocks
from tensorfill._geometry.indices import HOST_SPACE
from tensorfill._geometry.placement import (
    AxisPlacement,
    Indices,
    Packing,
    Placement,
    place_intervals,
)
from tensorfill._geometry.sizes import MAX_SIZE
from tensorfill._imports import load
from tensorfill._masks.building import build_mask
from tensorfill._masks.intervals import item_intervals
from tensorfill._runtime.limits import memory_limit
from tensorfill._types import Array, Operand, Shape, Tensor

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
# A mask under this size is not worth reading the memory limits for.
_SMALL_MASK_BYTES = 1 << 28
# Attention kernels index with int32.
MAX_BLOCK_SIZE = 2**31 - 1


class MaskTooLargeError(ShapeError, MemoryError):
    """A mask that memory cannot hold. Callers may catch it as either kind of error."""


def on_host(placement: Placement) -> Placement:
    """Return the placement as NumPy arrays. One from a compiled function holds tensors."""
    if placement.is_on_host:
        return placement

    def read(column: Indices) -> Indices:
        if isinstance(column, int):
            return column
        return np.array(owner_of(column).to_numpy(column), np.int64)

    axes = tuple(AxisPlacement(each.axis, *map(read, each[1:])) for each in placement.axes)
    packing = placement.packing and Packing(*map(read, placement.packing))
    return placement._replace(shape=tuple(map(int, placement.shape)), axes=axes, packing=packing)


def along_one_axis(placement: Placement, member: str) -> Placement:
    """Return the placement as [rows, size], or raise an error that names the Batch's `member`."""
    if len(placement.axes) > 1:
        raise ShapeError(
            f"{member} needs a single ragged axis, and the batch has {len(placement.axes)}"
        )
    return placement.of_ragged_axes()


def index_tensor(destination: Destination, columns: list[Indices], are_stacked: bool) -> Tensor:
    """Return the first vector, or all as columns, in the destination's widest integers."""
    kind = destination.kind
    if isinstance(columns[0], np.ndarray):
        table = np.stack(columns, axis=1) if are_stacked else columns[0]
        return destination.upload(table.astype(kind.dtype_for(_INT64)))
    joined = kind.tracing.concat([column[:, None] for column in columns], 1)
    return kind.move(joined if are_stacked else joined[:, 0], destination.device)


def segment_numbers(placement: Placement) -> Indices:
    """1, 2... for the items of each row, left to right; one 1 for all if each has its own row."""
    if placement.packing is None:
        return np.ones((), _INT32)
    rows, _, order = placement.packing
    if type(rows) is np.ndarray:
        numbers, ordered = np.zeros(len(rows), _INT32), rows[order]
        numbers[order] = np.arange(1, len(order) + 1) - ordered.searchsorted(ordered)
        return numbers
    # A batch that has entered a compiled function has tensors here, which may be immutable.
    tracing = owner_of(rows).tracing
    xp, row_origins = tracing.namespace_of(rows), rows * placement.shape[1]
    origins = row_origins + placement.axes[0].starts
    before, in_earlier_rows = (xp.searchsorted(origins[order], x) for x in (origins, row_origins))
    return tracing.astype(before - in_earlier_rows + 1, _INT32)


def sequence_offsets(placement: Placement) -> Array:
    """Return where an item or a run of padding begins or ends, in the flattened rows."""
    (rows, size), ((_, lengths, starts, _),) = placement.shape, placement.axes
    if rows * size >= 2**31:
        raise ShapeError(
            f"the batch has {rows * size:,} positions, and int32 offsets count fewer than 2**31",
            "make smaller batches",
        )
    if placement.packing is not None:  # Without padding, the bounds are a running sum.
        ends = np.zeros(len(placement.packing.order) + 1, _INT32)
        ends[1:] = np.add.accumulate(lengths[placement.packing.order])
        if ends.item(-1) == rows * size:
            return ends
    row_numbers = np.arange(rows) if placement.packing is None else placement.packing.rows
    origins = (row_numbers * size + starts)[lengths > 0]
    bounds = np.concatenate([origins, origins + lengths[lengths > 0], np.arange(rows + 1) * size])
    bounds.sort()
    return bounds[np.diff(bounds, prepend=-1) > 0].astype(_INT32)


def _check_room(byte_count: int) -> None:
    """The system may grant more memory than it has, and then end the process that writes it."""
    if byte_count > _SMALL_MASK_BYTES and byte_count > (memory_limit() or MAX_SIZE):
        raise MemoryError


def dense_mask(
    destination: Destination, shape: Shape, pad: Operand, build: Callable[[], Tensor], *advice: str
) -> Tensor:
    """Return ``build()``, a mask of this shape. `advice` is for one that memory cannot hold."""
    kind, device = destination
    byte_count = math.prod(shape) * dtype_of_operand(pad, kind).itemsize
    try:
        if kind.tracing.is_host(device):
            _check_room(byte_count)
        return build()
    except MemoryError:
        raise MaskTooLargeError(
            f"a dense mask of shape {shape} takes {byte_count:,} bytes, which memory cannot hold",
            *advice,
        ) from None


def flex_mask(
    destination: Destination,
    shape: Shape,
    block_size: int,
    find: Callable[[], Blocks],
    *advice: str,
) -> Any:
    """Return ``find()`` as a BlockMask, for rows of this shape.

    Only torch has block masks, so a batch of another kind gets one on torch's CPU.
    """
    if destination.kind.name != "torch":
        destination = find_destination("torch", None)
    byte_count = bytes_of_blocks(shape[0], shape[1], block_size)
    try:
        _check_room(byte_count)
        blocks = find()
    except MemoryError:
        raise MaskTooLargeError(
            f"a block mask with block_size={block_size} takes {byte_count:,} bytes, which memory "
            "cannot hold",
            *advice,
        ) from None
    return load("tensorfill._frameworks.torch.flex:block_mask")(blocks, destination.device)


def attention_mask(
    destination: Destination,
    placement: Placement,
    is_causal: bool,
    window: int | None,
    marks: tuple[Operand, Operand],
) -> Tensor:
    rows, size = placement.shape
    shape, space = (rows, 1, size, size), destination.kind.tracing.index_space(destination.device)

    def build() -> Tensor:
        placed = on_host(placement) if space is HOST_SPACE else placement
        starts, stops = item_intervals(placed, is_causal, window, space)
        starts, lengths = (
            space.xp.reshape(each, (rows * size,)) for each in (starts, stops - starts)
        )
        return build_mask(destination, shape, place_intervals(starts, lengths, size), *marks)

    return dense_mask(destination, shape, marks[1], build, "use block_mask() or cu_seqlens()")


def block_mask(
    destination: Destination,
    placement: Placement,
    is_causal: bool,
    window: int | None,
    block_size: int,
) -> Any:
    placement = on_host(placement)
    return flex_mask(
        destination,
        placement.shape,
        block_size,
        lambda: as_blocks(*item_intervals(placement, is_causal, window, HOST_SPACE), block_size),
        "raise block_size, or use cu_seqlens()",
    )
