"""Torch tensors. Plain CPU memory goes to the CPU kernels, and the rest to torch's operations."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.torch import tensors
from tensorfill._backends.torch.tensors import Tensor
from tensorfill._errors import DeviceError, TargetError, UnsupportedError, quote
from tensorfill._geometry.regions import Region
from tensorfill._geometry.shapes import check_broadcast, inverse_permutation
from tensorfill._interop.base import Adapter, Destination
from tensorfill._registry import find_kernel
from tensorfill._types import Array, DType, Shape, Widths

_CPU = torch.device("cpu")
# From here on malloc maps fresh pages for every tensor, and recycled ones are several times
# faster. The price is that torch cannot grow memory which it did not allocate.
_MIN_RECYCLED_BYTES = 32 << 20
_traits = attrgetter("dtype", "device", "layout", "is_nested", "ndim")


def _empty(shape: Shape, dtype: DType, device: Any, **options: Any) -> Tensor:
    try:
        return torch.empty(shape, dtype=tensors.torch_dtype(dtype), device=device, **options)
    except (RuntimeError, AssertionError, ImportError) as error:
        # Not a `with` around the call: entering one takes as long as a small allocation.
        with tensors.torch_errors(DeviceError, f"torch cannot use device {device}"):
            raise RuntimeError(str(error)) from error


@lru_cache(maxsize=64)
def _raise_mmap_threshold(mebibytes: int) -> None:
    """glibc recycles requests up to the size of the largest block that it has freed. With
    THP_MEM_ALLOC_ENABLE torch asks for a page more than it frees, and would never get there."""
    if (size := (mebibytes + 2) << 20) <= _MIN_RECYCLED_BYTES:
        np.empty(size - (64 << 10), np.uint8)


def _ready_to_write(tensor: Tensor) -> Array | None:
    """A new tensor's memory, with the system told how a large one is used. None where the CPU's
    kernels must not write it: on a device, or under a tracer."""
    array = None if tensors.is_recording() else tensors.host_view(tensor)
    if array is not None and array.nbytes >= _native.LARGE_BYTES:
        _native.prefer_huge_pages(tensor.data_ptr(), array.nbytes)
        _raise_mmap_threshold(array.nbytes >> 20)
    return array


class TorchDestination(Destination):
    def __init__(self, device: Any) -> None:
        self.device = device

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Tensor:
        if axes is None:
            result = _empty(shape, value.dtype, self.device)
        else:
            dense = _empty(tuple(shape[axis] for axis in axes), value.dtype, "meta")
            strides = dense.permute(inverse_permutation(axes)).stride()
            result = _empty((dense.numel(),), value.dtype, self.device).as_strided_(shape, strides)
        if (array := _ready_to_write(result)) is not None:
            find_kernel("fill", "cpu", value.dtype)(array, value)
        else:
            find_kernel("fill", "torch", value.dtype)(result, value)
        return result

    def stage(self, shape: Shape, dtype: DType) -> Array:
        if self is ON_CPU and (array := _native.common_new_tensor(shape, dtype)) is not None:
            return array
        tensor = self._allocate_on_host(shape, dtype)
        array = None if tensor is None else _ready_to_write(tensor)
        return super().stage(shape, dtype) if array is None else array

    def _allocate_on_host(self, shape: Shape, dtype: DType) -> Tensor | None:
        """None leaves it to our own allocator."""
        tensors.torch_dtype(dtype)
        if self.device.type == "cuda":
            _empty((0,), dtype, self.device)  # A missing device is a clearer error than pinning's.
            return _empty(shape, dtype, _CPU, pin_memory=True)
        is_large = math.prod(shape) * dtype.itemsize >= _MIN_RECYCLED_BYTES
        return None if is_large else _empty(shape, dtype, _CPU)

    def publish(self, array: Array) -> Tensor:
        staged = array.base
        tensor = staged if isinstance(staged, torch.Tensor) else tensors.from_host(array)
        return tensor if self is ON_CPU else self.move(tensor)

    def move(self, tensor: Tensor) -> Tensor:
        if tensor.device == self.device:
            return tensor
        _empty((0,), tensors.numpy_dtype(tensor), self.device)
        # torch's allocator keeps pinned memory until the copy has read it.
        return tensor.to(self.device, non_blocking=tensor.is_cpu and self.device.type == "cuda")


ON_CPU = TorchDestination(_CPU)
ON_CPU.native_kind = "torch"


class SharedMemoryDestination(TorchDestination):
    """For a DataLoader's worker, which would otherwise copy the result there to send it."""

    def _allocate_on_host(self, shape: Shape, dtype: DType) -> Tensor:
        if 0 in shape:
            return _empty(shape, dtype, _CPU)
        with tensors.torch_errors(MemoryError, "no shared memory for the batch; enlarge /dev/shm"):
            # The call that torch's default_collate makes; the public route copies.
            storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
        return _empty((0,), dtype, _CPU).set_(storage, 0, shape)


def for_data_loader(destination: Destination) -> Destination:
    """Call inside a DataLoader's worker."""
    on_cpu = isinstance(destination, TorchDestination) and destination.device.type == "cpu"
    return SharedMemoryDestination(_CPU) if on_cpu else destination


def _check_storage(x: Tensor) -> None:
    """torch's own kernels would write past a storage that was shrunk, as FSDP does."""
    if type(x) not in (torch.Tensor, torch.nn.Parameter) or torch._C._is_tracing():
        return
    try:
        size = x.untyped_storage().nbytes()
    except RuntimeError:
        return
    count = x.numel()
    if count and not x.is_contiguous():
        count = 1 + sum((n - 1) * step for n, step in zip(x.shape, x.stride(), strict=True))
    if count and (x.storage_offset() + count) * x.element_size() > size:
        raise TargetError("the tensor's storage was freed or shrunk; resize the storage first")


class TorchAdapter(Adapter):
    name = "torch"

    def to_host(self, x: Tensor) -> Array:
        array = tensors.host_view(x)
        if array is None and x.layout is torch.strided and not x.is_nested:
            _check_storage(x)
        return tensors.to_host(x) if array is None else array

    def shape(self, x: Tensor) -> Shape:
        if x.is_nested:
            raise UnsupportedError("a nested tensor has no single shape; use pad_batch")
        return tensors.shape_of(x)

    def dtype(self, x: Tensor) -> DType:
        return tensors.numpy_dtype(x)

    def strides(self, x: Tensor) -> tuple[int, ...] | None:
        return x.stride() if x.layout is torch.strided and not x.is_contiguous() else None

    def destination(self, x: Tensor, device: Any) -> TorchDestination:
        if device is None:
            return ON_CPU if x is None or x.is_cpu else TorchDestination(x.device)
        try:
            return TorchDestination(torch.device(device))
        except RuntimeError as error:
            raise DeviceError(f"device {quote(device)} is not a torch device: {error}") from error

    def writable(self, x: Tensor) -> Region:
        # torch's fill_ refuses these too, but only after writing.
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise TargetError("an inference tensor is read-only outside inference mode; clone it")
        array = None if tensors.is_tracked(x) else tensors.host_view(x)
        if array is not None:
            return Region("cpu", array, array.shape, array.dtype, array.strides)
        dtype = tensors.numpy_dtype(x)
        base = x if x._base is None else x._base
        if x.requires_grad and (x.is_leaf or base.is_leaf) and torch.is_grad_enabled():
            raise TargetError(
                "the tensor is or views a leaf that requires grad; use torch.no_grad()"
            )
        if x.is_nested:
            if (runs := jagged_runs(x)) and (runs[3] - runs[2]).sum() != runs[0].shape[runs[1]]:
                raise TargetError(
                    "the jagged tensor leaves gaps in its values, which torch would fill too; "
                    "fill each of x.unbind()"
                )
            return Region("torch", x, (), dtype, None)
        if x.layout is not torch.strided:
            raise UnsupportedError(f"a {x.layout} tensor cannot be filled; call to_dense() first")
        _check_storage(x)
        strides = tuple(stride * dtype.itemsize for stride in x.stride())
        return Region("torch", x, tensors.shape_of(x), dtype, strides)

    def written(self, x: Tensor, region: Region) -> None:
        # So that a backward pass which saved the old values raises.
        if region.backend == "cpu":
            torch.autograd.graph.increment_version(x)

    def resident_mask(self, where: Tensor, region: Region) -> Tensor | None:
        if region.backend != "torch" or where.dtype is not torch.bool:
            return None
        check_broadcast(tuple(where.shape), region.shape, "where")
        # A mask inside the target would change as it is read. A NumPy view can hide that.
        is_apart = (
            not where.is_cpu and where.untyped_storage() is not region.memory.untyped_storage()
        )
        return where.to(region.memory.device, copy=not is_apart)

    def place_mask(self, mask: Array, region: Region) -> Any:
        if region.backend == "cpu":
            return mask
        return tensors.from_host(mask.view("u1").astype(bool)).to(region.memory.device)

    def pad_source(self, x: Tensor) -> Array | None:
        array = None if tensors.is_tracked(x) else tensors.host_view(x)
        if array is None and not x.is_nested:
            if x.layout is not torch.strided:
                raise UnsupportedError(f"a {x.layout} tensor cannot be padded; call to_dense()")
            _check_storage(x)
        return array

    def pad(self, x: Tensor, widths: Widths, value: Array, out: Any) -> Tensor:
        return deliver(find_kernel("pad", "torch", value.dtype)(x, widths, value), out)

    def select(self, x: Tensor, chosen: Array) -> Tensor:
        return x[tensors.from_host(chosen)]


def shapes_if_alike(items: Sequence[Any]) -> Array | None:
    """A row for each, if all are strided tensors of one type, dtype, device and non-zero rank."""
    if len(set(map(type, items))) > 1 or items[0].is_nested or not items[0].ndim:
        return None
    if len(set(map(_traits, items))) > 1:
        return None
    for item in items:
        _check_storage(item)
    sizes = chain.from_iterable(map(tensors.shape_of, items))
    return np.fromiter(sizes, np.int64).reshape(len(items), -1)


def jagged_runs(x: Tensor) -> tuple[Tensor, int, Array, Array] | None:
    """A nested tensor's values, their ragged axis, and its starts and stops; None if strided."""
    if x.layout is not torch.jagged:
        return None
    axis = next(at for at, size in enumerate(x.shape[1:]) if not isinstance(size, int))
    offsets = tensors.to_host(x.offsets()).astype("int64")
    starts, lengths = offsets[:-1], x.lengths()
    stops = offsets[1:] if lengths is None else starts + tensors.to_host(lengths)
    return x.values(), axis, starts, stops


def deliver(result: Tensor, out: Any) -> Tensor:
    """Copy a result of torch's operations into a checked `out`, keeping its gradient."""
    if out is None:
        return result
    if not isinstance(out, torch.Tensor):
        raise UnsupportedError("out must be a torch tensor for inputs on a device or in autograd")
    with tensors.torch_errors(TargetError, "torch cannot write out"):
        return out.copy_(result)


ADAPTER = TorchAdapter()
