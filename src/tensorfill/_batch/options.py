"""The options of `pad_batch` and `pack_batch` that decide where the items go."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias, TypedDict, get_args

from tensorfill._arguments.integers import read_count, read_limit, read_side
from tensorfill._batch.rows import Strategy
from tensorfill._errors import ShapeError, read_choice
from tensorfill._geometry.shapes import as_integer
from tensorfill._geometry.sizes import MAX_SIZE, padded_size, read_buckets
from tensorfill._types import Cast, Side, TooLong

PackTooLong: TypeAlias = TooLong | Literal["split"]
PackStrategy: TypeAlias = Strategy | Literal["concatenate"]
_TOO_LONG = get_args(TooLong)
_PACK_STRATEGIES: tuple[PackStrategy, ...] = (*get_args(Strategy), "concatenate")


class PadKeywords(TypedDict, total=False):
    """To a type checker, the keywords of `pad_batch` that do not decide the kind of result."""

    axis: int | tuple[int, ...]
    side: Side | tuple[Side, ...]
    length: int | tuple[int | None, ...] | None
    max_length: int | tuple[int | None, ...] | None
    multiple_of: int | tuple[int, ...]
    buckets: Sequence[int] | tuple[Sequence[int] | None, ...] | None
    too_long: TooLong
    cast: Cast


class BatchKeywords(PadKeywords, total=False):
    """With the option that all fields of a batch share, and so no single field has."""

    rows: int | Sequence[int] | None


class AxisOptions(NamedTuple):
    axis: int
    side: Side
    length: int | None
    multiple_of: int
    buckets: tuple[int, ...] | None
    limit: int | None  # The most elements that an item may keep.
    limit_name: str  # The option that set it.

    def size_for(self, longest: int) -> int:
        """The padded size, once nothing is longer than the limit."""
        if self.length is not None:
            return self.length
        is_rounded = self.multiple_of != 1 or self.buckets
        return padded_size(longest, self.multiple_of, self.buckets) if is_rounded else longest


class PadOptions(NamedTuple):
    axes: tuple[AxisOptions, ...]
    too_long: TooLong
    has_columns: bool  # `axis` was a tuple, so the lengths have a column for each.
    rows: int | tuple[int, ...] | None = None  # A tuple has a number for each bucket.

    def nesting_depth(self) -> int:
        """How many levels of an item may be ragged: all its axes, if those are the leading ones."""
        axes = sorted([each.axis for each in self.axes])
        return len(axes) if axes == list(range(len(axes))) else 1


class PackOptions(NamedTuple):
    """The defaults join all items in one row, in order."""

    length: int | None = None
    multiple_of: int = 1
    align: int = 1
    strategy: PackStrategy = "best_fit"
    too_long: PackTooLong = "raise"
    rows: int | None = None


def read_pack_options(
    length: Any, multiple_of: Any, align: Any, strategy: Any, too_long: Any, rows: Any = None
) -> PackOptions:
    options = PackOptions(
        None if length is None else read_limit(length, "length"),
        read_limit(multiple_of, "multiple_of"),
        read_limit(align, "align"),
        read_choice(strategy, "strategy", _PACK_STRATEGIES),
        read_choice(too_long, "too_long", (*_TOO_LONG, "split")),
        None if rows is None else _read_row_count(rows),
    )
    if options.strategy == "concatenate" and (options.length or 0) % options.align:
        raise ShapeError(
            f"length={options.length} is no multiple of align={options.align}, so concatenated "
            "items cannot be aligned in every row",
            "change one of them",
        )
    return options


def _read_row_count(rows: Any) -> int:
    # The count of rows is what a compiler must see as fixed, so a symbolic one is made a number.
    return int(read_count(rows, "rows", 0, MAX_SIZE))


def _read_rows(rows: Any, axes: tuple[AxisOptions, ...]) -> int | tuple[int, ...]:
    if not (isinstance(rows, tuple | list | range) or getattr(rows, "ndim", 0) > 0):
        return _read_row_count(rows)
    bucketed = [each.buckets for each in axes if each.buckets]
    if len(bucketed) != 1:
        raise ShapeError(
            f"rows has a number for each bucket, and {len(bucketed)} axes have buckets",
            "give one number, or buckets for one axis",
        )
    if len(rows) != len(bucketed[0]):
        raise ShapeError(
            f"rows has {len(rows)} numbers for {len(bucketed[0])} buckets", "give one, or one each"
        )
    return tuple(map(_read_row_count, rows))


def _per_axis(value: Any, count: int, name: str) -> Any:
    if not (isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0):
        return (value,) * count
    if len(value) != count:
        axes = "1 axis" if count == 1 else f"{count} axes"
        raise ShapeError(f"{name} has {len(value)} values for {axes}", "give one, or one each")
    return value


def _buckets_per_axis(buckets: Any, count: int) -> Any:
    is_nested = isinstance(buckets, tuple | list) and any(
        each is None or isinstance(each, Sequence) or getattr(each, "ndim", 0) for each in buckets
    )
    return _per_axis(buckets, count, "buckets") if is_nested else (buckets,) * count


def _optional_count(given: Any, name: str) -> int | None:
    return None if given is None else read_count(given, name)


def _read_axis(
    axis: Any, side: Any, length: Any, max_length: Any, multiple_of: Any, buckets: Any
) -> AxisOptions:
    length, sizes = _optional_count(length, "length"), read_buckets(buckets)
    if length is not None and sizes is not None:
        raise ShapeError("length and buckets both give the padded size", "give one")
    limits = {
        "length": length,
        "max_length": _optional_count(max_length, "max_length"),
        "buckets[-1]": sizes and sizes[-1],
    }
    given = [(limit, name) for name, limit in limits.items() if limit is not None]
    return AxisOptions(
        as_integer(axis, "axis"),
        read_side(side),
        length,
        read_limit(multiple_of, "multiple_of"),
        sizes,
        *min(given, key=lambda pair: pair[0], default=(None, "")),
    )


def _read_options(
    axis: Any,
    side: Any,
    length: Any,
    max_length: Any,
    multiple_of: Any,
    buckets: Any,
    too_long: Any,
) -> PadOptions:
    too_long = read_choice(too_long, "too_long", _TOO_LONG)
    has_columns = isinstance(axis, tuple | list)
    axes = axis if has_columns else (axis,)
    if not axes:
        raise ShapeError("axis is empty", "name at least one axis that varies")
    given = {"side": side, "length": length, "max_length": max_length, "multiple_of": multiple_of}
    columns = [_per_axis(value, len(axes), name) for name, value in given.items()]
    options = map(_read_axis, axes, *columns, _buckets_per_axis(buckets, len(axes)))
    return PadOptions(tuple(options), too_long, has_columns)


_read_cached_options = lru_cache(maxsize=64)(_read_options)


def read_options(
    axis: Any,
    side: Any,
    length: Any,
    max_length: Any,
    multiple_of: Any,
    buckets: Any,
    too_long: Any,
    rows: Any = None,
) -> PadOptions:
    # The cache cannot tell 1 from True or 1.0, so it sees only exact types.
    is_cacheable = (
        (type(axis) is int or (type(axis) is tuple and set(map(type, axis)) == {int}))
        and type(multiple_of) is int
        and type(side) is type(too_long) is str
        and (length is None or type(length) is int)
        and (max_length is None or type(max_length) is int)
        and buckets is None
    )
    read = _read_cached_options if is_cacheable else _read_options
    options = read(axis, side, length, max_length, multiple_of, buckets, too_long)
    return options if rows is None else options._replace(rows=_read_rows(rows, options.axes))
