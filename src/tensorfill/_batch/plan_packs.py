"""Which items share a row of a fixed capacity. The loop is in native/packing.cpp."""

from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy as np

from tensorfill import _native
from tensorfill._arguments.reading import check_lengths, read_integers, read_size
from tensorfill._batch.ragged import Ragged
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._errors import ShapeError, a_type, quote
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.sizes import MAX_SIZE
from tensorfill._types import Array

Strategy: TypeAlias = Literal["best_fit", "in_order"]
_STRATEGIES = get_args(Strategy)
_INT64 = np.dtype(np.int64)


def read_lengths(given: Any) -> Array:
    """Return one integer for each item as a new int64 vector. Their signs are not checked."""
    if type(given) in (list, tuple) and "read" in enabled:
        lengths = _native.empty((len(given),), _INT64)
        if _native.try_read_integers(given, lengths):
            return lengths
    elif not hasattr(given, "__len__") and not hasattr(given, "__dlpack__"):
        raise ShapeError(f"lengths is {a_type(given)}; give a list or a tensor of integers")
    lengths = read_integers(given, "lengths")
    if lengths.ndim != 1:
        raise ShapeError(f"lengths has shape {lengths.shape}; give one integer for each item")
    return lengths


def read_limit(given: Any, name: str) -> int:
    """Return a positive integer that fits int64."""
    limit = given if type(given) is int else read_size(given, name)
    if not 1 <= limit <= MAX_SIZE:
        raise ShapeError(f"{name} is {quote(limit)}; it must be from 1 to 2**63 - 1")
    return limit


def read_strategy(given: Any) -> Strategy:
    if not (isinstance(given, str) and given in _STRATEGIES):
        raise ShapeError(f"strategy is {quote(given)}; it must be one of {', '.join(_STRATEGIES)}")
    return "in_order" if given == "in_order" else "best_fit"


def plan_rows(
    lengths: Array,
    capacity: int,
    strategy: Strategy,
    max_items: int | None = None,
    *,
    overwrite: bool = False,
) -> tuple[Array, Array]:
    """Return the item numbers in row order, and the rows' offsets into them, both as int64.

    `lengths` is an int64 vector that no other thread writes. An empty item is in no row, and a
    length that is negative or over `capacity` is a ShapeError. `overwrite` lets the item numbers
    take the memory of `lengths`, which spares the page faults of a new array.
    """
    count = len(lengths)
    if count > _native.MAX_PACKED_ITEMS:
        raise ShapeError(
            f"there are {count} items; plan at most {_native.MAX_PACKED_ITEMS} at once"
        )
    lengths = np.ascontiguousarray(lengths)
    items = lengths if overwrite else _native.empty((count,), _INT64)
    offsets = _native.empty((count + 1,), _INT64)
    rule = capacity, strategy == "in_order", max_items or MAX_SIZE
    rows = _native.plan_packs(lengths, *rule, items, offsets)
    if rows is None:
        check_lengths(lengths)
        item = np.argmax(lengths > capacity)
        raise ShapeError(
            f"item {item} has length {lengths[item]}, over capacity={capacity}; "
            "raise the capacity, or cut or split the item"
        )
    # The copy lets go of the room that was kept for one row an item.
    return items[: offsets[rows]], offsets[: rows + 1].copy()


@untraced
def plan_packs(
    lengths: Any,
    capacity: SupportsIndex,
    *,
    strategy: Strategy = "best_fit",
    max_items: SupportsIndex | None = None,
) -> Ragged:
    """Assign items to rows so that the lengths in each row add up to at most `capacity`.

    Time and memory are linear in the number of items, however large the lengths or the capacity.

    Parameters
    ----------
    lengths : sequence of int
        Each item's length: a list, or a NumPy, torch, Arrow or pandas vector of integers.
    capacity : int
        The size of a row.
    strategy : {"best_fit", "in_order"}, default "best_fit"
        ``"best_fit"`` is best-fit decreasing, and gives the rows of TRL's ``"bfd"``. It takes the
        longest item first, and equal ones in input order. Each goes to the row with the least free
        space that holds it; among equal rows, to the one that reached that space first.
        ``"in_order"`` keeps the input order, and starts a new row when the next item does not fit.
    max_items : int, optional
        The most items in one row.

    Returns
    -------
    Ragged
        A sequence of int64 item numbers for each row. Rows are in order of opening, and a row's
        items in order of placing. An item of length 0 is in no row.

    Raises
    ------
    ShapeError
        If a length is not an integer, is negative or is over `capacity`, if `capacity` or
        `max_items` is below 1, if `strategy` is unknown, or if there are over 2**32 - 2 items.

    Examples
    --------
    >>> [row.tolist() for row in tensorfill.plan_packs([4, 2, 3, 1], 4)]
    [[0], [2, 3], [1]]
    >>> plan = tensorfill.plan_packs([2, 3, 0, 1, 2], 4, strategy="in_order")
    >>> plan.values, plan.offsets
    (array([0, 1, 3, 4]), (array([0, 1, 3, 4]),))
    """
    row_size, chosen = read_limit(capacity, "capacity"), read_strategy(strategy)
    most_items = None if max_items is None else read_limit(max_items, "max_items")
    return Ragged(*plan_rows(read_lengths(lengths), row_size, chosen, most_items, overwrite=True))
