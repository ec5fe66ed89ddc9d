"""The batches of one epoch, for all ranks together.

Saved training runs depend on these results, so they must never change. docs/sampling.md specifies
them, and the tests pin them.
"""

import numpy as np

from tensorfill._batch import plan_rows
from tensorfill._errors import ShapeError
from tensorfill._sampling.cuts import SizeGroups, split_batches
from tensorfill._sampling.shuffling import RandomStream
from tensorfill._types import Array

# The branches of an epoch's random stream.
_ITEM_ORDER, _VARIATION, _BATCH_ORDER = range(3)


class PaddedBatches:
    """Batches of items of nearly equal size, whose count times their largest fits the budget."""

    def __init__(self, sizes: Array, max_tokens: int, max_items: int) -> None:
        self._groups = SizeGroups(sizes, max_tokens, max_items)
        self.item_count = len(sizes)
        self.fewest = len(self._groups.cut()) - 1
        self.are_items_alike = len(self._groups) <= 1

    def divide(self, items: Array, variation: RandomStream | None) -> tuple[Array, Array]:
        """Return `items` in batch order, and the offsets. A variation may cost one more batch."""
        pivot = 0 if variation is None else variation.below(len(items))
        return self._groups.sort(items), self._groups.cut(pivot)


class PackedBatches:
    """Batches whose lengths add up to at most the budget."""

    def __init__(self, lengths: Array, max_tokens: int, max_items: int) -> None:
        self._lengths, self._max_tokens, self._max_items = lengths, max_tokens, max_items
        self.item_count = len(lengths)
        self.fewest = len(plan_rows(lengths, max_tokens, "best_fit", max_items)[1]) - 1
        self.are_items_alike = bool((lengths == lengths[:1]).all())

    def divide(self, items: Array, variation: RandomStream | None) -> tuple[Array, Array]:
        """Return `items` in batch order, and the offsets. A variation may cost one more batch."""
        lengths, budget, most = self._lengths[items], self._max_tokens, self._max_items
        if variation is not None:
            # Best fit looks at lengths alone. Setting a random batch aside changes what it sees.
            aside = plan_rows(lengths, budget, "in_order", most)[1][1]
            order, offsets = plan_rows(lengths[aside:], budget, "best_fit", most)
            # In rare cases best fit needs more rows for fewer items.
            if len(offsets) - 1 <= self.fewest:
                return np.append(items[:aside], items[aside:][order]), np.append(0, aside + offsets)
        order, offsets = plan_rows(lengths, budget, "best_fit", most)
        return items[order], offsets


class Epochs:
    """Deals batches out to ranks. `seed` is None for no shuffling.

    Every epoch has the same number of batches, because training loops ask for it only once.
    """

    def __init__(
        self,
        batches: PaddedBatches | PackedBatches,
        seed: int | None,
        world_size: int,
        drop_last: bool,
    ) -> None:
        self._batches, self._seed, self._world_size = batches, seed, world_size
        multiple = 1 if drop_last else world_size
        fewest, item_count = batches.fewest, batches.item_count
        plain, varied = (count + -count % multiple for count in (fewest, fewest + 1))
        if plain > item_count:
            raise ShapeError(
                f"{item_count} items in {fewest} batches cannot be split into {plain} batches, to "
                f"give each of {world_size} ranks as many",
                "drop_last=True drops the odd batches",
            )
        # Shuffling alone leaves the batches as they were if no two lengths are alike. One spare
        # batch leaves room to vary them.
        self._varies = (
            seed is not None and fewest > 1 and not batches.are_items_alike and varied <= item_count
        )
        self._count = varied if self._varies else plain
        self.batches_per_rank = self._count // world_size

    def plan(self, epoch: int) -> tuple[Array, Array, Array]:
        """Return item numbers, and where in them each batch starts and stops.

        The batches are in the order in which they are dealt: one for each rank in turn.
        """
        items, order, variation = np.arange(self._batches.item_count), np.arange(self._count), None
        if self._seed is not None:
            stream = RandomStream(self._seed).branch(epoch)
            items = stream.branch(_ITEM_ORDER).permutation(len(items))
            order = stream.branch(_BATCH_ORDER).permutation(len(order))
            variation = stream.branch(_VARIATION) if self._varies else None
        items, offsets = self._batches.divide(items, variation)
        offsets = split_batches(offsets, self._count)
        dealt = order[: self.batches_per_rank * self._world_size]
        return items, offsets[dealt], offsets[dealt + 1]
