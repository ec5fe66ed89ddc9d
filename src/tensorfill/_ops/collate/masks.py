"""The mask of a padded field, which keeps the zeros of a mask that the samples carry."""

from functools import cache
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.select import host
from tensorfill._errors import TensorfillError
from tensorfill._ops.batch.items import BatchItems
from tensorfill._ops.batch.nested_items import NestedItems, read_items
from tensorfill._ops.collate.columns import Column, pad_items
from tensorfill._ops.masks import build_mask
from tensorfill._types import Array, DType, Tensor
from tensorfill._values.formats import format_of

_INT64 = np.dtype(np.int64)


@cache
def _marks(dtype: DType) -> tuple[Array, Array]:
    return np.ones((), dtype), np.zeros((), dtype)


def _sizes(items: BatchItems | NestedItems, axes: list[int]) -> list[Array]:
    if isinstance(items, NestedItems):
        return items.levels
    rank = len(items.largest or ())
    return [items.extents(axis % rank if rank else 0) for axis in axes]


def _pad_carried(carried: Any, field: Column) -> Array | None:
    """The samples' mask on the host, padded like the field. None if it has other lengths."""
    assert field.items is not None
    axes = [each.axis for each in field.batch._placement.axes]
    # A mask has only the field's ragged axes.
    ranks = [sorted(axes).index(axis) for axis in axes]
    given = field.rule.layout
    renumbered = (each._replace(axis=rank) for each, rank in zip(given.axes, ranks, strict=True))
    layout = given._replace(axes=tuple(renumbered))
    is_nested = isinstance(field.items, NestedItems)
    try:
        items = read_items(carried, None, layout, always_nested=is_nested)
    except TensorfillError:
        return None
    flat = items.leaves if isinstance(items, NestedItems) else items
    if type(items) is not type(field.items) or len(flat.largest or ()) != (is_nested or len(axes)):
        return None
    if not all(map(np.array_equal, _sizes(items, ranks), _sizes(field.items, axes))):
        return None
    padded: Array = pad_items(items, layout, 0, None, "checked", host()).values
    return padded if format_of(padded.dtype) else None


def write_mask(field: Column, carried: Any, destination: Destination) -> Tensor:
    """`field` has been written. `carried` is the samples' column of the mask's name, or None."""
    backend, device = destination
    dtype = backend._dtype_for(_INT64)
    # A tokenizer's masks are lists of ones, which change nothing.
    is_idle = carried is None or _native.holds_only_ones(carried)
    if is_idle or (own := _pad_carried(carried, field)) is None:
        return build_mask(destination, *field.batch._mask_layout(), *_marks(dtype))
    staged = backend._stage(own.shape, dtype, device)
    np.not_equal(own, 0, out=staged)
    return backend.upload(staged, device)
