"""The attention mask of a trie, in which a query sees itself and its ancestors.

In depth-first order a token's descendants follow it without a gap. So query q sees key k when
``k <= q < ends[k]``, and, under a window, ``depths[q] - depths[k] < window``.
"""

from functools import partial

import numpy as np

from tensorfill._dispatch.kind import Destination
from tensorfill._geometry.blocks import Blocks, list_blocks
from tensorfill._geometry.indices import HOST_SPACE
from tensorfill._geometry.placement import AxisPlacement, Packing, Placement
from tensorfill._masks.building import build_mask
from tensorfill._prefixes.trie import Trie
from tensorfill._types import Array, Operand, Tensor


def _is_ancestor(ends: Tensor, row: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return (key <= query) & (query < ends[row, key])


def _is_near_ancestor(
    window: int, ends: Tensor, depths: Tensor, row: Tensor, head: Tensor, query: Tensor, key: Tensor
) -> Tensor:
    is_near = depths[row, query] - window < depths[row, key]
    return _is_ancestor(ends, row, head, query, key) & is_near


def _place_ancestors(trie: Trie, window: int | None) -> Placement:
    """Return a row for each query, packed with the runs of neighbouring keys that it sees."""
    size, parents = trie.parents.shape[1], trie.parents.ravel()
    places = np.arange(len(parents))
    run_starts = np.maximum.accumulate(np.where(parents == places - 1, 0, places))
    found = [np.zeros((3, 0), np.int64)]
    # Each turn takes every query one run nearer to its root, until it has seen enough keys.
    queries, lasts, unseen = places, places, trie.depths.ravel() + 1
    if window is not None:
        unseen = np.minimum(unseen, window)
    while len(queries):
        lengths = np.minimum(lasts + 1 - run_starts[lasts], unseen)
        firsts, unseen = lasts + 1 - lengths, unseen - lengths
        found.append(np.stack([queries, firsts % size, lengths]))
        going = unseen.nonzero()[0]
        queries, lasts, unseen = queries[going], parents[firsts[going]], unseen[going]
    queries, starts, lengths = np.concatenate(found[::-1], axis=1)
    packing = Packing(queries, np.arange(len(queries)), queries.argsort(kind="stable"))
    return Placement((len(places), size), (AxisPlacement(0, lengths, starts, 0),), packing)


def dense_mask(
    destination: Destination, trie: Trie, window: int | None, marks: tuple[Operand, Operand]
) -> Tensor:
    (rows, size), tracing = trie.depths.shape, destination.kind.tracing
    if (space := tracing.index_space(destination.device)) is HOST_SPACE:
        placement = _place_ancestors(trie, window)
        return build_mask(destination, (rows, 1, size, size), placement, *marks)
    # Operators would search a placement once for each pair, which costs more than the rule.
    columns = space.arange(size)
    ends, depths = (
        space.xp.reshape(each, (rows, 1, 1, size))
        for each in space.adopt([trie.ends.ravel(), trie.depths.ravel()])
    )
    is_seen = (columns <= columns[:, None]) & (columns[:, None] < ends)
    if window is not None:
        is_seen = is_seen & (space.xp.reshape(depths, (rows, 1, size, 1)) - window < depths)
    return tracing.where(is_seen, *(tracing.operand(each, destination.device) for each in marks))


def as_blocks(trie: Trie, window: int | None, block_size: int) -> Blocks:
    """Return the mask as blocks, from the least and the greatest end and depth in each."""
    ends, depths = trie.ends, trie.depths
    firsts = np.arange(0, ends.shape[1], block_size)
    # These tables have the axes [rows, query blocks, key blocks].
    query_firsts = firsts[:, None]
    is_seen = firsts <= query_firsts
    is_seen = is_seen & (query_firsts < np.maximum.reduceat(ends, firsts, 1)[:, None])
    is_full = firsts + (block_size - 1) <= query_firsts
    is_full = is_full & (query_firsts + block_size <= np.minimum.reduceat(ends, firsts, 1)[:, None])
    if window is None:
        return Blocks(_is_ancestor, (ends,), block_size, *list_blocks(is_seen, is_full))
    lowest, highest = (each.reduceat(depths, firsts, 1) for each in (np.minimum, np.maximum))
    is_full &= highest[:, :, None] - window < lowest[:, None]
    is_earlier = is_seen & (firsts < query_firsts)
    is_seen[is_earlier] = window > 1 and _reaches(depths, lowest, is_earlier, window, block_size)
    rule = partial(_is_near_ancestor, window)
    return Blocks(rule, (ends, depths), block_size, *list_blocks(is_seen, is_full))


def _reaches(depths: Array, lowest: Array, pairs: Array, window: int, block_size: int) -> Array:
    """For each chosen pair of blocks, whether a query has an ancestor there within the window.

    The key block is the earlier, and has ancestors of the query block's first token. `lowest` has
    each block's least depth.
    """
    (rows, size), count = depths.shape, lowest.shape[1]
    row, query_block, key_block = pairs.nonzero()
    # Those ancestors have the depths from the key block's lowest to just under all that follow it.
    numbers = np.arange(count)
    between = np.where(numbers < numbers[:, None], lowest[:, None], size)[:, :, ::-1]
    between = np.minimum.accumulate(between, 2)[:, :, ::-1]
    following = between[row, query_block, key_block + 1]
    deepest = np.minimum(following, depths[row, query_block * block_size]) - 1
    # The query that is nearest to them is the shallowest that still descends from the lowest one.
    # Each block is shifted below the last, so that one running minimum and one search serve all.
    shifts = (np.arange(rows)[:, None] * count + np.arange(size) // block_size) * (size + 1)
    falling = np.minimum.accumulate((depths - shifts).ravel())
    shift = (row * count + query_block) * (size + 1)
    last = np.searchsorted(-falling, shift - lowest[row, key_block]) - 1
    is_near: Array = falling[last] + shift - window < deepest
    return is_near
