"""Padding that autograd can follow, with no torch call for each item of a batch."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from tensorfill._backends.torch.fill import fill
from tensorfill._backends.torch.tensors import (
    Tensor,
    as_integers,
    from_host,
    numpy_dtype,
    shape_of,
    to_host,
    torch_dtype,
    torch_errors,
)
from tensorfill._geometry.batch_layout import BatchLayout
from tensorfill._geometry.regions import borders, interior, padded_shape
from tensorfill._native import MIN_BYTES_FOR_BORDERS
from tensorfill._types import Array, Shape, Widths

# Converts a padded batch on the host, given each item's shift along each axis for its errors.
BatchConverter = Callable[[Array, Array], Array]


@torch_errors()
def pad(source: Tensor, widths: Widths, value: Array) -> Tensor:
    shape = padded_shape(shape_of(source), widths)
    result = source.new_empty(shape)
    if value.ndim or math.prod(shape) * value.itemsize < MIN_BYTES_FOR_BORDERS:
        fill(result, value)
    else:
        for window in borders(shape_of(source), widths):
            fill(result[window], value)
    result[interior(shape_of(source), widths)] = source
    return result


@torch_errors()
def pad_rows(items: list[Tensor], gaps: list[int], shape: Shape, value: Array) -> Tensor:
    """Whole items of the value's dtype, ragged along their first axis only, and a 0-d value.

    Such a batch is its items and the gaps between them end to end, which needs no index.
    """
    padding = items[0].new_empty(sum(gaps), *shape[2:])
    fill(padding, value)
    parts = [padding] * (2 * len(items) + 1)
    parts[::2], parts[1::2] = padding.split_with_sizes(gaps), items
    # Autograd allows less on a view, such as no detach_().
    return torch.ops.aten._unsafe_view.default(torch.cat(parts).contiguous(), shape)


class Joined(NamedTuple):
    """Items of one dtype in one dense tensor. Offsets and strides count its elements."""

    tensor: Tensor
    members: Array  # Their indices in the batch.
    offsets: Array
    strides: Array  # A row for each member, or one for all.
    axis: int = 0  # The one that they are joined along.


def _dense_strides(shapes: Array) -> Array:
    strides = np.ones_like(shapes)
    strides[:, :-1] = np.cumprod(shapes[:, :0:-1], axis=1)[:, ::-1]
    return strides


def join_runs(values: Tensor, axis: int, starts: Array, members: Array) -> Joined:
    strides = _dense_strides(np.array([shape_of(values)], np.int64))
    return Joined(values, members, starts * strides[0, axis], strides, axis)


def join_items(tensors: list[Tensor], members: Array, shapes: Array) -> Joined:
    varying = np.flatnonzero((shapes != shapes[0]).any(axis=0))
    if len(varying) <= 1:
        axis = int(varying.sum())
        sizes = shapes[:, axis]
        return join_runs(torch.cat(tensors, axis), axis, np.cumsum(sizes) - sizes, members)
    # No operation joins these as they are. Flattening a dense item is a view, not device work.
    flat = torch.cat([tensor.reshape(-1) for tensor in tensors])
    sizes = shapes.prod(axis=1)
    return Joined(flat, members, np.cumsum(sizes) - sizes, _dense_strides(shapes))


def _gather(joined: Joined, shape: Shape, rank: int, table: Array) -> tuple[Tensor, Tensor]:
    """The batch with arbitrary padding, and where it is real. Axes from `rank` on move as rows."""
    device, row = joined.tensor.device, math.prod(shape[1 + rank :])
    columns = from_host(table).to(device).reshape(*table.shape, *(1,) * rank)
    index, real = columns[0], None
    for axis in range(rank):
        before, count, stride = columns[1 + 3 * axis : 4 + 3 * axis]
        steps = torch.arange(shape[1 + axis], device=device).reshape(-1, *(1,) * (rank - 1 - axis))
        steps = steps - before
        inside = (steps >= 0) & (steps < count)
        index, real = index + steps * stride, inside if real is None else real & inside
    assert real is not None
    rows = joined.tensor.reshape(-1, row)
    # Padding reads rows all over, so that its zero gradients do not queue on one address.
    index = (index % len(rows)).reshape(-1)
    bits = as_integers(rows)
    gathered = rows.index_select(0, index) if bits is None else bits[index].view(rows.dtype)
    return gathered.reshape(shape), real.reshape(*real.shape, *(1,) * (len(shape) - 1 - rank))


def _select(real: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    chosen_bits, other_bits = as_integers(chosen), as_integers(other)
    if chosen_bits is None or other_bits is None:
        return torch.where(real, chosen, other)
    return torch.where(real, chosen_bits, other_bits).view(chosen.dtype)


def _convert(
    batch: Tensor, real: Tensor, value: Array, convert: Callable[[Array], Array]
) -> Tensor:
    source, dtype = numpy_dtype(batch), torch_dtype(value.dtype)
    # NumPy calls int64 to float64 safe, though it rounds.
    if np.can_cast(source, value.dtype, "safe") and source.itemsize < value.itemsize <= 8:
        return batch.to(dtype)
    # torch's own casts neither check nor round once, so these go through the host.
    exact = from_host(convert(to_host(_select(real, batch, batch.new_ones(())))))
    if not (batch.requires_grad and (dtype.is_floating_point or dtype.is_complex)):
        return exact.to(batch.device)
    converted = batch.to(dtype)
    converted.detach().copy_(exact)
    return converted


@torch_errors()
def pad_batch(
    groups: list[Joined], shapes: Array, layout: BatchLayout, value: Array, convert: BatchConverter
) -> Tensor:
    """`shapes` has a row for each item, and `groups` is not empty."""
    counts, skips, befores = shapes.copy(), np.zeros_like(shapes), np.zeros_like(shapes)
    for rule in layout.rules:
        counts[:, rule.axis] = np.minimum(shapes[:, rule.axis], rule.limit)
        skips[:, rule.axis] = (shapes - counts)[:, rule.axis] * rule.keeps_end
        befores[:, rule.axis] = layout.padding_before(rule, counts[:, rule.axis])
    rank = 1 + max(max(layout.rules).axis, *(joined.axis for joined in groups))
    row = math.prod(layout.shape[1 + rank :])

    result = from_host(value).to(groups[0].tensor.device).expand(layout.shape)
    for joined in groups:
        if joined.tensor.numel() == 0 or 0 in layout.shape:
            # Nothing to place, but a loss must still reach the items.
            if joined.tensor.requires_grad:
                nothing = joined.tensor.sum().to(result.dtype)
                result = torch.where(nothing.new_zeros((), dtype=torch.bool), nothing, result)
            result = result.contiguous() if result.requires_grad else result.clone()
            continue
        members = joined.members
        table = np.zeros((1 + 3 * rank, len(shapes)), np.int64)
        table[0, members] = (joined.offsets + (skips[members] * joined.strides).sum(axis=1)) // row
        table[1::3, members] = befores[members, :rank].T
        table[2::3, members] = counts[members, :rank].T
        table[3::3, members] = joined.strides[:, :rank].T // row
        batch, real = _gather(joined, layout.shape, rank, table)
        if batch.dtype != result.dtype:
            batch = _convert(batch, real, value, lambda host: convert(host, skips - befores))
        result = _select(real, batch, result)
    return result.contiguous()
