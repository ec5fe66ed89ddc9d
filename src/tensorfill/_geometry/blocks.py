"""An attention mask as square blocks, which are found without a visit to every pair."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorfill._types import Array, Tensor


class BlockLists(NamedTuple):
    """For each row of blocks, how many are chosen, and all their numbers with the chosen first."""

    counts: Array
    numbers: Array


class Blocks(NamedTuple):
    """A mask as square blocks. Partial ones need the rule, and full ones hide nothing."""

    # ``rule(*tables, row, head, query, key)`` says whether a key is seen. It must pickle, and work
    # on any framework's tensors.
    rule: Callable[..., Tensor]
    tables: tuple[Array, ...]  # Each is of shape [rows, size].
    block_size: int
    partial_by_query: BlockLists
    full_by_query: BlockLists
    partial_by_key: BlockLists
    full_by_key: BlockLists

    @property
    def starts(self) -> Array:
        return self.tables[0]

    @property
    def stops(self) -> Array:
        return self.tables[1]


def _listed(is_chosen: Array) -> BlockLists:
    # Compiled kernels assume dense tables, and results follow their input's memory order.
    rows, count, _ = is_chosen.shape
    is_chosen = is_chosen.ravel().reshape(rows, 1, count, count)  # All heads share the mask.
    numbers = np.argsort(~is_chosen, kind="stable").astype(np.int32)
    return BlockLists(is_chosen.sum(-1, dtype=np.int32), numbers)


def bytes_of_blocks(rows: int, size: int, block_size: int) -> int:
    """Return the size of two int64 bounds for each position, and four int32 tables of blocks."""
    return 16 * rows * (size + (-(-size // block_size)) ** 2)


def list_blocks(is_seen: Array, is_full: Array) -> list[BlockLists]:
    """Return the four lists of `Blocks`, from tables of shape [rows, query blocks, key blocks]."""
    by_query = is_seen & ~is_full, is_full
    return [*map(_listed, by_query), *(_listed(each.swapaxes(1, 2)) for each in by_query)]


def _is_in_interval(
    starts: Tensor, stops: Tensor, row: Tensor, head: Tensor, query: Tensor, key: Tensor
) -> Tensor:
    return (key >= starts[row, query]) & (key < stops[row, query])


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
    return Blocks(_is_in_interval, (starts, stops), block_size, *list_blocks(is_seen, is_full))
