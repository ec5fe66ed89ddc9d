"""The dtype that the items of a batch choose together."""

from collections.abc import Iterator

import numpy as np

from tensorfill._batch.items import UNREAD, Items
from tensorfill._batch.reading import read_elements
from tensorfill._dispatch.items import check_unchanged
from tensorfill._dispatch.select import find_owner
from tensorfill._types import Array, DType
from tensorfill._values.formats import format_of
from tensorfill._values.inference import choose_dtype, common_dtype, dtypes_of, promotion_of
from tensorfill._values.losses import holds_all_of
from tensorfill._values.nested import Elements


def choose_batch_dtype(items: Items) -> DType | None:
    """Return a dtype that holds every element unchanged, or None if there are only empty lists."""
    dtypes = items.table.dtypes
    if len(dtypes) == 1 and items.table.first_number_dtype is None and dtypes[0].kind in "biufc":
        return dtypes[0]
    check_unchanged(items.watched)
    return choose_dtype(_deciding_elements(items))


def has_number_dtype(items: Items) -> bool:
    """Whether there are elements or arrays, and all of them are numbers."""
    dtypes = [dtype for group in _deciding_elements(items, False) for dtype in dtypes_of(group)]
    common = promotion_of(dtypes) if dtypes else None
    return common is not None and format_of(common) is not None


def _deciding_elements(items: Items, reads_values: bool = True) -> Iterator[Array | Elements]:
    """Enough of the elements to choose a dtype. Writing them then shows that it holds all."""
    dtypes = [dtype for dtype in items.table.dtypes if dtype != UNREAD]
    samples, others = items.table.scan_lists()
    yield Elements((len(samples),), samples)
    yield from (read_elements(items, index) for index in others)
    if not items.runs and set(map(type, items.tensors)) <= {list, tuple}:
        return
    for each in [runs.values for runs in items.runs] or items.tensors:
        if isinstance(each, Elements | np.ndarray):
            yield each
        elif (owner := find_owner(each)) is not None:
            dtype, is_empty = owner.dtype(each), 0 in owner.shape(each)
            if is_empty or not reads_values or holds_all_of(common_dtype(dtypes), dtype):
                yield np.zeros(0 if is_empty else 1, dtype)
            else:  # It is a copy, because an element's own code could free the tensor.
                yield owner.to_numpy(each).copy()
