"""What changes when a collator runs in a worker of torch's DataLoader."""

import sys
from typing import Any

from tensorfill._dispatch.kind import Destination
from tensorfill._imports import load
from tensorfill._runtime.settings import act_as_worker

_TRANSPORT = "tensorfill._frameworks.torch.transport"


def enter_worker() -> bool:
    """Return whether this process is a worker. If so, take only its share of threads and memory."""
    loading = sys.modules.get("torch.utils.data")
    if worker := loading and loading.get_worker_info():
        act_as_worker(worker.num_workers)
    return bool(worker)


def in_worker(destination: Destination) -> Destination:
    """Where to build a result, so that sending it needs no further copy."""
    is_torch = destination.kind.name == "torch"
    return load(_TRANSPORT).in_shared_memory(destination) if is_torch else destination


def hand_over(batch: Any, destination: Destination, is_worker: bool) -> Any:
    """Return the batch in the form that is cheapest to send to the main process."""
    return load(_TRANSPORT).wrap(batch) if is_worker and destination.kind.name == "torch" else batch
