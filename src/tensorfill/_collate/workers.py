"""What changes when a collator runs in a data loader's worker."""

from typing import Any

from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.select import worker_count
from tensorfill._runtime.settings import act_as_worker


def enter_worker() -> bool:
    """Return whether this process is a worker. If so, take only its share of threads and memory."""
    if workers := worker_count():
        act_as_worker(workers)
    return workers > 0


def in_worker(destination: Destination) -> Destination:
    """Where to build a result, so that sending it needs no further copy."""
    backend, device = destination
    shared = backend._device_in_worker(device)
    return destination if shared is device else Destination(backend, shared)


def hand_over(batch: Any, destination: Destination, is_worker: bool) -> Any:
    return destination.backend._for_transport(batch) if is_worker else batch
