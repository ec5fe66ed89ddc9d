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


# Sorting takes eight bytes for each block, so a large table is sorted in parts of this many.
_SORTED_AT_ONCE = 1 << 18


def _listed(is_chosen: Array) -> BlockLists:
    # Compiled kernels assume dense tables. All heads share the mask.
    rows, count, _ = is_chosen.shape
    numbers = np.empty((rows, count, count), np.int32)
    step = max(_SORTED_AT_ONCE // max(rows * count, 1), 1)
    for at in range(0, count, step):
        numbers[:, at : at + step] = np.argsort(~is_chosen[:, at : at + step], kind="stable")
    counts = is_chosen.sum(-1, out=np.empty((rows, count), np.int32))
    return BlockLists(counts.reshape(rows, 1, count), numbers.reshape(rows, 1, count, count))


def bytes_of_blocks(rows: int, size: int, block_size: int) -> int:
    """Return the most memory that a mask takes while it is made.

    It keeps four int32 tables of blocks. Some vectors for each position and each block lead there.
    """
    count = -(-size // block_size)
    return rows * (16 * count**2 + max(96 * size, 16 * size + 512 * count))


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
    rows, size = starts.shape
    firsts = np.arange(0, size, block_size)
    count, lasts = len(firsts), np.minimum(firsts + block_size, size) - 1
    # For each block of queries, where these begin and end: the key blocks that are seen at all,
    # and within them those that are full.
    bounds = np.empty((2, 4, rows, count), np.int64)
    by_query, by_key = bounds
    by_query[0], by_query[1] = starts[:, firsts], starts[:, lasts] + (block_size - 1)
    by_query[2], by_query[3] = stops[:, firsts], stops[:, lasts] + (block_size - 1)
    by_query //= block_size
    if size % block_size:  # Queries past the end see nothing, so no block of theirs is full.
        by_query[1, :, -1] = count
    # All four rise, so a key block's bounds are the numbers of query blocks that have passed it.
    lines = np.arange(4 * rows).reshape(4, rows, 1) * (count + 1)
    passing = np.bincount((by_query[::-1] + lines).ravel(), minlength=4 * rows * (count + 1))
    passing.reshape(4, rows, count + 1)[..., :count].cumsum(-1, out=by_key)
    return Blocks(_is_in_interval, (starts, stops), block_size, *_list_intervals(bounds))


# The runs of a line of blocks are: hidden, partial, full, partial, hidden. These are their orders
# in a list of the partial blocks, and in one of the full blocks.
_RUN_ORDERS = np.array([[1, 3, 0, 2, 4], [2, 0, 1, 3, 4]])


def _list_intervals(bounds: Array) -> list[BlockLists]:
    """Return the four lists of `Blocks`. A line is five runs, so nothing is sorted."""
    _, _, rows, count = bounds.shape
    edges = np.zeros((2, rows * count, 6), np.int64)
    edges[..., 1:5], edges[..., 5] = bounds.reshape(2, 4, rows * count).swapaxes(1, 2), count
    np.copyto(edges[..., 2:4], edges[..., 4:5], where=edges[..., 2:3] >= edges[..., 3:4])
    counting, lists = np.arange(count, dtype=np.int32), []
    for side in edges:
        for order, chosen_runs in zip(_RUN_ORDERS, (2, 1), strict=True):
            ends = side.take(order + 1, 1)
            sizes = ends - side.take(order, 1)
            listed = sizes.cumsum(1)
            numbers = (ends - listed).astype(np.int32).repeat(sizes.ravel())
            numbers = numbers.reshape(rows, 1, count, count)  # All heads share the mask.
            numbers += counting
            counts = listed[:, chosen_runs - 1].astype(np.int32).reshape(rows, 1, count)
            lists.append(BlockLists(counts, numbers))
    return lists
