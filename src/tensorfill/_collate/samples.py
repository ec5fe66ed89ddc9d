"""Turning samples, in whichever form they come, into a column for each field."""

from collections.abc import Container, Iterable, Mapping, Sized
from typing import Any, NamedTuple

from tensorfill import _native
from tensorfill._batch import Ragged
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner
from tensorfill._errors import FieldPath, ShapeError, UnsupportedError, a_type, path_text


class Samples(NamedTuple):
    columns: dict[Any, Any]
    is_tuple: bool = False  # The samples were tuples, so the names are positions.
    may_be_uneven: bool = False  # Some column's number of samples shows only once it is read.


class AllFields:
    """As the optional fields, this lets samples differ in any."""

    def __contains__(self, name: object) -> bool:
        return True


def as_list(column: Any) -> list[Any]:
    owner = find_owner(column)
    return list(column if owner is None else owner.rows(column))


def missing_rows(column: Any) -> list[bool]:
    """For each sample, whether it has no value in this column."""
    if isinstance(owner := find_owner(column), Source):
        return owner.null_rows(column).tolist()  # type: ignore[no-any-return]
    is_typed = isinstance(column, Mapping | Ragged) or (owner and not owner.dtype(column).hasobject)
    return [False] if is_typed or not isinstance(column, Iterable) else [x is None for x in column]


def is_absent(column: Any) -> bool:
    """Whether no sample has a value in this column."""
    if type(column) is list and column and column[0] is not None:
        return False
    return all(missing_rows(column))


def _size(column: Any) -> int | None:
    has_axis = getattr(column, "ndim", None) != 0
    return len(column) if has_axis and isinstance(column, Sized) else None


def _from_mapping(columns: Mapping[Any, Any], optional: Container[Any]) -> Samples:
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
    return Samples(kept, may_be_uneven=len(sizes) < len(kept))


def _from_tuples(samples: list[Any], where: str) -> Samples:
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
    return Samples(dict(enumerate(map(list, zip(*samples, strict=True)))), is_tuple=True)


def read_samples(samples: Any, optional: Container[Any], path: FieldPath = ()) -> Samples:
    """A sample that lacks an optional field holds None there. `path` leads to nested samples."""
    if type(samples) is not list:
        if isinstance(samples, Mapping):
            return _from_mapping(samples, optional)
        owner = find_owner(samples)
        if isinstance(owner, Source) and (columns := owner.columns(samples)) is not None:
            return Samples(columns)
        if owner is None and not isinstance(samples, Iterable):
            raise UnsupportedError(f"samples is {a_type(samples)}", "give a list of dicts")
        samples = as_list(samples) if path or not isinstance(samples, Iterable) else list(samples)
    if not samples:
        return Samples({})
    first, where = samples[0], f", field {path_text(path)}," if path else ""
    if isinstance(first, tuple):
        return _from_tuples(samples, where)
    if "read" in enabled and (columns := _native.try_columns(samples)) is not None:
        return Samples(columns)
    stray: dict[Any, None] = {}
    for index, sample in enumerate(samples):
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise UnsupportedError(
                f"sample {index}{where} is {a_type(sample)}",
                "Collator takes dicts or tuples, all alike, and pad_batch takes lists and tensors",
            )
        if sample.keys() != first.keys():
            differing = set(sample) ^ set(first)
            if required := [name for name in differing if name not in optional]:
                name = min(required, key=str)
                has, lacks = (index, 0) if name in sample else (0, index)
                raise ShapeError(
                    f"sample {lacks} lacks the field {path_text((*path, name))}, "
                    f"which sample {has} has"
                )
            stray |= dict.fromkeys(differing)
    columns = {name: [sample[name] for sample in samples] for name in first if name not in stray}
    return Samples(columns | {name: [sample.get(name) for sample in samples] for name in stray})


def check_present(column: Any, path: FieldPath) -> None:
    """Raise if only some samples have an optional field."""
    for index, value in enumerate(column if type(column) is list else ()):
        if value is None:
            has = next(at for at, each in enumerate(column) if each is not None)
            raise ShapeError(
                f"sample {index} lacks the field {path_text(path)}, which sample {has} has",
                "an optional field is in all samples of a batch or in none",
            )
