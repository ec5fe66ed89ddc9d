"""Named tuples and dataclasses as samples, and the named tuple that comes back."""

import dataclasses
from collections import namedtuple
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, cast


def is_record(sample: Any) -> bool:
    """Whether this is an instance of a dataclass. One that is a mapping too is read as that."""
    return dataclasses.is_dataclass(type(sample)) and not isinstance(sample, Mapping)


def fields_of(sample: Any) -> dict[str, Any]:
    """Return a dataclass's fields. Unlike `dataclasses.asdict`, this copies none of them."""
    return {each.name: getattr(sample, each.name) for each in dataclasses.fields(sample)}


def as_named_tuple(kind: Any, fields: dict[Any, Any]) -> tuple[Any, ...]:
    """Return the fields in the samples' type, or in one that is like it and has the new ones last.

    An optional field that was left out is None.
    """
    names = (*kind._fields, *[name for name in fields if name not in kind._fields])
    if len(names) > len(kind._fields):
        kind = _extended_type(kind.__name__, names)
    return kind._make(map(fields.get, names))  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _extended_type(name: str, names: tuple[Any, ...]) -> Any:
    kind = cast(Any, namedtuple(name, list(map(str, names)), rename=True))
    # No module has this type, so a pickle must say how to make it.
    kind.__reduce__ = lambda batch: (_rebuild, (name, names, tuple(batch)))
    return kind


def _rebuild(name: str, names: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    return _extended_type(name, names)._make(values)
