"""The iterable behind a stream: starting it again, and saving and restoring its own position."""

import copy
import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tensorfill._errors import ShapeError, UnsupportedError, a_type
from tensorfill._imports import is_instance

_DATASETS_STREAM = "datasets:IterableDataset"


def _cannot_restart(what: str, samples: object) -> UnsupportedError:
    return UnsupportedError(
        f"samples is {a_type(samples)}, which can be read only once, so {what}",
        "give an iterable that starts again whenever it is iterated, such as a class with __iter__",
    )


class SampleSource:
    """A user's iterable, with what is known of where its next iteration would start."""

    def __init__(self, samples: Iterable[Any], world_size: int) -> None:
        kind = type(samples)
        is_iterable = isinstance(samples, Iterable) or hasattr(kind, "__getitem__")
        if not is_iterable or isinstance(samples, str | bytes | Mapping):
            raise UnsupportedError(f"samples is {a_type(samples)}", "give an iterable of samples")
        self._samples: Any = samples
        self._is_datasets = is_instance(samples, _DATASETS_STREAM)
        # Nothing public says that a dataset has been split.
        split = getattr(samples, "_distributed", None) if self._is_datasets else None
        if world_size > 1 and getattr(split, "world_size", 1) > 1:
            raise ShapeError(
                f"the samples are sharded twice, by world_size={world_size} and by "
                "split_dataset_by_node, so most would never be seen",
                "give every rank the whole dataset",
            )
        self.has_state = hasattr(samples, "state_dict") and hasattr(samples, "load_state_dict")
        # An iterator may still start again, if its class has an `__iter__` of its own.
        begin = getattr(kind, "__iter__", None)
        is_plain = not inspect.isfunction(begin) or begin is Iterator.__iter__
        self._is_single_use = isinstance(samples, Iterator) and is_plain and not self.has_state
        self._origin = None if self._is_datasets else self.state(samples)
        self._was_opened = self._had_samples = self._is_midway = self._was_loaded = False

    def check_resumable(self) -> None:
        if self._is_single_use:
            raise _cannot_restart("a state cannot say where it was", self._samples)

    def open(self, epoch: int | None, state: Any = None) -> Any:
        """Return an iterable that starts at a state of its own, or else at its beginning."""
        samples = self._samples
        if self._is_single_use and self._was_opened:
            raise _cannot_restart("there is no second pass", samples)
        if self._is_datasets:
            samples = _detached(samples)
        elif (self._is_midway or self._was_loaded) and self.has_state and state is None:
            # Some sources carry on from where they were left, or keep a loaded state for good.
            samples.load_state_dict(copy.deepcopy(self._origin))
        self._was_opened = self._is_midway = True
        self._was_loaded = state is not None
        if epoch is not None and hasattr(samples, "set_epoch"):
            samples.set_epoch(epoch)
        if state is not None:
            samples.load_state_dict(copy.deepcopy(state))
        return samples

    def state(self, opened: Any) -> Any:
        """Return the state of what `open` gave, or None if it has none."""
        return copy.deepcopy(opened.state_dict()) if self.has_state else None

    def note_end(self, count: int) -> None:
        """Record that a pass has ended after `count` samples."""
        if count == 0 and self._had_samples:
            raise _cannot_restart("its second pass is empty", self._samples)
        self._had_samples, self._is_midway = count > 0, False


def _detached(dataset: Any) -> Any:
    """Return a shallow copy of a stream of `datasets`, with an epoch and a position of its own.

    The original would start every later pass at a loaded state, and its epoch is memory that all
    workers share. `copy.copy` does not help, because it shares the very attributes.
    """
    twin = object.__new__(type(dataset))
    twin.__setstate__(vars(dataset) | {"_epoch": dataset.epoch})
    twin.load_state_dict({})
    return twin
