"""New tensors, and the host memory that the CPU's kernels write for them."""

import math
from typing import Any

import torch

from tensorfill import _native
from tensorfill._backends.torch import private, tensors
from tensorfill._errors import DeviceError
from tensorfill._types import Array, Device, DType, Shape, Tensor

CPU = torch.device("cpu")
# Stands for the CPU in a DataLoader's worker, which would otherwise copy a result to send it.
SHARED_MEMORY = "shared memory"
# From here on, sending a tensor through a loader's pipe takes longer than passing a descriptor.
MIN_SHARED_BYTES = 512 << 10
# From here on malloc maps fresh pages for every tensor, and recycled ones are several times
# faster. The price is that torch cannot grow memory which it did not allocate.
_MIN_RECYCLED_BYTES = 32 << 20
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

# For each dtype, `new_empty` of a CPU tensor, which takes half the time of torch.empty.
_makers: dict[DType, Any] = {}


def empty(
    shape: Shape, dtype: DType, device: Device, axes: Shape | None = None, **options: Any
) -> Tensor:
    """`axes` give the memory order, outermost first."""
    own = tensors.torch_dtype(dtype)
    try:
        if axes is None:
            return torch.empty(shape, dtype=own, device=device, **options)
        return torch.empty_permuted(shape, axes, dtype=own, device=device, **options)
    except (RuntimeError, AssertionError, ImportError) as error:
        prefix = f"torch cannot use device {device}"
        raise tensors.translated(RuntimeError(error), DeviceError, prefix) from error


def new_on_host(shape: Shape, dtype: DType, axes: Shape | None) -> Array:
    """The memory of a new CPU tensor, which is its base. Nothing may be intercepting torch."""
    if not shape or axes is not None or math.prod(shape) * dtype.itemsize >= _native.LARGE_BYTES:
        return _memory_of(empty(shape, dtype, CPU, axes))
    make = _makers.get(dtype) or _makers.setdefault(dtype, empty((0,), dtype, CPU).new_empty)
    array = tensors.READER.view(tensor := make(*shape), True)
    return _memory_of(tensor) if array is None else array


def _memory_of(tensor: Tensor) -> Array:
    array = tensors.READER.view(tensor, True)
    if array is None:
        raise DeviceError(f"a torch mode has turned a new CPU tensor into {type(tensor).__name__}")
    if array.nbytes >= _native.LARGE_BYTES:
        _native.prefer_huge_pages(tensor.data_ptr(), array.nbytes)
    return array


def stage(shape: Shape, dtype: DType, device: Device, axes: Shape | None) -> Array:
    """Host memory for a result on `device`. If torch allocated it, its base is the tensor."""
    size = math.prod(shape) * dtype.itemsize
    if not private.is_intercepted():
        if device is SHARED_MEMORY and size >= MIN_SHARED_BYTES:
            return _memory_of(_new_shared(shape, dtype, size))
        if device is not CPU and device is not SHARED_MEMORY and device.type == "cuda":
            empty((0,), dtype, device)  # A missing device is a clearer error than pinning's.
            return _memory_of(empty(shape, dtype, CPU, axes, pin_memory=True))
        if size < _MIN_RECYCLED_BYTES:
            return new_on_host(shape, dtype, axes)
    tensors.torch_dtype(dtype)
    return _native.empty(shape, dtype, axes)


def _new_shared(shape: Shape, dtype: DType, size: int) -> Tensor:
    try:
        storage = private.new_shared_storage(size)
    except RuntimeError as error:
        raise MemoryError(f"no shared memory for the batch; enlarge /dev/shm: {error}") from error
    return empty((0,), dtype, CPU).set_(storage, 0, shape)


def as_tensor(array: Array) -> Tensor:
    """The CPU tensor of memory from `stage`, or one that shares another array's if torch can."""
    return array.base if type(array.base) is torch.Tensor else tensors.from_numpy(array)


def channels_last_axes(x: Tensor) -> Shape | None:
    """The memory order of a tensor whose channels come last, or None for any other tensor."""
    memory_format = _CHANNELS_LAST.get(x.ndim)
    if memory_format and not x.is_contiguous() and x.is_contiguous(memory_format=memory_format):
        return (0, *range(2, x.ndim), 1)
    return None


def real_device(device: Device) -> Device:
    return CPU if device is SHARED_MEMORY else device


def move(tensor: Tensor, device: Device) -> Tensor:
    device = real_device(device)
    if (device is CPU and tensor.is_cpu) or tensor.device == device:
        return tensor
    empty((0,), tensors.numpy_dtype(tensor.dtype), device)  # It says what is wrong with the device.
    # Torch's allocator keeps pinned memory until the copy has read it.
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type == "cuda")
