"""Which field of the samples holds a model's labels, and whether those are tokens."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorfill._dispatch.select import find_backend
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._ops.collate.samples import as_list, check_present, is_absent
from tensorfill._values.dtypes import is_integer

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
    if not backend._makes_results:
        return _first_element(as_list(value), rank)
    shape = backend.shape(value)
    return None if 0 in shape else (rank + len(shape), is_integer(backend.dtype(value)))


def token_rank(column: Any) -> int:
    """How many axes a sample has in a column of integers, and 0 for any other column."""
    rank, is_integral = _first_element(column) or (2, True)
    return max(rank - 1, 0) if is_integral else 0


def find_labels(columns: Mapping[Any, Any], is_causal: bool) -> Any:
    """Return the column of labels, or None. A causal model has no use for a sample's class."""
    for name in LABEL_NAMES:
        if name not in columns or is_absent(column := columns[name]):
            continue
        if name == "labels" or not is_causal or token_rank(column):
            check_present(column, (name,))
            return column
    return None
