"""The dict that the collators for transformers return."""

from functools import cache
from typing import Any

from tensorfill._collate.workers import hand_over
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination
from tensorfill._imports import load


class ModelBatch(dict[str, Any]):
    """A dict with the `to` method of transformers' own batches. It is stored as a plain dict."""

    def to(self, device: Any, *, non_blocking: bool = False) -> "ModelBatch":
        """Move every tensor to the device, in place, and return the batch."""
        self.update(_moved(dict(self), device, non_blocking))
        return self

    def __copy__(self) -> "ModelBatch":
        return ModelBatch(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _moved(value: Any, device: Any, non_blocking: bool) -> Any:
    if isinstance(value, dict):
        return {name: _moved(each, device, non_blocking) for name, each in value.items()}
    if isinstance(value, list):
        return [_moved(each, device, non_blocking) for each in value]
    if load("torch").is_tensor(value):
        return value.to(device, non_blocking=non_blocking)
    return value.to(device) if hasattr(value, "to") else value


@cache
def torch_on_cpu() -> Destination:
    return find_destination("torch", None)


def _send(batch: ModelBatch) -> tuple[Any, ...]:
    return ModelBatch, (hand_over(dict(batch), torch_on_cpu(), is_worker=True),)


def as_result(fields: dict[str, Any], is_worker: bool) -> ModelBatch:
    if is_worker:  # It keeps its type on the way to the main process.
        load("multiprocessing.reduction:ForkingPickler").register(ModelBatch, _send)
    return ModelBatch(fields)
