"""The loaders of TokenBudgetMixin. Each rank makes its own share, so nothing shards them again."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np
import torch
from accelerate.data_loader import DataLoaderShard
from accelerate.utils import recursively_apply

from tensorfill._batch import read_flat_items
from tensorfill._errors import UnsupportedError, Where
from tensorfill._huggingface.fields import LOSS_MASKS
from tensorfill._huggingface.labels import sample_rank
from tensorfill._imports import is_instance
from tensorfill._sampling.sampler import BatchSampler
from tensorfill._sampling.stream import BatchStream
from tensorfill._types import Array, Tensor

Collate = Callable[[list[Any]], Any]
# Besides a model's main input, these are as long as a decoder's sequence.
_DECODER_FIELDS = ("labels", "decoder_input_ids")


def is_stream(dataset: Any) -> bool:
    return isinstance(dataset, torch.utils.data.IterableDataset) or not (
        hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    )


class Measure:
    """Gives a sample's length: that of its main input, or of its labels if those are longer."""

    def __init__(self, main_input: str) -> None:
        self._names = ("input_ids", main_input, *_DECODER_FIELDS)
        # The first axis of an image or a spectrogram says nothing of its cost.
        self.counts_tokens = main_input in ("input_ids", "input_values")

    def can_measure(self, sample: Any) -> bool:
        return isinstance(sample, Mapping) and any(name in sample for name in self._names[:2])

    def _fields_of(self, sample: Any) -> list[str]:
        if not self.can_measure(sample):
            raise UnsupportedError(
                f"has no field {self._names[1]!r} to measure",
                "tokenize the dataset first",
                "give lengths",
                where=Where("a sample"),
            )
        return [
            name
            for name in dict.fromkeys(self._names)
            if name in sample and sample_rank([sample[name]])
        ]

    def __call__(self, sample: Any) -> int:
        sizes = [len(sample[name]) for name in self._fields_of(sample)]
        if "input_ids" in sample and sample_rank([ids := sample["input_ids"]]) == 2:
            sizes.append(len(ids) * max(map(len, ids)))  # Each choice is a row of the batch.
        return max(sizes, default=1)

    def of_all(self, dataset: Any) -> Array:
        is_stored = is_instance(dataset, "datasets:Dataset") and dataset.format["type"] != "custom"
        if is_stored and len(dataset):
            names = self._fields_of(first := dataset[0])
            if names and all(sample_rank([first[name]]) == 1 for name in names):
                columns = dataset.with_format(None)
                sizes = [read_flat_items(columns[name]).extents(0) for name in names]
                return np.max(sizes, 0)  # type: ignore[no-any-return]
        return np.array([self(dataset[at]) for at in range(len(dataset))], np.int64)


class KeepFields:
    """Calls a collator with only some fields. Those in `unknown` are rules that it cannot apply."""

    def __init__(self, collate: Collate, kept: Set[Any], unknown: Set[Any] = frozenset()) -> None:
        self._collate, self._names = collate, kept
        self._masks, self._boundaries = unknown & {*LOSS_MASKS}, unknown & {"seq_lengths"}

    def __call__(self, samples: list[Any]) -> Any:
        return self._collate([self._kept(each) for each in samples])

    def _kept(self, sample: Any) -> Any:
        if not isinstance(sample, Mapping):
            return sample
        # Where there are labels, TRL has applied the masks to them.
        for name in self._boundaries if "labels" in sample else self._boundaries | self._masks:
            if name in sample:
                raise UnsupportedError(
                    "data_collator would not get it, and the loss would change",
                    "leave data_collator out",
                    "set remove_unused_columns=False if it handles the field",
                    where=Where(field=(name,)),
                )
        kept = {name: value for name, value in sample.items() if name in self._names}
        if not kept:
            raise UnsupportedError(
                f"a sample has no input of the model, only {list(sample)}",
                "tokenize the dataset first",
                "give a data_collator that does, and set remove_unused_columns=False",
            )
        return kept


class _Given:
    """The dataset of a stream's loader, whose sampler gives the samples themselves."""

    def __getitem__(self, sample: Any) -> Any:
        return sample


class TrainingBatches:
    """One rank's collated batches. `state` is the source's after the last one that was given."""

    def __init__(
        self,
        dataset: Any,
        source: BatchSampler | BatchStream,
        collate: Collate,
        seed: int,
        options: dict[str, Any],
    ) -> None:
        self.dataset, self.source, self._seed = dataset, source, seed
        self.state: dict[str, Any] | None = None
        self._fetched: deque[dict[str, Any]] = deque()
        self._generator = torch.Generator()
        self._skips_empty_pass, self._epoch, self._epoch_shift = False, 0, 0
        self._loader = torch.utils.data.DataLoader(
            dataset if isinstance(source, BatchSampler) else _Given(),
            batch_sampler=_Calls(self._draw),
            collate_fn=collate,
            # With its own generator, starting a pass leaves the model's random numbers alone.
            generator=self._generator,
            **options,
        )

    def _draw(self) -> Iterator[list[Any]]:
        """The loader fetches ahead, so each batch's state waits until that batch is used."""
        self._fetched.clear()
        for batch in self.source:
            self._fetched.append(self.source.state_dict())
            yield batch

    def load(self, state: Mapping[str, Any]) -> None:
        self.source.load_state_dict(state)
        self._skips_empty_pass = True

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch + self._epoch_shift
        self.source.set_epoch(self._epoch)

    def __iter__(self) -> Iterator[Any]:
        self._generator.manual_seed(hash((self._seed, self._epoch)) % 2**63)
        is_empty = True
        for batch in self._loader:
            self.state, is_empty = self._fetched.popleft(), False
            yield batch
        is_stuck, self._skips_empty_pass = is_empty and self._skips_empty_pass, False
        if is_stuck:  # The checkpoint was at the very end of a pass, which a stream cannot know.
            self._epoch_shift += 1
            self.set_epoch(self._epoch + 1 - self._epoch_shift)
            yield from self


class SampledBatches(TrainingBatches):
    """The batches of a sampler, whose number is known."""

    source: BatchSampler
    _rest = 0

    def load(self, state: Mapping[str, Any]) -> None:
        self.source.load_state_dict(state)
        self._rest = sum(1 for _ in copy.copy(self.source))

    @property
    def rest(self) -> int:
        """How many batches the loaded epoch has left."""
        return self._rest

    def __len__(self) -> int:
        return max(len(self.source), self._rest)


class _Calls:
    """An iterable that calls a function for each pass."""

    def __init__(self, start: Callable[[], Iterator[list[Any]]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[list[Any]]:
        return self._start()


def _in_order(lengths: Iterable[int], max_tokens: int, max_items: int) -> list[list[int]]:
    """Return batches of consecutive samples. One that is over the budget goes alone."""
    batches: list[list[int]] = []
    longest = 0
    for number, length in enumerate(lengths):
        longest = max(longest, length)
        if (
            batches
            and len(batches[-1]) < max_items
            and longest * (len(batches[-1]) + 1) <= max_tokens
        ):
            batches[-1].append(number)
        else:
            batches.append([number])
            longest = length
    return batches


class EvaluationBatches:
    """One rank's batches of consecutive samples, and the way to gather each sample's row once."""

    batch_size = None

    def __init__(
        self,
        dataset: Any,
        lengths: Sequence[int],
        limits: tuple[int, int],
        collate: Collate,
        accelerator: Any,
        options: dict[str, Any],
    ) -> None:
        self.dataset, self._accelerator = dataset, accelerator
        ranks, self._rank = accelerator.num_processes, accelerator.process_index
        batches = _in_order(lengths, *limits)
        batches += [[]] * (-len(batches) % ranks)
        # For each step, how many samples each rank has.
        self._counts = np.array([*map(len, batches)], np.int64).reshape(-1, ranks)
        self._step = 0
        # Every rank must take every step, so one that has run out repeats a sample in vain.
        own = [batch or [0] for batch in batches[self._rank :: ranks]]
        # This loader does not shard. It tells Trainer's metrics which step is the last.
        self._loader = DataLoaderShard(
            dataset, batch_sampler=own, collate_fn=collate, generator=torch.Generator(), **options
        )

    def __len__(self) -> int:
        return len(self._counts)

    def __iter__(self) -> Iterator[Any]:
        for step, batch in enumerate(self._loader):
            self._step = step
            yield batch

    @property
    def is_real(self) -> bool:
        """Whether this rank's latest batch holds samples of its own."""
        return bool(self._counts[self._step, self._rank])

    def gather(self, outputs: Any) -> Any:
        """Return the rows of all ranks for the latest step, in the samples' order."""
        counts = self._counts[self._step]
        most = int(counts.max())
        is_real = torch.from_numpy((np.arange(most) < counts[:, None]).ravel())

        def gather_rows(x: Tensor) -> Tensor:
            if x.ndim > 1 and len(x) != max(counts[self._rank], 1):  # It has no row for a sample.
                return self._accelerator.gather(self._accelerator.pad_across_processes(x))
            rows = torch.atleast_1d(x)
            rows = rows[torch.arange(most, device=x.device) % len(rows)]
            return self._accelerator.gather(rows)[is_real.to(x.device)]

        return recursively_apply(gather_rows, outputs)
