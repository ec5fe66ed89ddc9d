"""The fast path for short lists of numbers inside lists, such as the sentences of documents."""

import math
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._batch.options import PadOptions
from tensorfill._batch.result import Batch
from tensorfill._batch.writing import cast_for_elements, try_stage
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import find_destination
from tensorfill._geometry.placement import AxisPlacement, Packing, Placement
from tensorfill._types import Cast, DType

# Above this mean length the general kernel is faster. It must list every item, but uses threads.
_MAX_MEAN_LENGTH = 64


def try_pad_lists(
    items: Any,
    options: PadOptions,
    fill_value: Any,
    dtype: DType | None,
    cast: Cast,
    wanted: tuple[Any, Any, Any],
) -> Batch[Any] | None:
    """Return None unless every axis is ragged and padded on the right, and nothing is cut.

    `wanted` holds the caller's `like`, `device` and `dtype`, which decide the kind of result.
    """
    if (
        "pad_batch" not in enabled
        or (survey := _native.try_survey_lists(items, len(options.axes))) is None
    ):
        return None
    (count, *longest), list_count, number_count, first_dtype = survey
    if number_count > _MAX_MEAN_LENGTH * list_count:
        return None
    for axis, (each, size) in enumerate(zip(options.axes, longest, strict=True)):
        is_whole = each.limit is None or (type(each.limit) is int and size <= each.limit)
        if each.axis != axis or each.side != "right" or not is_whole:
            return None
    shape = (
        count,
        *[each.size_for(size) for each, size in zip(options.axes, longest, strict=True)],
    )
    destination, is_guess = find_destination(*wanted), dtype is None
    ready = try_stage(
        shape, fill_value, first_dtype if dtype is None else dtype, is_guess, cast, destination
    )
    if ready is None:
        return None
    (staged, value), data_cast = ready, cast_for_elements(dtype, cast)
    written = _native.try_write_lists(staged, items, list_count, value, data_cast, is_guess)
    if written is None:
        return None
    extents, rows, lengths = written
    axes = tuple([AxisPlacement(axis, extents[axis], 0, 0) for axis in range(len(longest))])
    packing = Packing(rows, np.arange(list_count), lengths.nonzero()[0])
    inner = Placement(
        (math.prod(shape[:-1]), shape[-1]), (AxisPlacement(0, lengths, 0, 0),), packing
    )
    values = destination.upload(staged)
    return Batch(values, Placement(shape, axes, None), True, destination, inner)
