"""Timing whole jobs on pretrained models, where a single call takes seconds."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

from tensorfill._bench.harness import OURS, Contest, Unavailable, needed

_ROUNDS = 3
_PAUSE_SECONDS = 0.02


def pretrained(load: Callable[..., Any], name: str, **options: Any) -> Any:
    try:
        return load(name, **options)
    except OSError:
        raise Unavailable(f"needs the model {name}") from None


def time_in_turn(
    ways: Mapping[str, Callable[[Any], Any]], job: Any, warm_up: Any
) -> dict[str, float]:
    """Return the median seconds that each way takes for the job. Ours comes first in `ways`.

    The harness would run each way three more times, and ask for equal bytes. These results are
    tuples of float32 tensors that were summed in different orders, so they need only be close.
    """
    torch = needed("torch")
    for way in ways.values():
        way(warm_up)
    samples: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(_ROUNDS):
        for name, way in ways.items():
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            result = way(job)
            samples[name].append(time.perf_counter() - start)
            if name == OURS:
                expected = result
            for theirs, ours in zip(result, expected, strict=True):
                if not torch.dist(theirs, ours) <= 1e-3 * ours.norm():
                    raise AssertionError(f"{name} and {OURS} give different results")
    return {name: statistics.median(times) for name, times in samples.items()}


def contest_of(seconds: dict[str, float], peers: list[str], note: str = "") -> Contest:
    """Return a contest that reports what `time_in_turn` has measured and compared."""
    reporters = {name: each.__float__ for name, each in seconds.items()}
    return Contest(
        reporters[OURS],
        {name: reporters[name] for name in peers},
        outcome=lambda _: [],
        reported_seconds=float,
        note=note,
    )
