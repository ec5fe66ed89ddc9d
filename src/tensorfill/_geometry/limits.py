"""The limits on nesting and counts. docs/values.md lists them, and a test holds the two equal.

A few bytes can describe endless input: a list that holds itself, rows that repeat, an iterator
that never ends. Each limit is far above real data, and is checked before the work that it bounds.
"""

from collections.abc import Iterable, Sized
from itertools import islice
from typing import TypeVar

from tensorfill._errors import ShapeError, Where

# Axes of a tensor, and levels of nested lists, Arrow types or mappings. It is NumPy's own limit.
MAX_RANK = 64
# Bytes in one tensor.
MAX_BYTES = 2**63 - 1
# Python objects in one nested list, counting a repeated row each time.
MAX_ELEMENTS = 2**32
# Inner lists of items that are ragged inside, likewise.
MAX_LISTS = 2**26
# Items or samples that one call takes from an iterable without a length.
MAX_ITERATED = 2**24
# Sizes in `buckets`.
MAX_BUCKETS = 2**20

Item = TypeVar("Item")


def list_all(given: Iterable[Item], name: str, first: Iterable[Item] = ()) -> list[Item]:
    """Return `first` and all that an iterable gives, or raise if it seems to have no end."""
    listed = list(first)
    if isinstance(given, Sized):
        listed.extend(given)
        return listed
    listed.extend(islice(given, MAX_ITERATED + 1 - len(listed)))
    if len(listed) > MAX_ITERATED:
        listed.clear()  # The error's traceback would keep them all alive.
        raise ShapeError(
            f"is an iterator with more than {MAX_ITERATED:,} entries",
            "give a list",
            "take a part with itertools.islice",
            where=Where(name),
        )
    return listed
