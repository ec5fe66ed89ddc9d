"""`plan_packs`, which plans a packing from lengths alone."""

from typing import Any, SupportsIndex

from tensorfill._arguments.integers import read_lengths, read_limit
from tensorfill._batch.ragged import Ragged
from tensorfill._batch.rows import Strategy, plan_rows, read_strategy
from tensorfill._frameworks.entry import untraced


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
