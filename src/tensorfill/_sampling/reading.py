"""Reading a stream's samples into a window, and finding a saved window again.

A mark is taken before each read: the position, a checksum of all lengths so far, and the source's
own state. To find a window again the reader goes to the mark before its oldest sample, and reads
on. A source's state can be inexact, as that of a shuffled `datasets` stream is. The checksums show
that, and the reader then starts from the beginning. If they still differ, the source has changed.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from tensorfill._errors import ShapeError, Where
from tensorfill._sampling.lengths import Key, field_of, length_of
from tensorfill._sampling.options import Options
from tensorfill._sampling.source import SampleSource
from tensorfill._sampling.states import checksum
from tensorfill._sampling.workers import Disguise
from tensorfill._types import Array

# Equal lengths prove nothing where all samples are as long, so a window also records the content
# of this many samples, and of each of those this many ids.
_PROBES, _PROBED_IDS = 8, 32
_SKIPPED_AT_ONCE = 1000


class _Mark(NamedTuple):
    position: int
    crc: int
    state: Any


def _leading_ids(sample: Any, key: Key) -> str:
    """Return the start of a sample's text or integers. Floats may well be augmented at random."""
    field = None if callable(key) else field_of(sample, key)
    is_vector = getattr(field, "ndim", 0) == 1 and hasattr(field, "tolist")
    if field is None or not (is_vector or isinstance(field, list | tuple | str | bytes)):
        return ""
    ids = field[:_PROBED_IDS].tolist() if is_vector else field[:_PROBED_IDS]
    return " ".join(str(each) for each in ids if isinstance(each, int | str))


class Reader:
    """The samples that one pass holds, in stream order, with their lengths and positions."""

    def __init__(
        self, source: SampleSource, key: Key, epoch: int | None, disguise_seed: int | None
    ) -> None:
        self._source, self._key, self._epoch, self._seed = source, key, epoch, disguise_seed
        self._start_at(_Mark(0, 0, None))

    def _start_at(self, mark: _Mark) -> None:
        self.samples: list[Any] = []
        self.lengths: Array = np.zeros(0, np.int64)
        self.positions: Array = np.zeros(0, np.int64)
        self.position, self._crc, self._marks, self.has_ended = *mark[:2], [mark], False
        self._worn = nullcontext if self._seed is None else Disguise(self._seed).worn
        self._iterator: Iterator[Any] | None = None

    def read(self, count: int, options: Options | None) -> None:
        """Hold up to `count` more samples. `options` is None while finding a saved window."""
        if self.has_ended:
            return
        with self._worn():
            if self._iterator is None:
                self._opened = self._source.open(self._epoch, self._marks[0].state)
                self._iterator = iter(self._opened)
            elif self._source.has_state:
                self._marks.append(
                    _Mark(self.position, self._crc, self._source.state(self._opened))
                )
            samples = list(islice(self._iterator, count))
        key, first = self._key, self.position
        listed = [length_of(sample, key, number) for number, sample in enumerate(samples, first)]
        if options is not None:
            _check_fit(listed, range(first, first + len(listed)), options)
        lengths = np.array(listed, "<i8")
        self.position, self._crc = first + len(samples), zlib.crc32(lengths.data, self._crc)
        self.samples += samples
        self.lengths = np.append(self.lengths, lengths)
        self.positions = np.append(self.positions, np.arange(first, self.position))
        self.has_ended = len(samples) < count
        if self.has_ended and options is not None:
            self._source.note_end(self.position)

    def keep(self, numbers: Array) -> None:
        """Let go of all samples but these, and of the marks that only the others needed."""
        self.samples = [self.samples[number] for number in numbers.tolist()]
        self.lengths, self.positions = self.lengths[numbers], self.positions[numbers]
        needed = np.unique(self._marks_before(np.append(self.positions, self.position)))
        self._marks = [self._marks[number] for number in needed.tolist()]

    def _marks_before(self, positions: Array) -> Array:
        return np.searchsorted([mark.position for mark in self._marks], positions, "right") - 1

    def check_fit(self, options: Options) -> None:
        _check_fit(self.lengths.tolist(), self.positions.tolist(), options)

    def describe(self, start: int) -> tuple[dict[str, Any], Any]:
        """Return what finds and proves the held samples, and the source's state that goes with it.

        Those from the position `start` on are all held, and the earlier ones were carried.
        """
        mark = self._marks[self._marks_before(np.append(self.positions[:1], start))[0]]
        gaps = np.diff(self.positions[self.positions < start], prepend=0)
        fields = {
            # Text is immutable, so the state of every step can share it.
            "carried": " ".join(map(str, gaps.tolist())),
            "start": start,
            "mark": [mark.position, mark.crc],
            "proof": self._proof(),
            "content": self._content() if mark.state is not None else None,
        }
        return fields, mark.state

    def _probes(self) -> list[Any]:
        return self.samples[:: -(len(self.samples) // _PROBES + 1)]

    def _proof(self) -> list[Any]:
        ids = checksum([_leading_ids(sample, self._key) for sample in self._probes()])
        return [self.position, self.has_ended, self._crc, ids]

    def _content(self) -> str:
        # A repr that differs for equal samples only costs the time of reading again.
        return checksum(list(map(repr, self._probes())))

    def find(self, saved: Mapping[str, Any]) -> None:
        """Hold the samples that `describe` saw, and be where it was in the source."""
        if saved["source"] is not None and self._source.has_state:
            # Whatever is wrong with the source's state, the source can be read without it.
            with suppress(Exception):
                self._start_at(_Mark(saved["mark"][0], saved["mark"][1], saved["source"]))
                if self._read_to(saved) and self._content() == saved["content"]:
                    return
            self._start_at(_Mark(0, 0, None))
        if not self._read_to(saved):
            raise ShapeError(
                f"the source has changed: its first {saved['proof'][0]} samples are not those that "
                "the state was saved with",
                "give the same samples in the same order, with a fixed seed for any shuffling",
                "start an epoch with set_epoch",
            )

    def _read_to(self, saved: Mapping[str, Any]) -> bool:
        carried = np.cumsum(np.array(saved["carried"].split(), np.int64))
        start, (stop, has_ended, *_) = saved["start"], saved["proof"]
        at_once = min(max(stop - start, 1), _SKIPPED_AT_ONCE)
        while self.position < start and not self.has_ended:
            self.read(min(start - self.position, at_once), None)
            self.keep(np.flatnonzero(np.isin(self.positions, carried)))
        self.read(stop - start + has_ended, None)
        return bool(self._proof() == list(saved["proof"]))


def _check_fit(lengths: list[int], positions: range | list[int], options: Options) -> None:
    longest = options.longest
    if max(lengths, default=0) > longest:
        number = next(number for number, length in enumerate(lengths) if length > longest)
        raise options.too_long(lengths[number], Where("sample", (positions[number],)))
