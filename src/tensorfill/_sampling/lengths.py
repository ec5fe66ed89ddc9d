"""How long a sample is, under the `key` of a call that batches samples."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from tensorfill._arguments.integers import read_count
from tensorfill._errors import ShapeError, UnsupportedError, Where, a_type, about, quote

Key: TypeAlias = str | int | Callable[[Any], Any] | None


def length_of(sample: Any, key: Key, number: int) -> int:
    """Return a sample's length. `number` is its place in the input, for an error."""
    if callable(key):
        length = key(sample)
        try:
            return read_count(length, "has a length that")
        except ShapeError as error:
            about(error, Where("sample", (number,)))
            raise
    name = "input_ids" if key is None and isinstance(sample, Mapping) else key
    try:
        return len(sample if name is None else sample[name])
    except (LookupError, TypeError):
        what = "no length" if name is None else f"no field {quote(name)} with a length"
        raise UnsupportedError(
            f"is {a_type(sample)} that has {what}",
            "give key, a field's name or a function that gives a sample's length",
            where=Where("sample", (number,)),
        ) from None
