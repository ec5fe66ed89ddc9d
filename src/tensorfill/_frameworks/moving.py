"""Moving and pinning the values of a finished batch, as loaders and trainers ask for."""

from typing import Any

from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_destination, owner_of
from tensorfill._errors import UnsupportedError, quote
from tensorfill._imports import is_instance, load
from tensorfill._types import Tensor

_TORCH = "tensorfill._frameworks.torch.moving"


def move_values(values: Tensor, device: Any, non_blocking: bool) -> tuple[Tensor, Destination]:
    """Return the values where `device=` would have put them, and that place."""
    owner, destination = owner_of(values), find_destination(None, device, None, values)
    if owner is destination.kind:
        if is_instance(values, "torch:Tensor"):
            return load(_TORCH).moved(values, destination.device, non_blocking), destination
        return destination.kind.move(values, destination.device), destination
    if owner.tracing.is_live(values):
        raise UnsupportedError(
            f"device {quote(device)} is not {owner.name}'s, so the values would lose their "
            "gradient or trace",
            f"give a device of {owner.name}",
        )
    return destination.upload(owner.to_numpy(values).copy()), destination


def pin_values(values: Tensor) -> Tensor:
    """Return a torch tensor on the CPU in page-locked memory, and anything else as it is."""
    is_pinnable = is_instance(values, "torch:Tensor") and values.is_cpu
    return load(_TORCH).pinned(values) if is_pinnable else values
