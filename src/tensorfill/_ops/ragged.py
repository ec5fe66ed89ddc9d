"""Ragged data as flat values and levels of offsets: Paddle's LoD tensor."""

from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, quote
from tensorfill._interop import adapter_for, find_adapter
from tensorfill._ops.arguments import as_tensor, read_integers
from tensorfill._types import Array, Shape


def _is_level(part: Any) -> bool:
    adapter = None if isinstance(part, np.generic) else find_adapter(part)
    return bool(adapter.shape(part)) if adapter else isinstance(part, list | tuple | range)


def _read_levels(given: Any, name: str) -> list[Array]:
    is_nested = isinstance(given, list | tuple) and len(given) > 0 and _is_level(given[0])
    levels = [read_integers(level, name) for level in (given if is_nested else [given])]
    for level in levels:
        if level.ndim != 1:
            raise ShapeError(f"{name} has a level of shape {level.shape}; a level is a flat list")
    return levels


def check_lengths(lengths: Array, longest: int | None = None) -> None:
    is_bad = lengths < 0 if longest is None else (lengths < 0) | (lengths > longest)
    if is_bad.any():
        position = np.unravel_index(np.argmax(is_bad), lengths.shape)
        allowed = "zero or more" if longest is None else f"from 0 to {longest}"
        raise ShapeError(
            f"lengths{[int(i) for i in position]} is {lengths[position]}; a length is {allowed}"
        )


def _shape_of(values: Any, rank: int) -> Shape:
    shape = adapter_for(values).shape(values)
    if len(shape) < rank:
        raise ShapeError(f"values has shape {shape}; it needs at least {rank} axes")
    return shape


def _check_level(level: Array, depth: int, end: int, counted: str) -> None:
    name = f"level {depth} of offsets"
    if len(level) == 0 or level[0] != 0:
        raise ShapeError(f"{name} must start at 0; Ragged.from_lengths takes lengths")
    if (falls := np.flatnonzero(level[1:] < level[:-1])).size:
        at = falls[0] + 1
        raise ShapeError(f"{name} falls from {level[at - 1]} to {level[at]} at position {at}")
    if level[-1] != end:
        raise ShapeError(f"{name} ends at {level[-1]}; it must end at {end}, {counted}")


class Ragged:
    """Sequences of different lengths, stored end to end along the first axis of `values`.

    `offsets` is one level, or a list of levels with the outermost first. Each level indexes the
    sequences of the next, and the last one indexes the rows of `values`.

    >>> ragged = tensorfill.Ragged(np.arange(5), [0, 2, 2, 5])
    >>> len(ragged), ragged.lengths
    (3, array([2, 0, 3]))
    """

    __module__ = "tensorfill"
    __slots__ = ("_offsets", "_values")

    def __init__(self, values: Any, offsets: Any) -> None:
        values = as_tensor(values, "values")
        levels = _read_levels(offsets, "offsets")
        end, counted = _shape_of(values, 1)[0], "the number of rows in values"
        for depth, level in reversed(list(enumerate(levels))):
            _check_level(level, depth, end, counted)
            level.flags.writeable = False
            end, counted = len(level) - 1, "the number of sequences in the next level"
        self._values, self._offsets = values, tuple(levels)

    @classmethod
    def from_lengths(cls, values: Any, lengths: Any) -> "Ragged":
        """From each sequence's length, or a list of levels of them.

        >>> tensorfill.Ragged.from_lengths([1, 2, 3], [1, 2]).offsets
        (array([0, 1, 3]),)
        """
        levels = _read_levels(lengths, "lengths")
        for level in levels:
            check_lengths(level)
        return cls(values, [np.concatenate([[0], np.cumsum(level)]) for level in levels])

    @classmethod
    def from_padded(cls, values: Any, lengths: Any) -> "Ragged":
        """From a batch that is padded on the right of its second axis. The values are copied.

        >>> tensorfill.Ragged.from_padded([[1, 0], [2, 3]], [1, 2]).values
        array([1, 2, 3])
        """
        values = as_tensor(values, "values")
        count, longest = _shape_of(values, 2)[:2]
        kept = read_integers(lengths, "lengths")
        if kept.shape != (count,):
            raise ShapeError(f"lengths has shape {kept.shape}; give one for each of {count} rows")
        check_lengths(kept, longest)
        is_real = np.arange(longest) < kept[:, None]
        return cls.from_lengths(adapter_for(values).select(values, is_real), kept)

    @property
    def values(self) -> Any:
        """The rows of all sequences, as the tensor that was given.

        >>> tensorfill.Ragged([7, 8], [0, 2]).values
        array([7, 8])
        """
        return self._values

    @property
    def offsets(self) -> tuple[Array, ...]:
        """The levels, outermost first, as read-only int64 arrays.

        >>> tensorfill.Ragged([7, 8], [[0, 2], [0, 1, 2]]).offsets
        (array([0, 2]), array([0, 1, 2]))
        """
        return self._offsets

    @property
    def lengths(self) -> Array:
        """The length of each sequence in the last level.

        >>> tensorfill.Ragged([7, 8], [[0, 2], [0, 1, 2]]).lengths
        array([1, 1])
        """
        return np.diff(self._offsets[-1])

    def __len__(self) -> int:
        return len(self._offsets[-1]) - 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._values, list(self._offsets))

    def __repr__(self) -> str:
        return f"Ragged({quote(self._values)}, {quote(list(self._offsets))})"
