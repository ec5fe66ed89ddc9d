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

# The work on a pair of blocks takes more memory than its entry in the mask, so it is done in parts.
_PAIRS_AT_ONCE = 1 << 16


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
    _hide_distant_blocks(is_seen, depths, lowest, window, block_size)
    rule = partial(_is_near_ancestor, window)
    return Blocks(rule, (ends, depths), block_size, *list_blocks(is_seen, is_full))


def _hide_distant_blocks(
    is_seen: Array, depths: Array, lowest: Array, window: int, block_size: int
) -> None:
    """Clear the pairs of blocks in which no query has an ancestor within the window.

    Any ancestor that a query has in an earlier block is also one of its own block's first token.
    `lowest` has each block's least depth.
    """
    (rows, size), count = depths.shape, lowest.shape[1]
    # Each block is shifted below the last, so that one running minimum and one search serve all.
    shifts = np.arange(rows * count).reshape(rows, count) * (size + 1)
    negated_minima = np.maximum.accumulate(
        (shifts[:, np.arange(size) // block_size] - depths).ravel()
    )
    numbers, step = np.arange(count), max(_PAIRS_AT_ONCE // max(rows * count, 1), 1)
    for at in range(0, count, step):
        queries = slice(at, at + step)
        is_earlier, shift = numbers < numbers[queries, None], shifts[:, queries, None]
        # The ancestors in a key block have the depths from its lowest to just under all that lie
        # between it and the queries.
        first = depths[:, ::block_size][:, queries, None]
        following = np.where(
            numbers + 1 < numbers[queries, None], np.roll(lowest, -1, 1)[:, None], first
        )
        deepest = np.minimum.accumulate(following[..., ::-1], 2)[..., ::-1] - 1
        # The query nearest to them is the shallowest that still descends from the lowest one.
        nearest = shift - negated_minima[negated_minima.searchsorted(shift - lowest[:, None]) - 1]
        is_seen[:, queries] &= ~is_earlier | (np.maximum(nearest - deepest, 1) < window)
