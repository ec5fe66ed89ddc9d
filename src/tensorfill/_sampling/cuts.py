"""Where a list of items is cut into batches under a budget. `offsets` holds each batch's start,
and then the end of the last.

Saved training runs depend on these results, so they must never change.
"""

import heapq

import numpy as np

from tensorfill._types import Array

# Sizes within one part in this many count as alike. It bounds the padding that shuffling adds.
_ALIKE = 64


class SizeGroups:
    """Items in groups of nearly equal padded size, the largest first.

    Each item counts as the largest of its group, so the cuts hold for any order within a group.
    Sizes are from 1 to `max_tokens`.
    """

    def __init__(self, sizes: Array, max_tokens: int, max_items: int) -> None:
        rising = np.sort(sizes)
        # For each group: its start and end in the sorted order, and how many fit in a batch.
        self._groups: list[tuple[int, int, int]] = []
        smallest_sizes: list[int] = []
        count = left = len(sizes)
        while left:
            largest = int(rising[left - 1])
            fitting, smallest = max_tokens // largest, largest - largest // _ALIKE
            if fitting < _ALIKE:
                # In a small batch one more item matters, so sizes that allow it stay apart.
                smallest = max(smallest, max_tokens // (fitting + 1) + 1)
            start, left = count - left, int(np.searchsorted(rising, smallest))
            self._groups.append((start, count - left, min(fitting, max_items, count)))
            smallest_sizes.append(smallest)
        # Even 63-bit sizes make only some 3,000 groups, and NumPy sorts 16 bits in linear time.
        self._group_of = np.searchsorted(-np.array(smallest_sizes), -sizes).astype(np.uint16)

    def __len__(self) -> int:
        return len(self._groups)

    def sort(self, items: Array) -> Array:
        """Return all the item numbers group by group, keeping their order within each."""
        return items[np.argsort(self._group_of[items], kind="stable")]

    def cut(self, pivot: int = 0) -> Array:
        """Return the offsets of full batches laid outwards from `pivot` in the sorted order.

        A pivot of 0 gives the fewest batches, and any other at most one more.
        """
        starts = [*self._starts_before(pivot), *self._starts_from(pivot)]
        return np.sort(np.concatenate([*starts, np.array([len(self._group_of)])]))

    def _starts_from(self, start: int) -> list[Array]:
        # A batch's first item is its largest, so that item's group sets the count.
        starts = []
        for _, group_end, fitting in self._groups:
            starts.append(np.arange(start, group_end, fitting))
            start += fitting * len(starts[-1])
        return starts

    def _starts_before(self, end: int) -> list[Array]:
        starts = []
        for index, (group_start, _, fitting) in reversed(list(enumerate(self._groups))):
            starts.append(np.arange(end - fitting, group_start - 1, -fitting))
            end -= fitting * len(starts[-1])
            # The group's remaining items join larger ones, unless too few of those fit a batch.
            if end > group_start and (
                index == 0 or end - group_start >= self._groups[index - 1][2]
            ):
                starts.append(np.array([group_start]))
                end = group_start
        return starts


def split_batches(offsets: Array, count: int) -> Array:
    """Return the offsets of `count` batches, by halving the one with the most items each time.

    The earliest of equal batches goes first, and an odd item goes to the second half. There must
    be at least `count` items.
    """
    missing = count - (len(offsets) - 1)
    if missing == 0:
        return offsets
    negated_sizes = offsets[:-1] - offsets[1:]
    largest = np.argsort(negated_sizes, kind="stable")[:missing]
    # A sorted list is a heap already.
    heap = list(zip(negated_sizes[largest].tolist(), offsets[largest].tolist(), strict=True))
    cuts = []
    for _ in range(missing):
        negated_size, start = heapq.heappop(heap)
        half = -negated_size // 2
        cuts.append(start + half)
        heapq.heappush(heap, (-half, start))
        heapq.heappush(heap, (negated_size + half, start + half))
    return np.sort(np.concatenate([offsets, cuts]))
