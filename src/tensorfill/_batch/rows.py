"""Which items share a row of a fixed capacity. The loop is in native/packing.cpp."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import check_lengths
from tensorfill._errors import ShapeError, Where, read_choice
from tensorfill._geometry.sizes import MAX_SIZE
from tensorfill._types import Array

Strategy: TypeAlias = Literal["best_fit", "in_order"]
_STRATEGIES: tuple[Strategy, ...] = get_args(Strategy)
_INT64 = np.dtype(np.int64)


def read_strategy(given: Any) -> Strategy:
    return read_choice(given, "strategy", _STRATEGIES)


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
            f"there are {count} items", f"plan at most {_native.MAX_PACKED_ITEMS} at once"
        )
    lengths = np.ascontiguousarray(lengths)
    items = lengths if overwrite else _native.empty((count,), _INT64)
    offsets = _native.empty((count + 1,), _INT64)
    settings = capacity, strategy == "in_order", max_items or MAX_SIZE
    rows = _native.plan_packs(lengths, *settings, items, offsets)
    if rows is None:
        check_lengths(lengths)
        item = np.argmax(lengths > capacity)
        raise ShapeError(
            f"has length {lengths[item]}, over capacity={capacity}",
            "raise the capacity, or cut or split the item",
            where=Where("item", (int(item),)),
        )
    # The copy lets go of the room that was kept for one row an item.
    return items[: offsets[rows]], offsets[: rows + 1].copy()
