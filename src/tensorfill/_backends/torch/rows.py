"""Faster kernels for the commonest batch: whole tensors that differ along their first axis.

Such a batch is its items and the gaps between them, end to end, so it needs no index.
"""

from typing import Any

import numpy as np
import torch

from tensorfill._dispatch.items import ItemSequence
from tensorfill._geometry.placement import Placement
from tensorfill._types import Tensor


def alternating_sizes(
    items: ItemSequence, placement: Placement
) -> tuple[list[Tensor], list[int]] | None:
    """The items in the order of their addresses, and the sizes of gap, item, gap ... item, gap.

    None unless the batch is of the kind above.
    """
    (axis, lengths, starts, _), *more_axes = placement.axes
    if axis or more_axes or items.runs or not placement.is_on_host:
        return None
    if lengths.tobytes() != items.extents(0).tobytes():
        return None
    rows, size = placement.shape[:2]
    tensors, kept = list(items.tensors), lengths.tolist()
    if placement.packing is None and isinstance(starts, int):
        gaps = [0, *[size - length for length in kept]]
    else:
        row_numbers = np.arange(rows) if placement.packing is None else placement.packing.rows
        origins = row_numbers * size + starts
        order = np.lexsort((lengths, origins))
        tensors, kept = [tensors[at] for at in order.tolist()], lengths[order].tolist()
        ends = np.concatenate([[0], (origins + lengths)[order]])
        gaps = (np.append(origins[order], rows * size) - ends).tolist()
    sizes = gaps + kept
    sizes[::2], sizes[1::2] = gaps, kept
    return tensors, sizes


def interleave(tensors: list[Tensor], sizes: list[int], padding: Tensor) -> list[Tensor]:
    """The gaps and the items in turn. `padding` has as many rows as all the gaps."""
    parts = [padding] * len(sizes)
    parts[::2], parts[1::2] = padding.split_with_sizes(sizes[::2]), tensors
    return parts


class AttachGradient(torch.autograd.Function):  # type: ignore[misc]
    """Joins a batch that the CPU's kernel wrote, out of autograd's sight, to its items."""

    @staticmethod
    def forward(context: Any, done: tuple[Tensor, list[int]], *items: Tensor) -> Tensor:
        padded, context.sizes = done  # In a tuple, or autograd would take it for an input.
        return padded

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows = gradient.reshape(sum(context.sizes), *gradient.shape[2:])
        return None, *rows.split_with_sizes(context.sizes)[1::2]
