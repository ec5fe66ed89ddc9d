"""Which field of the samples holds a model's labels, and whether those are tokens."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from tensorfill._batch import (
    choose_batch_dtype,
    has_number_dtype,
    join_items,
    read_items,
    read_options,
)
from tensorfill._collate.samples import as_list, check_present, is_absent
from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner, host
from tensorfill._errors import TensorfillError, in_field
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._types import DType
from tensorfill._values.dtypes import is_integer
from tensorfill._values.formats import ComplexFormat, FloatFormat, format_of
from tensorfill._values.nested import first_element

IGNORED_LABEL = -100
LABEL_NAMES = ("labels", "label", "label_ids")


def _first_number(value: Any, depth: int = 0) -> tuple[int, bool] | None:
    """The number of axes above the first element, and whether it is an integer. None if empty."""
    if (found := first_element(value, depth)) is None:
        return None
    first, depth = found
    if isinstance(first, np.generic) or (owner := find_owner(first)) is None or depth > MAX_RANK:
        return depth, isinstance(first, int | np.integer)
    if isinstance(owner, Source):
        return _first_number(as_list(first), depth)
    shape = owner.shape(first)
    return depth + len(shape), 0 in shape or is_integer(owner.dtype(first))


def sample_rank(column: Any) -> int:
    """How many axes a sample has, going by the column's first element."""
    rank, _ = _first_number(column) or (2, True)
    return max(rank - 1, 0)


def token_rank(column: Any) -> int:
    """How many axes a sample has in a column of integers, and 0 for any other column."""
    rank, starts_with_integer = _first_number(column) or (2, True)
    return rank - 1 if rank > 1 and starts_with_integer and not _are_targets(column, rank) else 0


def _are_targets(column: Any, rank: int) -> bool:
    """Whether the elements, which lie `rank` axes deep, are all booleans or include a float."""
    options = read_options(tuple(range(rank - 1)), "right", None, None, 1, None, "raise")
    try:
        items = read_items(column, None, options)
        is_flat = rank == 2 and type(column) is list and len(items.largest or ()) == 1
        if is_flat and set(map(type, column)) == {list} and any(column):
            # Copying flat lists is several times as quick as asking each number for its type.
            dtype = join_items(items, None, "checked", host()).dtype
        else:
            dtype = choose_batch_dtype(items) if has_number_dtype(items) else None
    except TensorfillError as error:
        in_field(error, ("labels",))
        raise
    if dtype is None:
        return False
    return dtype.kind == "b" or isinstance(format_of(dtype), FloatFormat | ComplexFormat)


def holds_sequences_of_numbers(column: Any) -> bool:
    """Whether the first sample with a value holds numbers along an axis, as an input does."""
    for row in as_list(column):
        if row is not None and (found := first_element(row)) is not None:
            first, depth = found
            if isinstance(first, np.generic) or (owner := find_owner(first)) is None:
                return depth > 0 and isinstance(first, Number | np.bool)
            is_axis = depth + len(owner.shape(first)) > 0
            return is_axis and not isinstance(first, bytes) and bool(format_of(owner.dtype(first)))
    return False


def model_dtype(found: DType) -> DType:
    """Return the dtype that a model takes for elements of this one."""
    if found.kind in "bc" or not format_of(found):
        return found
    return np.dtype(np.int64 if is_integer(found) else np.float32)


def find_labels(columns: Mapping[Any, Any], is_causal: bool) -> Any:
    """Return the column of labels, or None. A causal model has no use for a sample's class."""
    names = [name for name in LABEL_NAMES if name in columns and not is_absent(columns[name])]
    if is_causal:
        names = [name for name in names if name == "labels" or sample_rank(columns[name])][:1]
    if not names:
        return None
    # Transformers takes the last name. A class beside labels for tokens is left over, though.
    name = names[0] if len(names) == 1 else max(names[::-1], key=lambda x: sample_rank(columns[x]))
    column = columns[name]
    if type(column) is not list or set(map(type, column)) == {list}:
        return column
    check_present(column, (name,))
    return list(map(_unboxed, column))


def _unboxed(labels: Any) -> Any:
    """An array of objects has no dtype to go by, so its numbers are judged as a list's are."""
    return labels.tolist() if type(labels) is np.ndarray and labels.dtype.kind == "O" else labels
