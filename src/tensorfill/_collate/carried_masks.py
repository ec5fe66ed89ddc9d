"""The mask of a padded field, which keeps the zeros of a mask that the samples carry."""

from itertools import pairwise
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._batch import Items, check_same_lengths, pad_items, read_items
from tensorfill._collate.columns import Column
from tensorfill._collate.samples import as_list, is_absent, missing_rows
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import host
from tensorfill._errors import path_text
from tensorfill._types import Array, Tensor

_INT64 = np.dtype(np.int64)


def is_plain_ones(carried: Any, items: Items) -> bool:
    """Return True for a tokenizer's usual masks: lists of ones, as long as the flat items are."""
    if "read" not in enabled or items.levels or len(items.largest or ()) != 1:
        return False
    return not items.symbolic and _native.try_all_ones(carried, items.extents(0))


def _ones_like(items: Items, axes: list[int]) -> list[Any]:
    """Return the mask of each sample that carries none, in the form of the sample itself."""
    if not items.levels:
        return [np.ones(shape, bool) for shape in zip(*map(items.extents, axes), strict=True)]
    parts: list[Any] = [np.ones(size, bool) for size in items.extents(0)]
    for counts in reversed(items.levels):
        parts = [parts[start:stop] for start, stop in pairwise([0, *counts.cumsum()])]
    return parts


def _pad_carried(carried: Any, field: Column, items: Items) -> Array:
    """Pad the samples' masks on the host, as their field was padded."""
    padding = field.rule.padding
    rank = len(items.levels) + len(items.largest or ()) or len(padding.axes)
    axes = [each.axis % rank for each in padding.axes]
    # A mask has only the field's ragged axes.
    ranked = sorted(axes)
    own_axes = (each._replace(axis=ranked.index(axes[at])) for at, each in enumerate(padding.axes))
    padding = padding._replace(axes=tuple(own_axes))
    if any(missing_rows(carried)):
        pairs = zip(as_list(carried), _ones_like(items, ranked), strict=True)
        carried = [ones if own is None else own for own, ones in pairs]
    masks = read_items(carried, None, padding, always_nested=bool(items.levels))
    check_same_lengths(masks, items, path_text(field.path), [0] if items.levels else ranked)
    padded: Array = pad_items(masks, padding, 0, _INT64, "checked", host()).values
    return padded


def write_mask(field: Column, carried: Any, destination: Destination) -> Tensor:
    """`field` has been written. `carried` is the samples' column of the mask's name, or None."""
    assert field.items is not None
    dtype = destination.kind.dtype_for(_INT64)
    if carried is None or is_plain_ones(carried, field.items) or is_absent(carried):
        return field.batch.mask(dtype.type)
    own = _pad_carried(carried, field, field.items)
    return destination.upload(np.not_equal(own, 0, out=destination.stage(own.shape, dtype)))
