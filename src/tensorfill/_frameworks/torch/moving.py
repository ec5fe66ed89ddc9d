"""Torch's `to` and `pin_memory`, with tensorfill's errors."""

from tensorfill._backends.torch import memory, tensors
from tensorfill._errors import DeviceError
from tensorfill._types import Device, Tensor


def moved(tensor: Tensor, device: Device, non_blocking: bool) -> Tensor:
    if tensor.device == device:
        return tensor
    # This says what is wrong with a device that torch cannot use.
    memory.empty((0,), tensors.numpy_dtype(tensor.dtype), device)
    return tensor.to(device, non_blocking=non_blocking)


def pinned(tensor: Tensor) -> Tensor:
    try:
        return tensor.pin_memory()
    except RuntimeError as error:
        raise tensors.translated(error, DeviceError, "torch cannot pin memory") from error
