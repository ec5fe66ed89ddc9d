"""The method: compare bytes, then time the contenders in turn and take medians."""

import contextlib
import gc
import hashlib
import importlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.select import owner_of
from tensorfill._types import Array

OURS = "tensorfill"
# Torch's threads spin for up to 11 ms after an operation, which would slow whoever comes next.
_PAUSE_SECONDS = 0.02
_SAMPLE_SECONDS = 0.02

Contender = Callable[[], Any]


class Unavailable(Exception):
    """The row cannot run here; the message says what is missing."""


def host_arrays(result: Any) -> list[Any]:
    parts = result if isinstance(result, tuple) else (result,)
    return [owner_of(part).to_numpy(part) for part in parts]


@dataclass
class Contest:
    ours: Contender
    peers: dict[str, Contender]
    # The arrays to compare, given what a contender returned.
    outcome: Callable[[Any], list[Any]] = host_arrays
    # Undoes a contender's work before the comparison, where they all write one target.
    reset: Callable[[], Any] = lambda: None
    # Runs untimed before every call. With it, a sample is a single call.
    before_each: Callable[[], Any] | None = None
    # For work that is timed elsewhere, as in a browser: the seconds, given what was returned.
    reported_seconds: Callable[[Any], float] | None = None
    bytes_written: int | None = None
    # Shown beside the peers but never compared, such as a bare loop.
    yardsticks: dict[str, Contender] = field(default_factory=dict)
    note: str = ""  # Something measured that is not a time.


@dataclass
class Row:
    name: str
    # A generator that yields the contest once and then cleans up. It may raise Unavailable.
    setup: Callable[[], Iterator[Contest]]
    target: float | None = None  # The ratio that the project aims for.
    max_rounds: int | None = None  # For a row whose single call takes long.


@dataclass
class Result:
    row: Row
    seconds: dict[str, float]
    fastest_peer: str
    bytes_written: int | None
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.seconds[self.fastest_peer] / self.seconds[OURS]


def installed(module: str) -> ModuleType | None:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def needed(module: str) -> ModuleType:
    if (found := installed(module)) is None:
        raise Unavailable(f"needs {module}")
    return found


def _fingerprint(contest: Contest, contender: Contender) -> list[tuple[Any, ...]]:
    contest.reset()
    return [
        (array.shape, array.dtype, hashlib.sha1(array.ravel().view("u1").data).digest())
        for array in contest.outcome(contender())
    ]


def _sample(contest: Contest, contender: Contender, calls: int) -> float:
    if contest.before_each is not None:
        contest.before_each()
    time.sleep(_PAUSE_SECONDS)
    if contest.reported_seconds is not None:
        return contest.reported_seconds(contender())
    start = time.perf_counter()
    for _ in range(calls - 1):
        contender()
    result = contender()
    if contest.before_each is None:
        del result  # Freeing is part of a repeated call's cost.
    return (time.perf_counter() - start) / calls


def _calls_for(contest: Contest, contender: Contender) -> int:
    """Warms the contender up, and finds how many calls make a sample."""
    calls = 1
    _sample(contest, contender, calls)  # A first call may compile, or fault pages in.
    while (seconds := _sample(contest, contender, calls)) * calls < _SAMPLE_SECONDS / 4:
        if contest.before_each or contest.reported_seconds:
            return 1
        calls *= 8
    return 1 if contest.before_each else max(1, round(_SAMPLE_SECONDS / seconds))


def measure(row: Row, rounds: int) -> Result:
    with contextlib.contextmanager(row.setup)() as contest:
        expected = _fingerprint(contest, contest.ours)
        for name, peer in contest.peers.items():
            if _fingerprint(contest, peer) != expected:
                raise AssertionError(f"{row.name}: {name} and {OURS} give different bytes")
        contenders = {OURS: contest.ours, **contest.peers, **contest.yardsticks}
        samples: dict[str, list[float]] = {name: [] for name in contenders}
        gc.disable()
        try:
            calls = {name: _calls_for(contest, each) for name, each in contenders.items()}
            for _ in range(min(rounds, row.max_rounds or rounds)):
                for name, contender in contenders.items():
                    samples[name].append(_sample(contest, contender, calls[name]))
        finally:
            gc.enable()
    _native.release_cache()
    seconds = {name: statistics.median(times) for name, times in samples.items()}
    fastest = min(contest.peers, key=seconds.__getitem__)
    return Result(row, seconds, fastest, contest.bytes_written, contest.note)


def bare_loops(memory: Array) -> dict[str, Contender]:
    """Each kind of store on every thread, with no argument handling."""
    return {f"bare {name}": partial(_native.write_bare, memory, name) for name in _native.STORES}


def bare_rates() -> dict[str, float]:
    """Return each bare loop's bytes a second, into memory far larger than the cache."""
    memory = np.ones(512 << 20, np.uint8)
    loops = bare_loops(memory)
    rounds = [[_sample(Contest(each, {}), each, 1) for each in loops.values()] for _ in range(7)]
    return dict(zip(loops, memory.nbytes / np.median(rounds, axis=0), strict=True))
