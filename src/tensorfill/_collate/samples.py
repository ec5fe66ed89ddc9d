"""Turning samples, in whichever form they come, into a column for each field."""

from collections.abc import Container, Iterable, Mapping, Sized
from itertools import islice
from typing import Any, NamedTuple

from tensorfill import _native
from tensorfill._batch import Ragged
from tensorfill._collate.records import fields_of, is_record
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner, opened
from tensorfill._errors import FieldPath, ShapeError, UnsupportedError, a_type, path_text
from tensorfill._geometry.limits import list_all


class Samples(NamedTuple):
    columns: dict[Any, Any]
    is_tuple: bool = False  # The samples were tuples, so the names are positions.
    may_be_uneven: bool = False  # Some column's number of samples shows only once it is read.
    named_tuple: Any = None  # The samples' type, if the names are those of its fields.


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


def without_missing(column: Any) -> Any:
    """Return a column to concatenate, to which a sample without a value adds nothing."""
    if not any(missing := missing_rows(column)):
        return column
    if isinstance(find_owner(column), Source):
        # Python's rows would lose the dtype. These names are pyarrow's, polars' and pandas'.
        for name in ("drop_null", "drop_nulls", "dropna"):
            if hasattr(column, name):
                return getattr(column, name)()
    return [[] if lacks else row for row, lacks in zip(as_list(column), missing, strict=True)]


def _size(column: Any) -> int | None:
    has_axis = getattr(column, "ndim", None) != 0
    return len(column) if has_axis and isinstance(column, Sized) else None


def _from_mapping(columns: Mapping[Any, Any], optional: Container[Any]) -> Samples:
    kept = {
        name: each if type(each) is list else opened(each)
        for name, each in columns.items()
        if each is not None or name not in optional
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
    columns, names = map(list, zip(*samples, strict=True)), getattr(samples[0], "_fields", None)
    if len(set(map(type, samples))) > 1:
        own = [getattr(sample, "_fields", None) for sample in samples]
        names = None if None in own else names
        for index, each in enumerate(own if names else ()):
            if each != names:
                raise ShapeError(
                    f"sample {index}{where} has the fields {each}, and sample 0 has {names}"
                )
    if names is None:
        return Samples(dict(enumerate(columns)), is_tuple=True)
    return Samples(dict(zip(names, columns, strict=True)), named_tuple=type(samples[0]))


def _listed(samples: Iterable[Any]) -> list[Any]:
    """An endless iterator of numbers must fail at its first, long before any limit."""
    first = list(islice(rest := iter(samples), 1))
    if first and not (isinstance(first[0], Mapping | tuple) or is_record(first[0])):
        return first
    is_sized = isinstance(samples, Sized)
    return [*first, *rest] if is_sized else list_all(rest, "samples", first)


def read_samples(samples: Any, optional: Container[Any], path: FieldPath = ()) -> Samples:
    """A sample that lacks an optional field holds None there. `path` leads to nested samples."""
    if type(samples) is not list:
        if isinstance(samples, Mapping):
            return _from_mapping(samples, optional)
        owner = find_owner(samples := opened(samples))
        if isinstance(owner, Source) and (columns := owner.columns(samples)) is not None:
            return Samples(columns)
        if owner is None and not isinstance(samples, Iterable):
            raise UnsupportedError(f"samples is {a_type(samples)}", "give a list of dicts")
        samples = (
            as_list(samples) if path or not isinstance(samples, Iterable) else _listed(samples)
        )
    if not samples:
        return Samples({})
    first, where = samples[0], f", field {path_text(path)}," if path else ""
    if isinstance(first, tuple):
        return _from_tuples(samples, where)
    if "read" in enabled and (columns := _native.try_columns(samples)) is not None:
        return Samples(columns)
    if is_record(first):
        samples = [fields_of(each) if is_record(each) else each for each in samples]
        first = samples[0]
    stray: dict[Any, None] = {}
    for index, sample in enumerate(samples):
        if type(sample) is not dict and not isinstance(sample, Mapping):
            raise UnsupportedError(
                f"sample {index}{where} is {a_type(sample)}",
                "Collator takes dicts, tuples or dataclasses, all alike, "
                "and pad_batch takes lists and tensors",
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
