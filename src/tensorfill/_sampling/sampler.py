"""Batches of item numbers under a budget of tokens, for a DataLoader."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from tensorfill._arguments.integers import check_lengths, read_lengths, read_limit, read_size
from tensorfill._errors import ShapeError, Where, quote
from tensorfill._geometry.shapes import as_integer
from tensorfill._geometry.sizes import MAX_SIZE, longest_within, padded_size, read_buckets
from tensorfill._sampling.epochs import Epochs, PackedBatches, PaddedBatches
from tensorfill._types import Array


class _Options(NamedTuple):
    max_tokens: int
    max_items: int | None = None
    multiple_of: int = 1
    buckets: tuple[int, ...] | None = None
    packed: bool = False
    shuffle: bool = True
    seed: int = 0
    rank: int = 0
    world_size: int = 1
    drop_last: bool = False


def _too_long(item: int, length: int, options: _Options) -> ShapeError:
    where = Where("item", (item,))
    if options.buckets is not None and length > options.buckets[-1]:
        return ShapeError(
            f"has length {length}, over the last of buckets, {options.buckets[-1]}",
            "add a larger bucket, or cut the item",
            where=where,
        )
    size = padded_size(length, options.multiple_of, options.buckets)
    padded = "" if size == length else f", padded to {size}"
    return ShapeError(
        f"has length {length}{padded}, over max_tokens={options.max_tokens}",
        "raise max_tokens, or cut the item",
        where=where,
    )


def _make_epochs(lengths: Array, options: _Options) -> Epochs:
    check_lengths(lengths)
    # An empty item counts as one token, so that no batch grows without limit.
    lengths = np.maximum(lengths, 1)
    longest = longest_within(options.max_tokens, options.multiple_of, options.buckets)
    if longest == 0:
        smallest = padded_size(1, options.multiple_of, options.buckets)
        raise ShapeError(
            f"max_tokens={options.max_tokens} holds no item: multiple_of and buckets pad even the "
            f"shortest to {smallest}"
        )
    if lengths.max(initial=0) > longest:
        item = int(np.argmax(lengths > longest))
        raise _too_long(item, int(lengths[item]), options)
    max_items = options.max_items or MAX_SIZE
    batches: PackedBatches | PaddedBatches
    if options.packed:
        batches = PackedBatches(lengths, longest, max_items)
    else:
        sizes = padded_size(lengths, options.multiple_of, options.buckets)
        batches = PaddedBatches(sizes, options.max_tokens, max_items)
    seed = options.seed if options.shuffle else None
    return Epochs(batches, seed, options.world_size, options.drop_last)


class BatchSampler:
    """Batches of item numbers that fill a budget of tokens with little padding.

    It is a DataLoader's `batch_sampler`: iterating gives this rank's batches as lists of ints, and
    `len` counts them. The batches depend on the arguments and the epoch alone, on every platform
    and in every release. Every epoch has the same number of them.

    Parameters
    ----------
    lengths : sequence of int
        Each item's length: a list, or a NumPy, torch, Arrow or pandas vector of integers. An empty
        item counts as one token.
    max_tokens : int
        The limit on a batch's item count times its padded size.
    max_items : int, optional
        The most items in one batch.
    multiple_of : int, default 1
        The padded size is rounded up to a multiple of this, as in `pad_batch`.
    buckets : sequence of int, optional
        Rising sizes. The padded size is the smallest that holds the longest item, before it is
        rounded up to `multiple_of`.
    packed : bool, default False
        Whether a batch's items are joined into one row. `max_tokens` then limits the sum of their
        lengths, and `multiple_of` and `buckets` apply to that sum.
    shuffle : bool, default True
        Whether the make-up and the order of the batches change with the epoch. Without it the
        longest items come first.
    seed : int, default 0
        Chooses the shuffling. It must be the same on all ranks.
    rank, world_size : int, default 0 and 1
        This process's number, and how many there are. Over all ranks an epoch holds each item
        once, and every rank gets the same number of batches.
    drop_last : bool, default False
        Whether to even the ranks' counts by dropping the odd batches, and not by splitting some.

    Raises
    ------
    ShapeError
        If a length is not an integer or is negative, an item does not fit a batch, an option is
        out of range, or there are too few items to give every rank as many batches.

    Examples
    --------
    >>> sampler = tensorfill.BatchSampler([2, 8, 3, 7, 2, 4], max_tokens=16, shuffle=False)
    >>> len(sampler), list(sampler)
    (2, [[1, 3], [5, 2, 0, 4]])
    """

    __module__ = "tensorfill"

    def __init__(
        self,
        lengths: Any,
        max_tokens: SupportsIndex,
        *,
        max_items: SupportsIndex | None = None,
        multiple_of: SupportsIndex = 1,
        buckets: Sequence[int] | Array | None = None,
        packed: bool = False,
        shuffle: bool = True,
        seed: SupportsIndex = 0,
        rank: SupportsIndex = 0,
        world_size: SupportsIndex = 1,
        drop_last: bool = False,
    ) -> None:
        self._options = options = _Options(
            read_limit(max_tokens, "max_tokens"),
            None if max_items is None else read_limit(max_items, "max_items"),
            read_limit(multiple_of, "multiple_of"),
            read_buckets(buckets),
            bool(packed),
            bool(shuffle),
            as_integer(seed, "seed"),
            read_size(rank, "rank"),
            read_limit(world_size, "world_size"),
            bool(drop_last),
        )
        if not 0 <= options.rank < options.world_size:
            raise ShapeError(
                f"rank is {quote(options.rank)}",
                f"with world_size={options.world_size} "
                f"it must be from 0 to {options.world_size - 1}",
            )
        self._lengths = read_lengths(lengths)
        self._epochs = _make_epochs(self._lengths, options)
        self._epoch = self._skip = 0

    def set_epoch(self, epoch: SupportsIndex, *, skip: SupportsIndex = 0) -> None:
        """Choose the epoch that iterating gives, and where in it to start.

        Both hold until the next call. An iteration that has begun is not affected.

        Parameters
        ----------
        epoch : int
            Zero or more. A new sampler is at epoch 0.
        skip : int, default 0
            The number of the epoch's batches that this rank has consumed already. Iterating and
            `len` leave them out.

        Returns
        -------
        None

        Raises
        ------
        ShapeError
            If `epoch` or `skip` is negative, or `skip` is over this rank's number of batches.

        Examples
        --------
        >>> sampler = tensorfill.BatchSampler([4] * 10, max_tokens=8)
        >>> sampler.set_epoch(3)
        >>> batches = list(sampler)
        >>> sampler.set_epoch(3, skip=2)
        >>> len(sampler), list(sampler) == batches[2:]
        (3, True)
        """
        number, skipped = read_size(epoch, "epoch"), read_size(skip, "skip")
        if number < 0:
            raise ShapeError(f"epoch is {quote(number)}", "it must be zero or more")
        count = self._epochs.batches_per_rank
        if not 0 <= skipped <= count:
            raise ShapeError(
                f"skip is {quote(skipped)}",
                f"it must be from 0 to {count}, "
                "the number of batches that this rank has in an epoch",
            )
        self._epoch, self._skip = number, skipped

    def __len__(self) -> int:
        return self._epochs.batches_per_rank - self._skip

    def __iter__(self) -> Iterator[list[int]]:
        return self._batches(self._epoch, self._skip)

    def _batches(self, epoch: int, skip: int) -> Iterator[list[int]]:
        # Planning waits for the first batch, because a DataLoader makes iterators it never uses.
        items, starts, stops = self._epochs.plan(epoch, self._options.rank)
        for start, stop in zip(starts[skip:].tolist(), stops[skip:].tolist(), strict=True):
            yield items[start:stop].tolist()

    def __getstate__(self) -> dict[str, Any]:
        # A pickle names no private class, so that it still loads after one has moved.
        state = vars(self) | {"_options": self._options._asdict()}
        del state["_epochs"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _options=_Options(**state["_options"]))
        self._epochs = _make_epochs(self._lengths, self._options)

    def __repr__(self) -> str:
        defaults = {"skip": 0, **_Options._field_defaults}
        settings = {**self._options._asdict(), "epoch": self._epoch, "skip": self._skip}
        shown = ", ".join(
            f"{name}={quote(value)}"
            for name, value in settings.items()
            if name not in defaults or value != defaults[name]
        )
        return f"<BatchSampler of {len(self._lengths)} items, {shown}>"
