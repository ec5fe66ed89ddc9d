"""How a batch travels from a DataLoader's worker to the main process.

Torch sends each tensor as a file descriptor of shared memory, which takes a connection and about a
millisecond whatever the size. A small tensor arrives sooner as bytes through the loader's pipe.
"""

import ctypes
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
import torch

from tensorfill._backends.torch import memory, tensors
from tensorfill._dispatch.kind import Destination
from tensorfill._types import Array, Shape, Tensor

# Below this, finding a tensor's range takes longer than sending it whole.
_MIN_NARROWED_BYTES = 16 << 10
# Containers below this depth are left to torch, which also copes with one that holds itself.
_MAX_DEPTH = 8


class _WorkerDict(dict[Any, Any]):
    """A dict in the worker, where the caller may still change it. It arrives as a plain one."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class _WorkerTuple(tuple[Any, ...]):
    """The same for a tuple."""

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


class _AsBytes:
    """Stands for a tensor in a pickle."""

    def __init__(self, array: Array, dtype: Any) -> None:
        self._array, self._dtype = array, dtype

    def __reduce__(self) -> tuple[Any, ...]:
        if (narrow := _narrowed(self._array)) is not None:
            return _widened, (narrow,)
        return _from_bytes, (self._array.tobytes(), self._dtype, self._array.shape)


def _narrowed(array: Array) -> Array | None:
    """Token ids and masks are int64, and most of their bytes need not be sent."""
    if array.dtype != np.int64 or array.nbytes < _MIN_NARROWED_BYTES:
        return None
    low, high = int(array.min()), int(array.max())
    bits = max(high, ~low).bit_length() + 1
    size = next((each for each in (1, 2, 4) if bits <= 8 * each), None)
    return None if size is None else array.astype(f"i{size}")


def _widened(array: Array) -> Tensor:
    return torch.from_numpy(array).to(torch.int64)


def _from_bytes(data: bytes, dtype: Any, shape: Shape) -> Tensor:
    """Torch allocates the memory and NumPy never sees it, so the tensor can still be resized."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), data, min(len(data), tensor.nbytes))
    return tensor


def _replace_small_tensors(value: Any, depth: int, seen: dict[int, Any]) -> Any:
    kind = type(value)
    if kind is torch.Tensor:
        if id(value) not in seen:
            seen[id(value)] = _stand_in(value)
        return seen[id(value)]
    if depth == _MAX_DEPTH:
        return value
    if kind is dict:
        return {key: _replace_small_tensors(each, depth + 1, seen) for key, each in value.items()}
    if kind is list or kind is tuple:
        return kind([_replace_small_tensors(each, depth + 1, seen) for each in value])
    return value


def _stand_in(tensor: Tensor) -> Any:
    """Only a tensor that is nothing but its values may travel as bytes."""
    array = None if tensor.requires_grad else tensors.READER.view(tensor, False)
    if array is None or array.nbytes >= memory.MIN_SHARED_BYTES or not array.flags.c_contiguous:
        return tensor
    return _AsBytes(array, tensor.dtype)


def _reduce(batch: Any) -> tuple[Any, ...]:
    kind = dict if isinstance(batch, dict) else tuple
    return kind, (_replace_small_tensors(kind(batch), 0, {}),)


def in_shared_memory(destination: Destination) -> Destination:
    """Where a worker builds a result, so that sending it needs no further copy."""
    is_on_cpu = destination.device is memory.CPU
    return Destination(destination.kind, memory.SHARED_MEMORY) if is_on_cpu else destination


def wrap(batch: dict[Any, Any] | tuple[Any, ...]) -> Any:
    """Return an equal dict or tuple, whose small tensors go to another process as bytes."""
    return _WorkerDict(batch) if isinstance(batch, dict) else _WorkerTuple(batch)


ForkingPickler.register(_WorkerDict, _reduce)
ForkingPickler.register(_WorkerTuple, _reduce)
