"""An attention mask as square blocks, from the interval of keys that each query sees."""

from typing import NamedTuple

import numpy as np

from tensorfill._types import Array


class BlockLists(NamedTuple):
    """For each row of blocks, how many are chosen, and all their numbers with the chosen first."""

    counts: Array
    numbers: Array


class Blocks(NamedTuple):
    """A mask as square blocks. Partial ones need the intervals, and full ones hide nothing."""

    starts: Array
    stops: Array
    block_size: int
    partial_by_query: BlockLists
    full_by_query: BlockLists
    partial_by_key: BlockLists
    full_by_key: BlockLists


def _listed(is_chosen: Array) -> BlockLists:
    # Compiled kernels assume dense tables, and results follow their input's memory order.
    rows, count, _ = is_chosen.shape
    is_chosen = is_chosen.ravel().reshape(rows, 1, count, count)  # All heads share the mask.
    numbers = np.argsort(~is_chosen, kind="stable").astype(np.int32)
    return BlockLists(is_chosen.sum(-1, dtype=np.int32), numbers)


def bytes_of_blocks(rows: int, size: int, block_size: int) -> int:
    """Return the size of two int64 bounds for each position, and four int32 tables of blocks."""
    return 16 * rows * (size + (-(-size // block_size)) ** 2)


def as_blocks(starts: Array, stops: Array, block_size: int) -> Blocks:
    """Return the blocks of the mask in which each query sees its keys from `starts` to `stops`.

    Both bounds rise along a row, and neighbouring intervals touch. So a block's first and last
    query tell what any of its queries sees, and what all of them do.
    """
    size = starts.shape[1]
    firsts = np.arange(0, size, block_size)
    ends = firsts + block_size
    lasts = np.minimum(ends, size) - 1
    is_seen = (starts[:, firsts, None] < ends) & (firsts < stops[:, lasts, None])
    is_full = (starts[:, lasts, None] <= firsts) & (ends <= stops[:, firsts, None])
    is_full &= (ends <= size)[:, None]  # Queries past the end see nothing.
    by_query = is_seen & ~is_full, is_full
    by_key = [each.swapaxes(1, 2) for each in by_query]
    return Blocks(starts, stops, block_size, *map(_listed, (*by_query, *by_key)))
