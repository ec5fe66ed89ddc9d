"""What a stream must do differently in a worker of torch's DataLoader.

Every worker reads the whole source and keeps every n-th step. The loader takes from its workers in
turn, so the batches come in the same order as without workers.
"""

import ctypes
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import get_spawning_popen
from multiprocessing.sharedctypes import RawValue
from typing import Any, NamedTuple

import numpy as np

from tensorfill._errors import UnsupportedError


class Worker(NamedTuple):
    """One of a loader's workers. All that started together have the same `crew`, which is not 0."""

    id: int
    workers: int
    crew: int


def current_worker() -> Worker | None:
    loading = sys.modules.get("torch.utils.data")
    info = loading and loading.get_worker_info()
    return Worker(info.id, info.num_workers, (info.seed - info.id) % 2**62 + 1) if info else None


def _swap_generators(states: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    torch = sys.modules["torch"]
    before = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    torch.set_rng_state(states[2])
    return before


class Disguise:
    """Makes a source give the same samples in every worker, as if it were in none."""

    def __init__(self, seed: int) -> None:
        self._generators = (
            random.Random(seed).getstate(),
            np.random.RandomState(seed % 2**32).get_state(),
            sys.modules["torch"].Generator().manual_seed(seed).get_state(),
        )

    @contextmanager
    def worn(self) -> Iterator[None]:
        # A source that sees the worker takes only that worker's shards, and nothing public hides
        # it. Torch also seeds each worker differently, which a source that shuffles would show.
        home: Any = sys.modules[sys.modules["torch.utils.data"].get_worker_info.__module__]
        info, home._worker_info = getattr(home, "_worker_info", None), None
        own = _swap_generators(self._generators)
        try:
            if current_worker() is not None:
                raise UnsupportedError(
                    "this release of torch does not let a stream be read in workers",
                    "give num_workers=0",
                )
            yield
        finally:
            home._worker_info = info
            self._generators = _swap_generators(own)


class _Fields(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("epoch", "sets", "loads", "began", "finished")]


class Board:
    """Memory that a stream shares with its copies in workers, which may outlive a pass.

    The stream writes its `epoch`, and how many `sets` of it and `loads` of a state there have been.
    Workers write their crew when they have `began` and `finished` a pass.
    """

    def __init__(self, fields: Any = None) -> None:
        self.fields = RawValue(_Fields) if fields is None else fields

    def __reduce__(self) -> tuple[Any, ...]:
        # Only a process that is being started shares it. Any other copy gets a new one.
        return Board, (self.fields,) if is_starting_a_process() else ()


def is_starting_a_process() -> bool:
    return get_spawning_popen() is not None
