"""What changes when a collator runs in a worker of torch's DataLoader."""

from typing import Any

from tensorfill._dispatch.kind import Destination
from tensorfill._imports import load
from tensorfill._runtime.settings import enter_worker

__all__ = ["enter_worker", "hand_over", "in_worker"]

_TRANSPORT = "tensorfill._frameworks.torch.transport"


def in_worker(destination: Destination) -> Destination:
    """Where to build a result, so that sending it needs no further copy."""
    is_torch = destination.kind.name == "torch"
    return load(_TRANSPORT).in_shared_memory(destination) if is_torch else destination


def hand_over(batch: Any, destination: Destination, is_worker: bool) -> Any:
    """Return the batch in the form that is cheapest to send to the main process."""
    # A named tuple would not arrive as one.
    is_wrapped = is_worker and destination.kind.name == "torch" and not hasattr(batch, "_fields")
    return load(_TRANSPORT).wrap(batch) if is_wrapped else batch
