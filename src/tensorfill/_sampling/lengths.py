"""How long samples are: from the `lengths` or the `key` of a call that batches them."""

from collections.abc import Callable, Mapping, Sized
from operator import length_hint
from typing import Any, TypeAlias

import numpy as np

from tensorfill._arguments.integers import check_lengths, read_count, read_integers, read_lengths
from tensorfill._errors import ShapeError, UnsupportedError, Where, a_type, about, quote
from tensorfill._types import Array

Key: TypeAlias = str | int | Callable[[Any], Any] | None

# A table with more columns than this is taken for token ids, given in place of their lengths.
_MOST_FIELDS = 16


def _field_name(sample: Any, key: str | int | None) -> str | int | None:
    # A dict is by far the commonest mapping, and much quicker to test for.
    return "input_ids" if key is None and isinstance(sample, (dict, Mapping)) else key


def field_of(sample: Any, key: str | int | None) -> Any:
    """Return the part of a sample that `length_of` has measured."""
    name = _field_name(sample, key)
    return sample if name is None else sample[name]


def length_of(sample: Any, key: Key, number: int) -> int:
    """Return a sample's length. `number` is its place in the input, for an error."""
    if callable(key):
        length = key(sample)
        try:
            return read_count(length, "has a length that")
        except ShapeError as error:
            about(error, Where("sample", (number,)))
            raise
    name = _field_name(sample, key)
    try:
        return len(sample if name is None else sample[name])
    except (LookupError, TypeError):
        what = "no length" if name is None else f"no field {quote(name)} with a length"
        raise UnsupportedError(
            f"is {a_type(sample)} that has {what}",
            "give key, a field's name or a function that gives a sample's length",
            where=Where("sample", (number,)),
        ) from None


def _not_lengths() -> ShapeError:
    return ShapeError(
        "lengths holds sequences, and not their lengths",
        "give one integer for each item, as in [len(ids) for ids in dataset['input_ids']]",
        f"a row of at most {_MOST_FIELDS} integers for each, one for each field",
    )


def _is_table(given: Any) -> bool:
    """Return whether `given` has a row for each item, or raise if its rows cannot be lengths."""
    shape: Any = getattr(given, "shape", ())
    is_tensor = hasattr(given, "__dlpack__") and getattr(given, "dtype", "O") != "O"
    if len(shape) == 2:
        width = shape[1]
    elif hasattr(given, "__getitem__") and not (is_tensor or isinstance(given, np.generic)):
        first = next(iter(given), None)
        if not isinstance(first, Sized) or isinstance(first, str) or not getattr(first, "ndim", 1):
            return False
        width = len(first)
        if isinstance(first, Mapping) or (
            width <= _MOST_FIELDS and any(length_hint(row, -1) != width for row in given)
        ):
            raise _not_lengths()
    else:
        return False
    if not 1 <= width <= _MOST_FIELDS:
        raise _not_lengths()
    return True


def read_item_lengths(given: Any) -> Array:
    """Return a new int64 vector of each item's length, which is that of its longest field."""
    is_table = _is_table(given)
    lengths = read_integers(given, "lengths") if is_table else read_lengths(given)
    if lengths.ndim > 2:
        raise _not_lengths()
    check_lengths(lengths)
    return lengths.max(axis=1) if is_table else lengths
