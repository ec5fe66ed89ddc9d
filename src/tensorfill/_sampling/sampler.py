"""Batches of item numbers under a budget of tokens, for a DataLoader."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from tensorfill._arguments.integers import read_size
from tensorfill._errors import ShapeError, Where, quote
from tensorfill._sampling import loops
from tensorfill._sampling.epochs import Epochs
from tensorfill._sampling.legs import Leg, make_epochs, plan_rest, unseen_items
from tensorfill._sampling.lengths import read_item_lengths
from tensorfill._sampling.options import Options, read_epoch, read_options
from tensorfill._sampling.states import fingerprint, seal, unseal
from tensorfill._types import Array

_NOT_PICKLED = ("_epochs", "_start", "_pass", "_ranks", "_is_chosen", "_count")


class _Start(NamedTuple):
    """Where a pass starts: after the legs of a loaded state, or after `skip` batches."""

    epoch: int
    legs: tuple[Leg, ...] = ()
    skip: int = 0


@dataclass
class _Pass:
    """One iteration. It runs the steps from `first` on, of a leg that follows `earlier`."""

    epoch: int
    earlier: tuple[Leg, ...]
    options: Options
    items: Array | None  # Those that the earlier legs have left, or None for all.
    epochs: Epochs
    first: int
    handed: int = 0
    per_step: int = 1  # Under Accelerate the sampler hands out the batches of all processes.
    is_exhausted: bool = False  # Whether the loop has asked for a batch after the last.

    @property
    def steps(self) -> int:
        return self.epochs.batches_per_rank - self.first

    @property
    def is_finished(self) -> bool:
        return self.is_exhausted or 0 < self.handed == self.steps * self.per_step


def _stored(legs: Sequence[Leg]) -> list[dict[str, Any]]:
    return [{"options": options.stored(), "steps": steps} for options, steps in legs]


def _read_legs(stored: Sequence[Mapping[str, Any]]) -> tuple[Leg, ...]:
    return tuple(Leg(read_options(**leg["options"]), leg["steps"]) for leg in stored)


def _read_batches(given: SupportsIndex, name: str, most: int, span: str) -> int:
    count = read_size(given, name)
    if not 0 <= count <= most:
        raise ShapeError(
            f"{name} is {quote(count)}",
            f"it must be from 0 to {most}, the number of batches that this rank has in {span}",
        )
    return count


class BatchSampler:
    """Batches of item numbers that fill a budget of tokens with little padding.

    It is a DataLoader's `batch_sampler`: iterating gives this rank's batches as lists of ints, and
    `len` counts them. The batches depend on the arguments and the epoch alone, on every platform
    and in every release. Every epoch has the same number of them. With one rank, and until
    `set_epoch` is first called, a finished pass moves on to the next epoch.

    Parameters
    ----------
    lengths : sequence of int
        Each item's length: a list, or a NumPy, torch, Arrow or pandas vector of integers. An empty
        item counts as one token. With a column for each of up to 16 fields, an item counts as its
        longest.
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
        self._options = options = read_options(
            max_tokens,
            max_items,
            multiple_of,
            buckets,
            packed,
            shuffle,
            seed,
            world_size,
            rank,
            drop_last,
        )
        self._lengths = read_item_lengths(lengths)
        if self._lengths.max(initial=0) > options.longest:
            item = int(np.argmax(self._lengths > options.longest))
            raise options.too_long(int(self._lengths[item]), Where("item", (item,)))
        self._set_up(_Start(0), moves_on=options.world_size == 1)

    def _set_up(self, start: _Start, moves_on: bool) -> None:
        self._epochs = {self._options.world_size: make_epochs(self._lengths, self._options)}
        self._start, self._moves_on = start, moves_on
        self._pass: _Pass | None = None
        # The ranks that batches are dealt to: `world_size`, or the processes of Accelerate.
        self._ranks = self._options.world_size
        # Whether the user has chosen `_start`, and no batch has been taken from it yet.
        self._is_chosen = start != _Start(0)
        # The passes that a loader of Accelerate or Fabric had counted when the last one began.
        self._count: int | None = None

    @property
    def drop_last(self) -> bool:
        """Whether the odd batches are dropped. Accelerate reads it, so as not to repeat any.

        Examples
        --------
        >>> tensorfill.BatchSampler([4], max_tokens=8).drop_last
        False
        """
        # This is the only moment at which Accelerate's shard calls the sampler before it is used.
        loops.lend_state_to_shard(self)
        return self._options.drop_last

    @property
    def sampler(self) -> "BatchSampler":
        """The sampler itself. Lightning and Accelerate look here for `set_epoch`.

        Examples
        --------
        >>> batches = tensorfill.BatchSampler([4], max_tokens=8)
        >>> batches.sampler is batches
        True
        """
        return self

    def set_epoch(self, epoch: SupportsIndex, *, skip: SupportsIndex | None = None) -> None:
        """Choose the epoch that iterating gives, and where in it to start.

        Both hold until the next call. An iteration that has begun is not affected.

        Parameters
        ----------
        epoch : int
            Zero or more. A new sampler is at epoch 0.
        skip : int, optional
            The number of the epoch's batches that this rank has consumed already. Iterating and
            `len` leave them out. By default another epoch starts at its beginning, and the
            current one keeps a position that was loaded or skipped to, until a pass has finished.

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
        number = read_epoch(epoch)
        if skip is not None:
            count = self._whole(self._ranks).batches_per_rank
            skipped = _read_batches(skip, "skip", count, "an epoch")
            self._start, self._pass = _Start(number, skip=skipped), None
        elif loops.passes_counted(self) is not None:
            # This is a loader's own count, which `__iter__` follows.
            return
        else:
            self._go_to(number)
        self._moves_on, self._is_chosen = False, True

    def _go_to(self, epoch: int) -> None:
        if epoch != self._start.epoch or (self._pass is not None and self._pass.is_finished):
            self._start, self._pass = _Start(epoch), None

    def state_dict(self, *, consumed: SupportsIndex | None = None) -> dict[str, Any]:
        """Return the epoch and the position in it, for a checkpoint.

        The state is small, JSON can hold it, and it is the same on all ranks.

        Parameters
        ----------
        consumed : int, optional
            How many batches of this pass the loop has used. By default it is the number that the
            sampler has handed out, which is too high under a loader that fetches ahead. A pass
            that was resumed counts from where it was resumed.

        Returns
        -------
        dict
            For `load_state_dict`. Its "epoch" is the epoch's number.

        Raises
        ------
        ShapeError
            If `consumed` is negative, or over the number of batches in this pass.

        Examples
        --------
        >>> sampler = tensorfill.BatchSampler([4] * 10, max_tokens=8)
        >>> sampler.set_epoch(3)
        >>> sampler.state_dict(consumed=2)["epoch"]
        3
        """
        run = self._pass or self._plan(self._start, self._ranks)
        if consumed is not None:
            steps = run.first + _read_batches(consumed, "consumed", run.steps, "this pass")
        elif run.is_exhausted and (self._moves_on or self._count is not None):
            return self._state(run.epoch + 1, ())
        else:
            steps = run.first + run.handed // run.per_step
        return self._state(run.epoch, (*run.earlier, *[Leg(run.options, steps)] * (steps > 0)))

    def _state(self, epoch: int, legs: Sequence[Leg]) -> dict[str, Any]:
        fields = {"epoch": epoch, "items": len(self._lengths), "lengths": self._fingerprint}
        return seal("BatchSampler", fields | {"legs": _stored(legs)})

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self._lengths)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved position, so that the next pass is the rest of that epoch.

        The rest is exactly the items not yet seen, whatever the `world_size`, the budget or the
        other options. If they are all as they were, the batches are those of an unbroken run.
        `len` still counts a whole epoch.

        Parameters
        ----------
        state : dict
            What `state_dict` returned, on any rank.

        Returns
        -------
        None

        Raises
        ------
        ShapeError
            If the state is damaged or was saved with other `lengths`, or if too few items are left
            to give every rank as many batches. The sampler is then as it was.

        Examples
        --------
        >>> before = tensorfill.BatchSampler([4] * 6, max_tokens=8, shuffle=False)
        >>> next(iter(before))
        [0, 1]
        >>> after = tensorfill.BatchSampler([4] * 6, max_tokens=12, shuffle=False)
        >>> after.load_state_dict(before.state_dict())
        >>> list(after)
        [[2, 3, 4], [5]]
        """
        fields = unseal("BatchSampler", state)
        if fields["lengths"] != self._fingerprint:
            raise ShapeError(
                f"the state was saved with other lengths: it had {fields['items']} items, and this "
                f"sampler has {len(self._lengths)}",
                "give the same data in the same order",
                "start an epoch with set_epoch",
            )
        start = _Start(fields["epoch"], _read_legs(fields["legs"]))
        run = self._plan(start, self._ranks)
        # StatefulDataLoader loads a state only once the loop has begun, and so after `set_epoch`.
        if not (run.steps == 0 and self._is_chosen and self._start == _Start(start.epoch + 1)):
            self._start, self._pass, self._is_chosen = start, run, True

    def _whole(self, ranks: int) -> Epochs:
        if ranks not in self._epochs:
            options = self._options._replace(world_size=ranks)
            self._epochs[ranks] = make_epochs(self._lengths, options)
        return self._epochs[ranks]

    def _plan(self, start: _Start, ranks: int) -> _Pass:
        options = self._options._replace(rank=0, world_size=ranks)
        earlier, first = start.legs, start.skip
        if earlier and earlier[-1].options == options:
            earlier, first = earlier[:-1], earlier[-1].steps
        if not earlier:
            return _Pass(start.epoch, (), options, None, self._whole(ranks), first)
        items = unseen_items(self._lengths, start.epoch, earlier)
        epochs = plan_rest(self._lengths[items], options)
        return _Pass(start.epoch, earlier, options, items, epochs, first)

    def _find_ranks(self) -> int:
        """Return how many ranks share the batches. Under Accelerate the sampler yields for all."""
        processes, world_size = loops.accelerate_processes(self), self._options.world_size
        if processes > 1 and world_size > 1:
            raise ShapeError(
                f"the batches are sharded twice, by world_size={world_size} and by Accelerate, so "
                "most would never be seen",
                "leave out rank and world_size",
                "do not prepare the loader",
            )
        return processes * world_size

    def __len__(self) -> int:
        ranks = self._find_ranks()
        steps = self._whole(ranks).batches_per_rank - self._start.skip
        return steps * (ranks // self._options.world_size)

    def __iter__(self) -> Iterator[list[int]]:
        self._ranks = self._find_ranks()
        count, progress = loops.look_around(self)
        self._moves_on &= count is None
        self._start = self._next_start()
        if count is not None:
            self._follow_count(count)
        if progress is not None and progress.is_setting_up:
            self._follow_lightning(progress)
        self._pass = run = self._plan(self._start, self._ranks)
        if progress is not None and progress.batches and run.earlier:
            loops.recount_in_lightning(self, len(self) - run.steps)
        return self._batches(run)

    def _follow_count(self, count: int) -> None:
        """Move on as far as a loader's count has, which starts again in a resumed process."""
        is_finished = self._pass is not None and self._pass.is_finished
        passes = count - (self._count or 0) or int(is_finished)
        if passes and not self._is_chosen:
            self._start = _Start(max(self._start.epoch + passes, 0))
        self._count = count

    def _follow_lightning(self, progress: loops.LightningProgress) -> None:
        if progress.epoch != self._start.epoch:
            self._start = _Start(progress.epoch)
        if progress.batches and self._start == _Start(progress.epoch):
            # Of a plain DataLoader Lightning saves nothing, and its own count is all there is.
            leg = Leg(self._options._replace(rank=0), min(progress.batches, len(self)))
            self._start = _Start(progress.epoch, (leg,))

    def _next_start(self) -> _Start:
        if self._pass is None or not self._pass.is_finished:
            return self._start
        if self._moves_on:
            return _Start(self._start.epoch + 1)
        return self._start._replace(legs=())

    def _batches(self, run: _Pass) -> Iterator[list[int]]:
        # Planning waits for the first batch, because a DataLoader makes iterators it never uses.
        self._is_chosen &= run is not self._pass
        items, starts, stops = run.epochs.plan(run.epoch)
        items = items if run.items is None else run.items[items]
        ranks = run.options.world_size
        rank, world_size = self._options.rank, self._options.world_size
        own = slice(run.first * ranks + rank, None, world_size)
        bounds = zip(starts[own].tolist(), stops[own].tolist(), strict=True)
        run.per_step = ranks // world_size
        for run.handed, (start, stop) in enumerate(bounds, 1):
            yield items[start:stop].tolist()
        run.is_exhausted = True

    def __getstate__(self) -> dict[str, Any]:
        # A pickle names no private class, so that it still loads after one has moved.
        epoch, legs, skip = self._next_start()
        return {
            **{name: x for name, x in vars(self).items() if name not in _NOT_PICKLED},
            "_options": self._options._asdict(),
            "_epoch": epoch,
            "_legs": _stored(legs),
            "_skip": skip,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields: dict[str, Any] = state | {"_options": Options(**state["_options"])}
        start = _Start(
            fields.pop("_epoch"), _read_legs(fields.pop("_legs", ())), fields.pop("_skip")
        )
        vars(self).update(fields)
        self._set_up(start, fields.get("_moves_on", False))

    def __repr__(self) -> str:
        epoch, _, skip = self._next_start()
        settings = self._options.changed() | {"epoch": epoch} | ({"skip": skip} if skip else {})
        shown = ", ".join(f"{name}={quote(value)}" for name, value in settings.items())
        return f"<BatchSampler of {len(self._lengths)} items, {shown}>"
