"""A plain twin of `pack_batch`, and of the members that follow from where a batch's items lie."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from support.packing import searched_rows
from support.strategies import same

# The eight tensors of a BlockMask: partial and full blocks, by query and by key.
BLOCK_LISTS = [
    f"{kind}{side}_{part}"
    for kind in ("", "full_")
    for side in ("kv", "q")
    for part in ("num_blocks", "indices")
]


class Piece(NamedTuple):
    source: int
    skip: int
    length: int
    row: int = 0
    start: int = 0


def rounded(size, multiple):
    return size + -size % multiple


class Layout(NamedTuple):
    shape: tuple[int, int]
    pieces: list[Piece]

    def values(self, items, value, dtype, cell=()):
        result = np.empty((*self.shape, *cell), dtype)
        result[...] = value
        for source, skip, length, row, start in self.pieces:
            if length:
                result[row, start : start + length] = items[source][skip : skip + length]
        return result

    def owners(self):
        """The number of the piece at each position, and -1 over padding."""
        result = np.full(self.shape, -1)
        for number, (_, _, length, row, start) in enumerate(self.pieces):
            if length:
                result[row, start : start + length] = number
        return result

    def visible(self, causal=True, window=None):
        """The attention mask, from a test of every pair."""
        owners, (query, key) = self.owners(), np.ogrid[: self.shape[1], : self.shape[1]]
        seen = (owners[:, :, None] == owners[:, None, :]) & (owners[:, :, None] >= 0)
        if causal:
            seen &= key <= query
        if window is not None:
            seen &= abs(query - key) < window
        return (seen | (query == key))[:, None]


def packed_layout(
    lengths, length=None, multiple_of=1, align=1, strategy="best_fit", too_long="raise"
):
    pieces = []
    is_joined = strategy == "concatenate" and length is not None
    for source, size in enumerate(lengths):
        if length is None or size <= length or (is_joined and too_long in ("raise", "split")):
            pieces.append(Piece(source, 0, size))
        elif too_long == "split":
            pieces += [Piece(source, at, min(length, size - at)) for at in range(0, size, length)]
        else:
            pieces.append(
                Piece(source, {"keep_start": 0, "keep_end": size - length}[too_long], length)
            )
    if is_joined:
        return _concatenated(pieces, length, multiple_of, align)
    taken = [rounded(piece.length, align) for piece in pieces]
    if length is None:
        rows = [[number for number, size in enumerate(taken) if size]]
    else:
        rows = searched_rows([min(size, length) for size in taken], length, strategy)
    end = 0
    for row, numbers in enumerate(rows):
        start = 0
        for number in numbers:
            pieces[number] = pieces[number]._replace(row=row, start=start)
            start, end = start + taken[number], start + pieces[number].length
    return Layout((len(rows), rounded(length or end, multiple_of)), pieces)


def _concatenated(items, length, multiple_of, align):
    """Deal the elements out one at a time."""
    pieces, position = [], 0
    for item in items:
        pieces.append(item._replace(length=0))
        position = rounded(position, align) if item.length else position
        for at in range(item.length):
            row, start = divmod(position, length)
            if at == 0 or start == 0:
                pieces[len(pieces) - (at == 0) :] = [
                    Piece(item.source, item.skip + at, 0, row, start)
                ]
            pieces[-1] = pieces[-1]._replace(length=pieces[-1].length + 1)
            position += 1
    return Layout((-(-position // length), rounded(length, multiple_of)), pieces)


def padded_layout(lengths, side="right", multiple_of=1):
    size = rounded(max(lengths, default=0), multiple_of)
    halves = {"right": 0, "center": 1, "left": 2}[side]
    pieces = [Piece(at, 0, n, at, (size - n) * halves // 2) for at, n in enumerate(lengths)]
    return Layout((len(lengths), size), pieces)


def check_places(batch, layout, read=np.asarray):
    for name in ("source", "length", "row", "start"):
        expected = np.array([getattr(piece, name) for piece in layout.pieces], np.int64)
        assert same(read(getattr(batch, f"{name}s")), expected), name


def check_members(batch, layout, read=np.asarray, causal=True, window=None, start=0):
    """`read` turns a tensor of the batch's kind into a NumPy array."""
    check_places(batch, layout, read)
    owners = layout.owners()
    positions, segments, sizes = np.zeros_like(owners), np.zeros(layout.shape, "i4"), []
    for row, numbers in enumerate(owners):
        at = segment = 0
        for number, run in groupby(numbers):
            sizes.append(size := len(list(run)))
            if number >= 0:
                segment += 1
                positions[row, at : at + size] = range(start, start + size)
                segments[row, at : at + size] = segment
            at += size
    assert same(read(batch.mask()), owners >= 0)
    assert same(read(batch.positions(start=start)), positions)
    assert same(read(batch.segment_ids()), segments)
    offsets, longest = batch.cu_seqlens()
    assert same(read(offsets), np.cumsum([0, *sizes], dtype="i4"))
    assert (type(longest), longest) == (int, max(sizes, default=0))
    visible, rule = layout.visible(causal, window), {"causal": causal, "window": window}
    assert same(read(batch.attention_mask(**rule)), visible)
    additive = batch.attention_mask("float16", keep=-0.0, pad="-inf", **rule)
    assert same(read(additive), np.where(visible, -0.0, -np.inf).astype("f2"))
