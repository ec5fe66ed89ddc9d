"""Which field of the samples holds a model's labels, and whether those are tokens."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorfill._batch.converting import choose_batch_dtype
from tensorfill._batch.nesting import parts_of
from tensorfill._batch.reading import BatchItems
from tensorfill._collate.samples import as_list, check_present, is_absent
from tensorfill._dispatch.select import find_backend
from tensorfill._errors import TensorfillError
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._values.dtypes import is_integer
from tensorfill._values.formats import ComplexFormat, FloatFormat, format_of

IGNORED_LABEL = -100
LABEL_NAMES = ("labels", "label", "label_ids")


def _first_element(value: Any, rank: int = 0) -> tuple[int, bool] | None:
    """The number of axes above the first element, and whether it is an integer. None if empty."""
    if rank > MAX_RANK:  # The reader of items refuses such a list, and says why.
        return rank, True
    is_boxed = isinstance(value, np.ndarray) and value.dtype.hasobject and value.ndim > 0
    if is_boxed or isinstance(value, list | tuple | range):
        return next(filter(None, (_first_element(each, rank + 1) for each in value)), None)
    if isinstance(value, np.generic) or (backend := find_backend(value)) is None:
        return rank, isinstance(value, int | np.integer)
    if not backend._has_own_result_type:
        return _first_element(as_list(value), rank)
    shape = backend.shape(value)
    return None if 0 in shape else (rank + len(shape), is_integer(backend.dtype(value)))


def sample_rank(column: Any) -> int:
    """How many axes a sample has, going by the column's first element."""
    rank, _ = _first_element(column) or (2, True)
    return max(rank - 1, 0)


def token_rank(column: Any) -> int:
    """How many axes a sample has in a column of integers, and 0 for any other column."""
    rank, starts_with_integer = _first_element(column) or (2, True)
    return rank - 1 if rank > 1 and starts_with_integer and not _are_targets(column, rank) else 0


def _are_targets(column: Any, rank: int) -> bool:
    """Whether the elements, which lie `rank` axes deep, are all booleans or include a float."""
    try:
        for _ in range(rank - 2):  # Lists above the innermost ones may differ in length.
            column = [part for row in as_list(column) for part in parts_of(row) or ()]
        dtype = choose_batch_dtype(BatchItems(column), None)
    except TensorfillError:  # Reading the field raises it again, with the sample's number.
        return False
    if dtype is None:
        return False
    return dtype.kind == "b" or isinstance(format_of(dtype), FloatFormat | ComplexFormat)


def find_labels(columns: Mapping[Any, Any], is_causal: bool) -> Any:
    """Return the column of labels, or None. A causal model has no use for a sample's class."""
    for name in LABEL_NAMES:
        if name not in columns or is_absent(column := columns[name]):
            continue
        if name == "labels" or not is_causal or sample_rank(column):
            check_present(column, (name,))
            return list(map(_unboxed, column)) if type(column) is list else column
    return None


def _unboxed(labels: Any) -> Any:
    """An array of objects has no dtype to go by, so its numbers are judged as a list's are."""
    return labels.tolist() if type(labels) is np.ndarray and labels.dtype.kind == "O" else labels
