"""Ragged data as flat values and levels of offsets."""

from collections.abc import Iterator
from typing import Any, SupportsIndex

import numpy as np

from tensorfill._arguments.integers import check_lengths, read_integers, read_side
from tensorfill._arguments.tensors import as_booleans, as_tensor, read_input
from tensorfill._arguments.values import read_dtype
from tensorfill._batch.pipeline import join_items
from tensorfill._batch.reading import OffsetLevels, read_flat_items
from tensorfill._batch.tensors import cut, select
from tensorfill._dispatch.select import find_destination, find_owner, owner_of
from tensorfill._errors import ShapeError, quote
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.placement import gap_before
from tensorfill._geometry.shapes import as_integer
from tensorfill._types import Array, Shape, Side


class SequenceIndexError(ShapeError, IndexError):
    """An index past a Ragged's ends. It is an IndexError too, as Python's protocols expect."""


def _is_level(part: Any) -> bool:
    owner = None if isinstance(part, np.generic) else find_owner(part)
    return bool(owner.shape(part)) if owner else isinstance(part, list | tuple | range)


def _read_levels(given: Any, name: str) -> list[Array]:
    is_nested = isinstance(given, list | tuple) and len(given) > 0 and _is_level(given[0])
    levels = [read_integers(level, name) for level in (given if is_nested else [given])]
    for level in levels:
        if level.ndim != 1:
            raise ShapeError(f"{name} has a level of shape {level.shape}", "a level is a flat list")
    return levels


def _shape_of(values: Any, rank: int) -> Shape:
    shape = owner_of(values).shape(values)
    if len(shape) < rank:
        raise ShapeError(f"values has shape {shape}", f"it needs at least {rank} axes")
    return shape


def _check_level(level: Array, depth: int, end: int, counted: str) -> None:
    name = f"level {depth} of offsets"
    if len(level) == 0 or level[0] != 0:
        raise ShapeError(f"{name} must start at 0", "Ragged.from_lengths takes lengths")
    if (falls := np.flatnonzero(level[1:] < level[:-1])).size:
        at = falls[0] + 1
        raise ShapeError(f"{name} falls from {level[at - 1]} to {level[at]} at position {at}")
    if level[-1] != end:
        raise ShapeError(f"{name} ends at {level[-1]}", f"it must end at {end}, {counted}")


def _read_mask(given: Any, shape: Shape) -> Array:
    owner, tensor = read_input(given, "mask")
    mask = owner.to_numpy(tensor)
    if mask.shape != shape:
        raise ShapeError(
            f"mask has shape {mask.shape}", f"the first two axes of values are {shape}"
        )
    return as_booleans(mask, "mask", ShapeError)


class Ragged(OffsetLevels):
    """Sequences of different lengths, stored end to end along the first axis of `values`.

    `len(ragged)`, `ragged[i]` and `iter(ragged)` count and give the sequences of the last level,
    as views of `values`. A negative index counts from the end, and one out of range raises an
    error that is both an IndexError and a ShapeError.

    Parameters
    ----------
    values : tensor or nested sequences
        The rows of all sequences. A tensor is kept as it is, without a copy.
    offsets : sequence of int, or a list of them
        One level, or a list of levels with the outermost first. Each level indexes the sequences
        of the next, and the last one indexes the rows of `values`.

    Raises
    ------
    ShapeError
        If a level does not start at 0, falls, or does not end at the size of what it indexes.

    Examples
    --------
    >>> ragged = tensorfill.Ragged(np.arange(5), [0, 2, 2, 5])
    >>> len(ragged), ragged.lengths
    (3, array([2, 0, 3]))
    >>> ragged[-1]
    array([2, 3, 4])
    >>> [sequence.tolist() for sequence in ragged]
    [[0, 1], [], [2, 3, 4]]
    """

    __module__ = "tensorfill"
    __slots__ = ("_offsets", "_values")

    @untraced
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
    @untraced
    def from_lengths(cls, values: Any, lengths: Any) -> "Ragged":
        """Divide `values` into sequences of the given lengths.

        Parameters
        ----------
        values : tensor or nested sequences
            The rows of all sequences. A tensor is kept as it is, without a copy.
        lengths : sequence of int, or a list of them
            Each sequence's length, or a list of levels of lengths with the outermost first.

        Returns
        -------
        Ragged
            With one level of offsets for each level of lengths.

        Raises
        ------
        ShapeError
            If a length is negative, or a level's sum is not the size of what it divides.

        Examples
        --------
        >>> tensorfill.Ragged.from_lengths([1, 2, 3], [1, 2]).offsets
        (array([0, 1, 3]),)
        """
        levels = _read_levels(lengths, "lengths")
        for level in levels:
            check_lengths(level)
        return cls(values, [np.concatenate([[0], np.cumsum(level)]) for level in levels])

    @classmethod
    @untraced
    def from_items(cls, items: Any, dtype: Any = None) -> "Ragged":
        """Join items end to end along their first axis.

        Parameters
        ----------
        items : iterable of lists, arrays or tensors
            Anything that `pad_batch` takes as items. They must agree on all axes but the first.
        dtype : dtype, optional
            The dtype of the values. By default all items decide together, as in `pad_batch`.

        Returns
        -------
        Ragged
            One sequence for each item. The values are a copy, of the items' kind and on their
            device, and keep their gradients. Lists give a NumPy array.

        Raises
        ------
        ShapeError
            If an item has no axis, or the items differ on an axis other than the first.
        FillValueError
            If `dtype` cannot hold an element.
        UnsupportedError
            If `items` is not an iterable of lists, arrays or tensors.

        Examples
        --------
        >>> ragged = tensorfill.Ragged.from_items([[1, 2], [], [3]], "int16")
        >>> ragged.values, ragged.lengths
        (array([1, 2, 3], dtype=int16), array([2, 0, 1]))
        """
        chosen = None if dtype is None else read_dtype(dtype)
        found = read_flat_items(items, chosen)
        destination = find_destination(None, None, dtype, found.template)
        return cls.from_lengths(join_items(found, chosen, "checked", destination), found.extents(0))

    @classmethod
    @untraced
    def from_mask(cls, values: Any, mask: Any) -> "Ragged":
        """Keep the positions of a padded batch that `mask` selects, in any pattern.

        Parameters
        ----------
        values : tensor or nested sequences
            A batch of shape ``[count, size, ...]``.
        mask : tensor or nested sequences
            Of shape ``[count, size]``: booleans, or integers that are all 0 or 1, such as a
            tokenizer's attention mask. A mask on a device is read back to the host.

        Returns
        -------
        Ragged
            One sequence for each row. The values are a copy, and keep their gradients.

        Raises
        ------
        ShapeError
            If `values` has fewer than two axes, or `mask` has another shape or other values.

        Examples
        --------
        >>> list(tensorfill.Ragged.from_mask([[1, 2, 3], [4, 5, 6]], [[1, 0, 1], [0, 1, 0]]))
        [array([1, 3]), array([5])]
        """
        values = as_tensor(values, "values")
        is_real = _read_mask(mask, _shape_of(values, 2)[:2])
        return cls.from_lengths(select(values, is_real), is_real.sum(axis=1))

    @classmethod
    @untraced
    def from_padded(cls, values: Any, lengths: Any, *, side: Side = "right") -> "Ragged":
        """Take the padding off a batch that is padded along its second axis.

        Parameters
        ----------
        values : tensor or nested sequences
            A batch of shape ``[count, size, ...]``.
        lengths : sequence of int
            The number of real positions in each row.
        side : {"right", "left", "center"}, default "right"
            Where the padding is, as in `pad_batch`.

        Returns
        -------
        Ragged
            One sequence for each row. The values are a copy, and keep their gradients.

        Raises
        ------
        ShapeError
            If `values` has fewer than two axes, `lengths` is not one integer from 0 to ``size``
            for each row, or `side` is unknown.

        Examples
        --------
        >>> tensorfill.Ragged.from_padded([[1, 0], [2, 3]], [1, 2]).values
        array([1, 2, 3])
        >>> tensorfill.Ragged.from_padded([[0, 1], [2, 3]], [1, 2], side="left").values
        array([1, 2, 3])
        """
        values = as_tensor(values, "values")
        count, longest = _shape_of(values, 2)[:2]
        kept = read_integers(lengths, "lengths")
        if kept.shape != (count,):
            raise ShapeError(
                f"lengths has shape {kept.shape}", f"give one for each of {count} rows"
            )
        check_lengths(kept, longest)
        columns, starts = np.arange(longest), kept * 0 + gap_before(read_side(side), kept, longest)
        is_real = columns < (starts + kept)[:, None]
        if starts.any():
            is_real &= columns >= starts[:, None]
        return cls.from_lengths(select(values, is_real), kept)

    @property
    def values(self) -> Any:
        """The rows of all sequences, as the tensor that was given.

        Returns
        -------
        tensor
            With the sequences end to end along its first axis.

        Examples
        --------
        >>> tensorfill.Ragged([7, 8], [0, 2]).values
        array([7, 8])
        """
        return self._values

    @property
    def offsets(self) -> tuple[Array, ...]:
        """The levels, outermost first, as read-only int64 arrays.

        Returns
        -------
        tuple of numpy.ndarray
            Each has one entry more than its level has sequences.

        Examples
        --------
        >>> tensorfill.Ragged([7, 8], [[0, 2], [0, 1, 2]]).offsets
        (array([0, 2]), array([0, 1, 2]))
        """
        return self._offsets

    @property
    def lengths(self) -> Array:
        """The length of each sequence in the last level.

        Returns
        -------
        numpy.ndarray
            A new int64 vector.

        Examples
        --------
        >>> tensorfill.Ragged([7, 8], [[0, 2], [0, 1, 2]]).lengths
        array([1, 1])
        """
        return np.diff(self._offsets[-1])

    def __len__(self) -> int:
        return len(self._offsets[-1]) - 1

    @untraced
    def __getitem__(self, index: SupportsIndex) -> Any:
        at, count = as_integer(index, "index"), len(self)
        if not -count <= at < count:
            raise SequenceIndexError(f"index {quote(at)} is out of range for {count} sequences")
        at %= count
        start, stop = self._offsets[-1][at : at + 2].tolist()
        return owner_of(self._values).view(self._values, (slice(start, stop),))

    def __iter__(self) -> Iterator[Any]:
        return iter(cut(self._values, self._offsets[-1].tolist()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._values, list(self._offsets))

    def __repr__(self) -> str:
        return f"Ragged({quote(self._values)}, {quote(list(self._offsets))})"
