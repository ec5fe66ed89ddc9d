"""Batches of samples under a budget of tokens, from an iterable of unknown length."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

from tensorfill._arguments.integers import read_limit
from tensorfill._errors import ShapeError, UnsupportedError, quote
from tensorfill._sampling import loops, passes
from tensorfill._sampling.lengths import Key
from tensorfill._sampling.options import read_epoch, read_options
from tensorfill._sampling.reading import Reader
from tensorfill._sampling.shuffling import RandomStream
from tensorfill._sampling.source import SampleSource
from tensorfill._sampling.workers import Board, Worker, current_worker, is_starting_a_process
from tensorfill._types import Array


class BatchStream:
    """Batches of samples that fill a budget of tokens, from an iterable of unknown length.

    Iterating gives this rank's batches as lists of samples. Torch takes it as an iterable dataset:
    `DataLoader(stream, batch_size=None, collate_fn=collator)`. Over all ranks a finite pass holds
    each sample once, and every rank gets the same number of batches. A loader's workers change
    neither the batches nor their order.

    Parameters
    ----------
    samples : iterable
        Finite or endless. It must give the same samples in the same order on every rank, and
        whenever an epoch is read again. Its `set_epoch`, `state_dict` and `load_state_dict` are
        used if it has them.
    max_tokens : int
        The limit on a batch's sample count times its padded size.
    key : str or callable, optional
        The field whose length counts, or a function that gives a sample's length. By default it is
        the length of "input_ids" for a mapping, and else of the sample.
    buffer : int, default 10000
        How many samples are held and planned together. It is raised to about four for each rank.
    packed : bool, default False
        Whether a batch's samples are joined into one row. `max_tokens` then limits the sum of their
        lengths.
    max_items, multiple_of, buckets
        As in `BatchSampler`.
    shuffle : bool, default True
        Whether the samples and the batches of each buffer are shuffled. Without it the longest
        samples of each come first.
    seed : int, default 0
        Chooses the shuffling. It must be the same on all ranks.
    rank, world_size : int, default 0 and 1
        This process's number, and how many there are. Every rank reads the whole stream and keeps
        its share.

    Raises
    ------
    ShapeError
        If an option is out of range. While iterating, if a sample does not fit a batch, or the
        stream ends with too few samples to give every rank as many batches.
    UnsupportedError
        If `samples` is not iterable. While iterating, if a sample has no length, or a generator is
        asked for a second pass.

    Examples
    --------
    >>> words = ["to", "question", "the", "whether", "be", "that"]
    >>> list(tensorfill.BatchStream(words, max_tokens=16, shuffle=False))
    [['question', 'whether'], ['that', 'the', 'to', 'be']]
    """

    __module__ = "tensorfill"

    def __init__(
        self,
        samples: Iterable[Any],
        max_tokens: SupportsIndex,
        *,
        key: Key = None,
        buffer: SupportsIndex = 10_000,
        packed: bool = False,
        max_items: SupportsIndex | None = None,
        multiple_of: SupportsIndex = 1,
        buckets: Sequence[int] | Array | None = None,
        shuffle: bool = True,
        seed: SupportsIndex = 0,
        rank: SupportsIndex = 0,
        world_size: SupportsIndex = 1,
    ) -> None:
        self._options = read_options(
            max_tokens, max_items, multiple_of, buckets, packed, shuffle, seed, world_size, rank
        )
        self._key, self._buffer = key, read_limit(buffer, "buffer")
        self._source = SampleSource(samples, self._options.world_size)
        self._start = passes.first_state(0)
        self._pass: passes.Pass | None = None
        self._board = Board()
        # How often the epoch has been set and a state loaded, and the epoch of the last state.
        self._sets = self._loads = self._loaded_epoch = 0
        self._is_loaded = False  # Whether `_start` comes from a state.
        self._loop = loops.Loop()
        # How often a persistent worker's first pass will be started again, for the same epoch.
        self._restarts = 0
        self._has_worked = False  # Whether this copy has begun a pass in a worker.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A DataLoader asks `isinstance(stream, IterableDataset)`, which reads this first. Torch is
        # loaded by then, so the stream never has to import it.
        if loading := sys.modules.get("torch.utils.data"):
            loading.IterableDataset.register(BatchStream)
        return type(self)

    def set_epoch(self, epoch: SupportsIndex) -> None:
        """Choose the epoch that iterating gives. It changes the shuffling, the source's too.

        Another epoch starts at its beginning. The current one keeps a position that was loaded,
        until a pass has finished. An iteration that has begun is not affected.

        Parameters
        ----------
        epoch : int
            Zero or more. A new stream is at epoch 0.

        Returns
        -------
        None

        Raises
        ------
        ShapeError
            If `epoch` is negative.

        Examples
        --------
        >>> stream = tensorfill.BatchStream(list("abcdefgh"), max_tokens=4)
        >>> first = list(stream)
        >>> stream.set_epoch(1)
        >>> list(stream) == first
        False
        """
        number = read_epoch(epoch)
        self._refuse_accelerate()
        if loops.passes_counted(self) is not None:
            return  # This is a loader's own count, which `__iter__` follows.
        if number != self._start["epoch"] or self._has_finished(None):
            self._go_to(number)
        self._sets += 1
        self._post()

    def _go_to(self, epoch: int) -> None:
        self._start, self._pass, self._is_loaded = passes.first_state(epoch), None, False

    def _post(self) -> None:
        if current_worker() is None:
            board = self._board.fields
            board.epoch, board.sets, board.loads = self._start["epoch"], self._sets, self._loads
            board.began = board.finished = 0

    def _has_finished(self, worker: Worker | None) -> bool:
        """Return whether a pass has run from `_start` to the end, here or in earlier workers."""
        if self._pass is not None and self._pass.is_finished:
            return True
        by_others = self._board.fields.finished not in (0, worker and worker.crew)
        return by_others and self._start["worker"] is None

    def state_dict(self) -> dict[str, Any]:
        """Return the epoch and the position after the last batch, for a checkpoint.

        The state holds no samples, and is cheap enough to take at every step. It is the same on
        all ranks. JSON can hold it, if it can hold the source's own state.

        Returns
        -------
        dict
            For `load_state_dict`. Its "epoch" is the epoch's number.

        Raises
        ------
        UnsupportedError
            If a loader's workers are reading the stream, since only they know the position. Take
            the state of a `StatefulDataLoader` then.

        Examples
        --------
        >>> stream = tensorfill.BatchStream(["a", "bc"], max_tokens=4)
        >>> stream.set_epoch(3)
        >>> stream.state_dict()["epoch"]
        3
        """
        if self._board.fields.began and current_worker() is None:
            raise UnsupportedError(
                "the stream is being read in a loader's workers, and only they know its position",
                "save the state of torchdata's StatefulDataLoader",
                "give num_workers=0",
            )
        return dict(self._start) if self._pass is None else self._pass.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved position, so that the next pass is the rest of that epoch.

        With the same options the batches are those of an unbroken run. With another `world_size`,
        budget or buffer they hold exactly the samples not yet seen. The next pass raises a
        `ShapeError` if the source has changed.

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
            If the state is damaged, or of an unknown version. The stream is then as it was.
        UnsupportedError
            If `samples` can be read only once.

        Examples
        --------
        >>> before = tensorfill.BatchStream(list("abcdef"), max_tokens=2, shuffle=False)
        >>> next(iter(before))
        ['a', 'b']
        >>> after = tensorfill.BatchStream(list("abcdef"), max_tokens=3, shuffle=False)
        >>> after.load_state_dict(before.state_dict())
        >>> list(after)
        [['c', 'd', 'e'], ['f']]
        """
        start = passes.read_state(state)
        self._source.check_resumable()
        # StatefulDataLoader loads a state only once the loop has begun, and so after `set_epoch`.
        is_behind = self._sets and self._pass is None and self._start["epoch"] == start["epoch"] + 1
        if is_behind and start["worker"] is None and passes.is_at_end(start):
            return
        self._start, self._pass, self._is_loaded = start, None, True
        self._loaded_epoch = start["epoch"]
        self._loads += current_worker() is None
        self._post()

    def _refuse_accelerate(self) -> None:
        if loops.accelerate_processes(self) > 1:
            raise ShapeError(
                "Accelerate would shard the stream's batches again, and lose or repeat samples",
                "give the stream rank and world_size, and do not prepare its loader",
            )

    def _catch_up(self) -> None:
        """Bring a persistent worker, which has run a pass, to where the main process is."""
        board, epoch = self._board.fields, self._start["epoch"]
        if board.sets:
            epoch = board.epoch
        elif self._loop != loops.Loop() and not self._restarts:
            epoch += 1
        self._sets, self._restarts = board.sets, max(self._restarts - 1, 0)
        self._go_to(epoch)

    def _follow_loop(self) -> passes.State:
        """Return where to start, given what Lightning, Fabric or Accelerate has counted."""
        count, progress = self._loop
        if self._sets:
            epoch = self._start["epoch"]
        elif progress is not None:
            epoch = progress.epoch
        elif count is not None and not self._is_loaded:
            epoch = self._loaded_epoch + count
        else:
            return self._start
        self._restarts = int(progress is not None and progress.is_dropped)
        if epoch != self._start["epoch"]:
            # A StatefulDataLoader that has loaded a finished epoch starts again at once.
            self._restarts += self._start["worker"] is not None
            self._go_to(epoch)
        if progress is None:
            return self._start
        # Lightning saves a loader that is ahead of its training step. Of a plain loader it saves
        # nothing, and its own count of batches is all there is.
        steps = -progress.prefetched if self._is_loaded else progress.batches
        return passes.delayed(self._start, steps)

    def __iter__(self) -> Iterator[list[Any]]:
        worker, options = current_worker(), self._options
        self._refuse_accelerate()
        if worker and self._has_worked:
            self._catch_up()
            start = self._start
        else:
            if self._has_finished(worker):
                self._go_to(self._start["epoch"])
            # A spawned worker has no callers to look at, and was told when it was pickled.
            if (loop := loops.look_around(self)) != loops.Loop() or not worker:
                self._loop = loop
            start = self._follow_loop()
            self._post()
        start = passes.for_worker(start, worker, options, self._buffer)
        epoch = start["epoch"]
        seed = RandomStream(options.seed).branch(epoch).below(2**63) if worker else None
        # A source keeps an epoch of its own, until the stream has been given one.
        reader = Reader(self._source, self._key, epoch if epoch or self._sets else None, seed)
        stride, self._has_worked = worker.workers if worker else 1, worker is not None
        self._pass = passes.Pass(options, self._buffer, start, stride)
        return self._batches(self._pass.batches(reader), worker)

    def _batches(self, batches: Iterator[list[Any]], worker: Worker | None) -> Iterator[list[Any]]:
        if worker:
            # An error from `__iter__` would end a persistent worker, and never reach the user.
            if self._board.fields.loads > self._loads:
                raise UnsupportedError(
                    "a state was loaded after the loader's persistent workers had started",
                    "load it first",
                    "make a new loader",
                )
            self._board.fields.began = worker.crew
        yield from batches
        if worker and not self._board.fields.finished:
            self._board.fields.finished = worker.crew

    def __getstate__(self) -> dict[str, Any]:
        # A copy starts where the next pass would.
        state = vars(self) | {"_pass": None}
        if self._pass is not None and self._pass.is_finished:
            state |= {"_start": passes.first_state(self._start["epoch"]), "_is_loaded": False}
        if is_starting_a_process():
            state["_loop"] = loops.look_around(self)
        return state

    def __repr__(self) -> str:
        settings = self._options.changed() | {"buffer": self._buffer, "epoch": self._start["epoch"]}
        return f"<BatchStream, {', '.join(f'{name}={quote(x)}' for name, x in settings.items())}>"
