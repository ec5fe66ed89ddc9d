"""The mask of a padded field, which keeps the zeros of a mask that the samples carry."""

from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._batch.nesting import NestedItems, parts_of, read_items
from tensorfill._batch.options import PadOptions
from tensorfill._batch.reading import BatchItems
from tensorfill._collate.columns import Column, pad_items
from tensorfill._collate.samples import as_list
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import host, read_tensor
from tensorfill._errors import TensorfillError
from tensorfill._masks.calls import build_mask
from tensorfill._types import Array, DType, Tensor
from tensorfill._values.formats import format_of

_INT64 = np.dtype(np.int64)


@cache
def _marks(dtype: DType) -> tuple[Array, Array]:
    return np.ones((), dtype), np.zeros((), dtype)


def _ragged_axes(field: Column) -> list[int]:
    return [each.axis for each in field.batch._placement.axes]


def _sizes(items: BatchItems | NestedItems, axes: list[int]) -> list[Array]:
    if isinstance(items, NestedItems):
        return items.levels
    rank = len(items.largest or ())
    return [items.extents(axis % rank if rank else 0) for axis in axes]


def _ones_like(items: BatchItems | NestedItems, axes: list[int]) -> list[Any]:
    """Return ones for each sample: an array, or lists of arrays if it is ragged inside."""
    sizes = _sizes(items, sorted(axes))
    if not isinstance(items, NestedItems):
        return [np.ones(shape, bool) for shape in zip(*sizes, strict=True)]
    parts: list[Any] = [np.ones(size, bool) for size in sizes[-1]]
    for counts in reversed(sizes[:-1]):
        parts = [parts[start:stop] for start, stop in pairwise([0, *counts.cumsum()])]
    return parts


def _read_like(given: Any, ones: Any) -> Any:
    """Return one sample's mask in the form of `ones`, or None if it has other lengths."""
    if isinstance(ones, list):
        parts = parts_of(given)
        if parts is None or len(parts) != len(ones):
            return None
        found = list(map(_read_like, parts, ones))
        return None if any(each is None for each in found) else found
    array = read_tensor(given)
    try:
        numbers = np.array(given if array is None else array.tolist())
    except ValueError:
        return None
    return numbers != 0 if numbers.shape == ones.shape and format_of(numbers.dtype) else None


def _try_whole_column(carried: Any, field: Column, layout: PadOptions) -> Array | None:
    """The fast path, for masks that all hold numbers and have their samples' lengths."""
    assert field.items is not None
    axes, mask_axes = _ragged_axes(field), [each.axis for each in layout.axes]
    is_nested = isinstance(field.items, NestedItems)
    try:
        items = read_items(carried, None, layout, always_nested=is_nested)
    except TensorfillError:
        return None
    flat = items.leaves if isinstance(items, NestedItems) else items
    if type(items) is not type(field.items) or len(flat.largest or ()) != (is_nested or len(axes)):
        return None
    if not all(map(np.array_equal, _sizes(items, mask_axes), _sizes(field.items, axes))):
        return None
    padded: Array = pad_items(items, layout, 0, None, "checked", host()).values
    return padded if format_of(padded.dtype) else None


def _pad_carried(carried: Any, field: Column) -> Array | None:
    """Pad the samples' masks on the host, like the field. One of other lengths counts as ones."""
    assert field.items is not None
    axes = _ragged_axes(field)
    # A mask has only the field's ragged axes.
    mask_axes = [sorted(axes).index(axis) for axis in axes]
    given = field.rule.layout
    renumbered = (
        each._replace(axis=rank) for each, rank in zip(given.axes, mask_axes, strict=True)
    )
    layout = given._replace(axes=tuple(renumbered))
    if "read" in enabled and (padded := _try_whole_column(carried, field, layout)) is not None:
        return padded
    masks, rows = _ones_like(field.items, axes), as_list(carried)
    found = list(map(_read_like, rows, masks))
    if len(rows) != len(masks) or all(each is None for each in found):
        return None
    masks = [ones if own is None else own for own, ones in zip(found, masks, strict=True)]
    items = read_items(masks, None, layout, always_nested=isinstance(field.items, NestedItems))
    joined: Array = pad_items(items, layout, 0, None, "checked", host()).values
    return joined


def write_mask(field: Column, carried: Any, destination: Destination) -> Tensor:
    """`field` has been written. `carried` is the samples' column of the mask's name, or None."""
    backend, device = destination
    dtype = backend._dtype_for(_INT64)
    # A tokenizer's masks are lists of ones.
    changes_nothing = carried is None or _native.holds_only_ones(carried)
    if changes_nothing or (own := _pad_carried(carried, field)) is None:
        return build_mask(destination, *field.batch._mask_layout(), *_marks(dtype))
    staged = backend._stage(own.shape, dtype, device)
    np.not_equal(own, 0, out=staged)
    return backend.upload(staged, device)
