"""Dividing what a function returned for a batch into one result for each sample."""

from collections.abc import Iterable, Mapping, Set, Sized
from itertools import islice
from typing import Any

from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner
from tensorfill._errors import ShapeError, a_type, quote

_ONE_EACH = "return a list or a tensor with one entry for each sample, or a tuple or dict of such"


def columns_of(x: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a mapping or the columns of a table, and None for anything else."""
    if isinstance(x, Mapping):
        return x
    return owner.columns(x) if isinstance(owner := find_owner(x), Source) else None


def is_collection(x: Any) -> bool:
    """Whether `x` has entries. A dataset or a Paddle tensor gives them only through indexing."""
    is_readable = isinstance(x, Iterable) or (isinstance(x, Sized) and hasattr(x, "__getitem__"))
    return is_readable and not isinstance(x, str | bytes) and getattr(x, "ndim", 1) != 0


def divide_result(result: Any, count: int, path: str = "") -> list[Any]:
    """Return `count` results. `path` says where this part lies in the whole, for an error."""
    fields = dict(enumerate(result)) if isinstance(result, tuple) else columns_of(result)
    if not fields:
        return _entries(result, count, path)
    columns = [divide_result(x, count, f"{path}[{quote(name)}]") for name, x in fields.items()]
    rows = zip(*columns, strict=True)
    if isinstance(result, tuple):
        return list(map(getattr(result, "_make", tuple), rows))  # A named tuple has `_make`.
    return [dict(zip(fields.keys(), row, strict=True)) for row in rows]


def _entries(result: Any, count: int, path: str) -> list[Any]:
    subject = f"function returned {a_type(result)}" + (f" as {path}" if path else "")
    if not is_collection(result) or isinstance(result, Set):
        raise ShapeError(f"{subject}, which has no entry for each sample", _ONE_EACH)
    entries = list(islice(_own_copy(result), count + 1))
    if len(entries) != count:
        # An iterator may be endless, so the rest of it is not counted.
        found = f"over {count}" if len(entries) > count else len(entries)
        size = len(result) if isinstance(result, list) else getattr(result, "shape", [found])[0]
        raise ShapeError(f"{subject} of length {size}, for a batch of length {count}", _ONE_EACH)
    return entries


def _own_copy(result: Any) -> Any:
    """Return a copy of an array or a tensor, with its gradient, and anything else as it is.

    The rows of ``hidden[:, 0]`` would keep all of `hidden` alive, and those of a buffer that the
    function uses again would be overwritten by the next batch.
    """
    copy = getattr(result, "clone", None) or getattr(result, "copy", None)
    return copy() if copy is not None and hasattr(result, "shape") else result
