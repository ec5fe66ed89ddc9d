"""Moving bits between torch and NumPy, which know different dtypes."""

import contextlib
import re
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

from tensorfill import _native
from tensorfill._backends.torch import DTYPE_NAMES
from tensorfill._errors import UnsupportedError
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import NUMERIC_FAMILIES

Tensor: TypeAlias = Any

_NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in DTYPE_NAMES
    if hasattr(torch, name) and name in NUMERIC_FAMILIES
}
_TORCH_DTYPES = {dtype: torch_dtype for torch_dtype, dtype in _NUMPY_DTYPES.items()}
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

# Each is true while something must see every operation: jit.trace, make_fx or a dispatch mode.
_RECORDERS = (torch._C._is_tracing, torch._C._len_torch_dispatch_stack)

if hasattr(torch._C, "_increment_version"):
    _native.register_torch(
        torch,
        _NUMPY_DTYPES,
        _TORCH_DTYPES,
        vars(forward_ad),
        torch._C._increment_version,
        _RECORDERS,
    )


def numpy_dtype(tensor: Tensor) -> DType:
    try:
        return _NUMPY_DTYPES[tensor.dtype]
    except KeyError:
        raise UnsupportedError(
            f"{tensor.dtype} does not hold one plain number an element; view it as integers "
            "(a quantized value is tensorfill.Quantized)"
        ) from None


def torch_dtype(dtype: DType) -> Any:
    try:
        return _TORCH_DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(
            f"torch has no {dtype}; use like='numpy', or another dtype"
        ) from None


def is_recording() -> bool:
    return bool(_RECORDERS[0]() or _RECORDERS[1]())


def is_tracked(tensor: Tensor) -> bool:
    """Whether autograd, backward or forward, or a tracer follows the tensor."""
    return (
        bool(tensor.requires_grad)
        or is_recording()
        or (
            getattr(forward_ad, "_current_level", 0) >= 0
            and forward_ad.unpack_dual(tensor).tangent is not None
        )
    )


def shape_of(tensor: Tensor) -> Shape:
    # Under jit.trace each size is a tensor.
    return tuple(map(int, tensor.shape)) if torch._C._is_tracing() else tuple(tensor.shape)


def is_dense(tensor: Tensor) -> bool:
    """Whether the tensor is strided memory, on any device, that means just what it holds."""
    return (
        type(tensor) in _PLAIN_TYPES
        and tensor.layout is torch.strided
        and not (tensor.is_nested or tensor.is_conj() or tensor.is_neg())
    )


def host_view(tensor: Tensor) -> Array | None:
    """The tensor's own memory, if it is dense and on the CPU. The view's base is the tensor.

    Tensor.numpy() would refuse bfloat16 and make the tensor unresizable for good.
    """
    if (common := _native.common_tensor_view(tensor)) is not None:
        return common
    if not (tensor.is_cpu and is_dense(tensor)):
        return None
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
    except RuntimeError:  # Tensors inside vmap and functionalize have no storage.
        return None
    return _native.view_storage(
        address,
        storage.nbytes(),
        tensor.storage_offset(),
        shape_of(tensor),
        tensor.stride(),
        numpy_dtype(tensor),
        tensor,
    )


def to_host(tensor: Tensor) -> Array:
    """The values, in the tensor's own memory where that is possible."""
    array = host_view(tensor)
    if array is None and not (tensor.is_meta or tensor.is_nested):
        array = host_view(
            tensor.detach().to_dense().cpu().resolve_conj().resolve_neg().as_subclass(torch.Tensor)
        )
    if array is None:
        raise UnsupportedError("the tensor has no values to read: it is meta, nested or freed")
    return array


def from_host(array: Array) -> Tensor:
    """A CPU tensor that shares the array's memory where torch can."""
    dtype = torch_dtype(array.dtype)
    if not (array.flags.writeable and array.flags.aligned and array.flags.forc):
        array = array.copy()
    if min(array.strides, default=0) < 0:  # An axis of one element may step backward.
        array = array.copy()
    if array.dtype.isbuiltin == 1 and array.dtype.char not in "qQ":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def as_integers(tensor: Tensor) -> Tensor | None:
    """The same memory as integers, which every operation supports and none rounds."""
    integers = _INTEGERS.get(tensor.element_size())
    if integers is None or not is_dense(tensor) or is_tracked(tensor):
        return None
    try:
        return tensor.view(integers)
    except RuntimeError:  # Inside vmap, on torch 2.11.
        return None


class torch_errors(contextlib.ContextDecorator):
    """torch raises RuntimeError for everything. Tell a lack of memory from `other` failures.

    A generator with @contextmanager would take as long as a small operation.
    """

    def __init__(self, other: type[Exception] | None = None, prefix: str = "") -> None:
        self._other, self._prefix = other, prefix

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, RuntimeError):
            return
        if re.search("allocate|out of memory|size calculation overflowed", str(error)):
            raise MemoryError(str(error)) from error
        if self._other is not None:
            raise self._other(f"{self._prefix}: {error}") from error
