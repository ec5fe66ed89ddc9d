"""The batches of one window of a stream, for all ranks together.

A window is the samples that are held at once. It is planned as an epoch is, but it need not give
out everything: what it keeps is carried into the next window. It keeps

- a reserve of short samples, so that the last window can always be split evenly among the ranks;
- its emptiest batches, whose samples may find better company;
- and as many more as leave whole steps, of one batch for each rank.

Saved training runs depend on these results, so they must never change. The tests pin them.
"""

from typing import NamedTuple

import numpy as np

from tensorfill._errors import ShapeError
from tensorfill._geometry.sizes import longest_within
from tensorfill._sampling.cuts import split_batches
from tensorfill._sampling.legs import positions_in
from tensorfill._sampling.options import Options
from tensorfill._sampling.shuffling import RandomStream
from tensorfill._types import Array

# The branches of a window's random stream.
_ITEM_ORDER, _BATCH_ORDER = range(2)
# One batch in this many may be carried for being empty.
_CARRIED_PART = 8


class WindowPlan(NamedTuple):
    """A window's sample numbers, and where in them each batch starts and stops, as it is dealt."""

    items: Array
    starts: Array
    stops: Array
    world_size: int

    @property
    def steps(self) -> int:
        return len(self.starts) // self.world_size

    def left(self, count: int, steps: int) -> Array:
        """Return the rising numbers of those of the `count` samples that `steps` steps leave."""
        dealt = steps * self.world_size
        seen = self.items[positions_in(self.starts[:dealt], self.stops[:dealt])]
        return np.delete(np.arange(count), seen)


def window_size(buffer: int, world_size: int) -> int:
    """Return how many samples a window holds. It needs room for the reserve and for one step."""
    return max(buffer, 4 * (world_size - 1))


def plan_window(
    lengths: Array, ages: Array, options: Options, random: RandomStream, is_last: bool
) -> WindowPlan:
    """Plan samples that are in stream order. `ages` says about how many windows each has waited."""
    lengths, ranks = np.maximum(lengths, 1), options.world_size
    items = np.arange(len(lengths))
    if not is_last:
        items = np.delete(items, _reserve(lengths, options))
    if options.shuffle:
        items = items[random.branch(_ITEM_ORDER).permutation(len(items))]
    order, offsets = options.planner(lengths[items]).divide(np.arange(len(items)), None)
    items = items[order]
    if not is_last:
        carried = _carried_batches(lengths[items], ages[items], offsets, options)
        items = np.delete(items, positions_in(offsets[carried], offsets[carried + 1]))
        offsets = np.append(0, np.cumsum(np.delete(np.diff(offsets), carried)))
    fewest = len(offsets) - 1
    count = fewest + -fewest % ranks
    if count > len(items):
        raise ShapeError(
            f"the stream ends with {len(items)} samples in {fewest} batches, which cannot be split "
            f"into {count} batches, to give each of {ranks} ranks as many",
            "use fewer ranks",
            "give more samples" if len(items) < ranks else "let a batch hold more samples",
        )
    offsets = split_batches(offsets, count)
    order = random.branch(_BATCH_ORDER).permutation(count) if options.shuffle else np.arange(count)
    return WindowPlan(items, offsets[order], offsets[order + 1], ranks)


def _reserve(lengths: Array, options: Options) -> Array:
    """Return the latest samples that fit a batch in pairs: a pair for each rank but one.

    Splitting a pair makes one more batch, and the end of a stream lacks at most that many.
    """
    if options.packed:
        longest = options.longest // 2
    else:
        longest = longest_within(options.max_tokens // 2, options.multiple_of, options.buckets)
    is_short = (lengths <= longest) & (options.max_items != 1)
    return np.flatnonzero(is_short)[::-1][: 2 * (options.world_size - 1)]


def _carried_batches(lengths: Array, ages: Array, offsets: Array, options: Options) -> Array:
    """Return the numbers of the batches to carry. `lengths` and `ages` are in batch order."""
    count, ranks = len(offsets) - 1, options.world_size
    tokens, age = np.add.reduceat(lengths, offsets[:-1]), np.maximum.reduceat(ages, offsets[:-1])
    # Samples that have waited twice go out first, because a resume reads again from the oldest.
    order = np.lexsort((tokens, np.maximum(age, 1)))
    has_room = (age <= 1) & (tokens < options.max_tokens)
    wanted = min(int(np.count_nonzero(has_room)), count // _CARRIED_PART + 1)
    # At least half of the samples go out, so that the work stays in step with the stream.
    most = np.searchsorted(np.cumsum(np.diff(offsets)[order]), len(lengths) // 2, "right")
    choices = range(count % ranks, min(int(most), count - ranks) + 1, ranks)
    if choices:
        return order[: next((each for each in choices if each >= wanted), choices[-1])]
    can_split = count + -count % ranks <= len(lengths)
    return order[: 0 if can_split else count % ranks]
