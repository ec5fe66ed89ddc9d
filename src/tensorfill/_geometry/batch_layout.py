"""Where the items of a batch go: the padded shape, and the rule for each ragged axis."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorfill._errors import ShapeError, quote
from tensorfill._geometry.shapes import MAX_RANK, as_integer
from tensorfill._types import Array, Shape

# The side that the padding goes on. native/bindings/pad.cpp uses the same numbers.
SIDES = {"right": 0, "left": 1, "center": 2}
_TOO_LONG = ("raise", "keep_start", "keep_end")


Sizes = TypeVar("Sizes", int, Array)


def gap_before(side: int, padding: Sizes) -> Sizes:
    return (0 * padding, padding, padding // 2)[side]


def gaps_between(lengths: list[int], size: int, side: int) -> list[int]:
    """The padding before, between and after items that are each padded to `size`, end to end."""
    if side == SIDES["right"]:
        return [0, *[size - length for length in lengths]]
    gaps = [0]
    for length in lengths:
        before = gap_before(side, size - length)
        gaps[-1] += before
        gaps.append(size - length - before)
    return gaps


class AxisOptions(NamedTuple):
    axis: int
    side: int
    length: int | None
    max_length: int | None
    multiple_of: int


class PadOptions(NamedTuple):
    axes: tuple[AxisOptions, ...]
    too_long: str
    has_columns: bool  # `axis` was a tuple, so the lengths have a column for each.


class AxisRule(NamedTuple):
    axis: int
    limit: int  # The most elements that an item keeps.
    side: int
    keeps_end: bool


class BatchLayout(NamedTuple):
    shape: Shape  # With the batch axis first.
    rules: tuple[AxisRule, ...]

    def padding_before(self, rule: AxisRule, lengths: Array) -> Array:
        return gap_before(rule.side, self.shape[rule.axis + 1] - lengths)

    def kept_window(self, item_shape: Shape) -> tuple[slice, ...]:
        window = [slice(0, size) for size in item_shape]
        for rule in self.rules:
            size = item_shape[rule.axis]
            kept = min(size, rule.limit)
            window[rule.axis] = slice(size - kept, size) if rule.keeps_end else slice(0, kept)
        return tuple(window)

    def windows(self, lengths: Array) -> list[tuple[Any, ...]]:
        """For each item, the index of its elements in the batch. `lengths` has a column a rule."""
        columns: list[Any] = [[slice(None)] * len(lengths)] * (max(self.rules).axis + 1)
        for at, rule in enumerate(self.rules):
            kept = lengths[:, at]
            if rule.side == SIDES["right"]:
                columns[rule.axis] = map(slice, kept.tolist())
            else:
                starts = self.padding_before(rule, kept)
                columns[rule.axis] = map(slice, starts.tolist(), (starts + kept).tolist())
        return list(zip(range(len(lengths)), *columns, strict=True))


def as_side(side: object) -> int:
    if not (isinstance(side, str) and side in SIDES):
        raise ShapeError(f"side is {quote(side)}; it must be one of {', '.join(SIDES)}")
    return SIDES[side]


def as_size(value: Any, name: str, smallest: int = 0) -> int:
    size = as_integer(value, name)
    if size < smallest:
        raise ShapeError(f"{name} is {quote(size)}; it must be at least {smallest}")
    return size


def _per_axis(value: Any, count: int, name: str) -> Any:
    if not (isinstance(value, tuple | list) or np.ndim(value)):
        return (value,) * count
    if len(value) != count:
        raise ShapeError(f"{name} has {len(value)} values for {count} axes; give one, or one each")
    return value


def _read_options(
    axis: Any, side: Any, length: Any, max_length: Any, multiple_of: Any, too_long: Any
) -> PadOptions:
    if not (isinstance(too_long, str) and too_long in _TOO_LONG):
        raise ShapeError(f"too_long is {quote(too_long)}; it must be one of {', '.join(_TOO_LONG)}")
    has_columns = isinstance(axis, tuple | list)
    axes = axis if has_columns else (axis,)
    if not axes:
        raise ShapeError("axis is empty; name at least one axis that varies")
    given = {"side": side, "length": length, "max_length": max_length, "multiple_of": multiple_of}
    columns = [_per_axis(value, len(axes), name) for name, value in given.items()]
    options = tuple(
        AxisOptions(
            as_integer(axis, "axis"),
            as_side(side),
            None if length is None else as_size(length, "length"),
            None if max_length is None else as_size(max_length, "max_length"),
            as_size(multiple_of, "multiple_of", 1),
        )
        for axis, side, length, max_length, multiple_of in zip(axes, *columns, strict=True)
    )
    return PadOptions(options, too_long, has_columns)


_read_plain_options = lru_cache(maxsize=64)(_read_options)


def read_options(
    axis: Any, side: Any, length: Any, max_length: Any, multiple_of: Any, too_long: Any
) -> PadOptions:
    is_plain = (
        type(axis) is type(multiple_of) is int
        and type(side) is type(too_long) is str
        and (length is None or type(length) is int)
        and (max_length is None or type(max_length) is int)
    )
    read = _read_plain_options if is_plain else _read_options
    return read(axis, side, length, max_length, multiple_of, too_long)


def _disagreement(shapes: list[Shape], ragged: list[int]) -> ShapeError:
    first, expected = next((index, shape) for index, shape in enumerate(shapes) if shape)
    for index, shape in enumerate(shapes):
        both = f"item {index} has shape {shape} and item {first} has {expected}"
        if shape and len(shape) != len(expected):
            return ShapeError(f"{both}; all items need the same number of axes")
        for axis, size in enumerate(shape):
            if ragged and axis not in ragged and size != expected[axis]:
                return ShapeError(
                    f"{both}: they differ on axis {axis}, which is not padded; "
                    f"axis={tuple(sorted([*ragged, axis]))} pads it too"
                )
    raise AssertionError("the shapes agree")


def _too_long(shapes: list[Shape], axis: int, limit: int, options: AxisOptions) -> ShapeError:
    index = next(index for index, shape in enumerate(shapes) if shape and shape[axis] > limit)
    name = "length" if limit == options.length else "max_length"
    return ShapeError(
        f"item {index} has {shapes[index][axis]} elements on axis {axis}, over {name}={limit}; "
        f"raise {name}, or cut it with too_long='keep_start' or 'keep_end'"
    )


def plan_layout(
    count: int,
    rank: int,
    smallest: Shape,
    largest: Shape,
    options: PadOptions,
    shapes: Callable[[], list[Shape]],
) -> BatchLayout:
    """The first four are as in ItemTable.summary. `shapes` is called only to word an error."""
    if rank < 0:
        raise _disagreement(shapes(), [])
    if rank == 0:
        rank = min(max(max(each.axis + 1, -each.axis) for each in options.axes), MAX_RANK)
        smallest = largest = (0,) * rank
    sizes, agreed = list(largest), list(smallest)
    rules: list[AxisRule] = []
    for each in options.axes:
        given_axis, side, length, max_length, multiple_of = each
        axis = given_axis % rank
        if not -rank <= given_axis < rank:
            raise ShapeError(f"axis {quote(given_axis)} is out of range for items of {rank} axes")
        if rules and any(rule.axis == axis for rule in rules):
            raise ShapeError(f"axis names axis {axis} twice")
        limit = longest = largest[axis]
        if max_length is not None and max_length < limit:
            limit = max_length
        if length is not None and length < limit:
            limit = length
        if limit < longest and options.too_long == "raise":
            raise _too_long(shapes(), axis, limit, each)
        agreed[axis] = sizes[axis] = limit + -limit % multiple_of if length is None else length
        rules.append(AxisRule(axis, limit, side, options.too_long == "keep_end"))
    if sizes != agreed:
        raise _disagreement(shapes(), [rule.axis for rule in rules])
    return BatchLayout((count, *sizes), tuple(rules))
