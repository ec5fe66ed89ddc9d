"""Turning samples, in whichever form they come, into a column for each field."""

import re
from collections.abc import Collection, Iterable, Mapping, Sized
from operator import itemgetter
from typing import Any, NamedTuple

from tensorfill._batch.ragged import Ragged
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.select import find_backend
from tensorfill._errors import ShapeError, TensorfillError, UnsupportedError, a_type

# A field's name, after those of the mappings that it is nested in.
Path = tuple[Any, ...]


class Table(NamedTuple):
    columns: dict[Any, Any]
    is_tuple: bool = False  # The samples were tuples, so the names are positions.
    may_be_uneven: bool = False  # Some column's number of samples shows only once it is read.


def path_text(path: Path) -> str:
    return repr(path[0]) + "".join(f"[{name!r}]" for name in path[1:])


def in_field(error: TensorfillError, path: Path) -> TensorfillError:
    """Return the error with the name of its field, and of the sample if it counts items or rows."""
    found = re.match(r"(?:item|row) (\d+)", str(error))
    sample = f"sample {found[1]}, " if found else ""
    return type(error)(f"{sample}field {path_text(path)}: {error}")


def as_list(column: Any) -> list[Any]:
    backend = find_backend(column)
    return list(column if backend is None else backend._rows(column))


def is_absent(column: Any) -> bool:
    """Whether no sample has a value in this column."""
    if type(column) is list and column and column[0] is not None:
        return False
    backend = find_backend(column)
    if backend is not None and not backend._has_own_result_type:
        try:
            if backend._runs(column):  # This reads lists without a Python object for each row.
                return False
        except TensorfillError:
            pass
        column = backend._rows(column)
    elif backend is not None and not backend.dtype(column).hasobject:
        return False
    return not isinstance(column, Mapping | Ragged) and all(value is None for value in column)


def _size(column: Any) -> int | None:
    has_axis = getattr(column, "ndim", None) != 0
    return len(column) if has_axis and isinstance(column, Sized) else None


def _from_mapping(columns: Mapping[Any, Any], optional: Collection[Any]) -> Table:
    kept = {
        name: each for name, each in columns.items() if each is not None or name not in optional
    }
    sizes = {
        name: _size(column)
        for name, column in kept.items()
        if not isinstance(column, Mapping | Ragged)
    }
    if len(set(sizes.values())) > 1 or None in sizes.values():
        raise ShapeError(f"a mapping must hold columns of one length, not {sizes}")
    return Table(kept, may_be_uneven=len(sizes) < len(kept))


def _from_tuples(samples: list[Any], where: str) -> Table:
    for index, sample in enumerate(samples):
        if not isinstance(sample, tuple):
            raise UnsupportedError(
                f"sample {index}{where} is {a_type(sample)}, and sample 0 a tuple"
            )
        if len(sample) != len(samples[0]):
            raise ShapeError(
                f"sample {index}{where} has {len(sample)} fields, "
                f"and sample 0 has {len(samples[0])}"
            )
    return Table(dict(enumerate(map(list, zip(*samples, strict=True)))), is_tuple=True)


def try_columns(samples: Any, names: Iterable[Any]) -> dict[Any, Any] | None:
    """These columns of a list of plain dicts. None for other samples, or if one lacks a name."""
    if "read" not in enabled or type(samples) is not list or set(map(type, samples)) != {dict}:
        return None
    try:
        return {name: list(map(itemgetter(name), samples)) for name in names}
    except KeyError:
        return None


def read_table(samples: Any, optional: Collection[Any], path: Path = ()) -> Table:
    """A sample that lacks an optional field holds None there. `path` leads to nested samples."""
    if type(samples) is not list:
        if isinstance(samples, Mapping):
            return _from_mapping(samples, optional)
        backend = find_backend(samples)
        if backend is not None and (columns := backend._columns(samples)) is not None:
            return Table(columns)
        if backend is None and not isinstance(samples, Iterable):
            raise UnsupportedError(f"samples is {a_type(samples)}; give a list of dicts")
        samples = as_list(samples) if path or not isinstance(samples, Iterable) else list(samples)
    if not samples:
        return Table({})
    first, where = samples[0], f", field {path_text(path)}," if path else ""
    if isinstance(first, tuple):
        return _from_tuples(samples, where)
    columns = try_columns(samples, first)
    if columns is not None and sum(map(len, samples)) == len(first) * len(samples):
        return Table(columns)
    stray: dict[Any, None] = {}
    for index, sample in enumerate(samples):
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise UnsupportedError(
                f"sample {index}{where} is {a_type(sample)}; Collator takes dicts or tuples, all "
                "alike, and pad_batch takes lists and tensors"
            )
        if sample.keys() != first.keys():
            differing = set(sample) ^ set(first)
            if required := differing.difference(optional):
                name = min(required, key=str)
                has, lacks = (index, 0) if name in sample else (0, index)
                raise ShapeError(
                    f"sample {lacks} lacks the field {path_text((*path, name))}, "
                    f"which sample {has} has"
                )
            stray |= dict.fromkeys(differing)
    columns = {name: [sample[name] for sample in samples] for name in first if name not in stray}
    return Table(columns | {name: [sample.get(name) for sample in samples] for name in stray})


def check_present(column: Any, path: Path) -> None:
    """Raise if only some samples have an optional field."""
    for index, value in enumerate(column if type(column) is list else ()):
        if value is None:
            has = next(at for at, each in enumerate(column) if each is not None)
            raise ShapeError(
                f"sample {index} lacks the field {path_text(path)}, which sample {has} has; "
                "an optional field is in all samples of a batch or in none"
            )
