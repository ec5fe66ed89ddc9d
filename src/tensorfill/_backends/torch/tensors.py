"""Moving bits between torch and NumPy, which know different dtypes."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.torch import DTYPE_NAMES, private
from tensorfill._errors import Advice, TargetError, UnsupportedError
from tensorfill._imports import load
from tensorfill._types import Array, DType, Tensor
from tensorfill._values.dtypes import NUMERIC_FAMILIES, as_dtype
from tensorfill._values.formats import FloatFormat, IntegerFormat, format_of

_NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name)
    for name in DTYPE_NAMES
    if hasattr(torch, name) and name in NUMERIC_FAMILIES
}
_TORCH_DTYPES = {dtype: own for own, dtype in _NUMPY_DTYPES.items()}
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Few of torch's kernels take these.
_RARE_DTYPES = {
    own
    for own, dtype in _NUMPY_DTYPES.items()
    if dtype.name.startswith(("float8", "uint16", "uint32", "uint64", "complex32"))
}

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise UnsupportedError(f"torch {torch.__version__} is too old", "install torch 2.10 or later")

# Other subclasses may redefine what their bytes mean.
EXACT_TYPES = (torch.Tensor, torch.nn.Parameter)
READER = _native.TensorReader(
    EXACT_TYPES,
    _NUMPY_DTYPES,
    torch.Tensor.__dlpack_c_exchange_api__,
)


def numpy_dtype(dtype: Any) -> DType:
    try:
        return _NUMPY_DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(
            f"{dtype} does not hold one plain number an element",
            "view it as integers (a quantized value is tensorfill.Quantized)",
        ) from None


@lru_cache(maxsize=64)
def spelled_dtype(dtype: Any) -> DType:
    """For `dtype=`. A NumPy result may have one that no tensor can, such as torch.int4."""
    return as_dtype(str(dtype).removeprefix("torch."))


def torch_dtype(dtype: DType) -> Any:
    try:
        return _TORCH_DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(
            f"torch has no {dtype}",
            "use another dtype",
            Advice("gives a NumPy array", "like", "numpy"),
        ) from None


def host_view(x: Tensor) -> Array | None:
    """The memory of a CPU tensor that nothing in torch is following. Its base is the tensor.

    Tensor.numpy() would refuse bfloat16, and make the tensor unresizable for good.
    """
    return None if x.requires_grad or private.is_intercepted() else READER.view(x, False)


def check_readable(x: Tensor) -> None:
    if x.layout is not torch.strided:
        raise UnsupportedError(f"a {x.layout} tensor cannot be padded or filled", "call to_dense()")
    check_storage(x)


def check_storage(x: Tensor) -> None:
    """Torch's own kernels would go past the end of a storage that was shrunk, as FSDP does."""
    if not private.is_jit_tracing() and READER.outgrows_storage(x):
        raise TargetError("the tensor's storage was freed or shrunk", "resize the storage first")


def is_traced(x: Tensor) -> bool:
    """Whether the values of `x` are unknown, or must stay an input of a graph."""
    if not private.is_intercepted():
        return False
    proxy_mode = load("torch.fx.experimental.proxy_tensor:get_proxy_mode")
    is_recorded = torch.compiler.is_compiling() or torch.jit.is_tracing() or proxy_mode()
    return bool(is_recorded or private.is_fake(x) or torch.func.debug_unwrap(x) is not x)


def is_live(x: Tensor) -> bool:
    """Whether a copy of the values of `x` would lack a gradient, a tangent or a trace."""
    if x.requires_grad and torch.is_grad_enabled():
        return True
    return private.is_intercepted() and (
        is_traced(x) or torch.autograd.forward_ad.unpack_dual(x).tangent is not None
    )


def can_reinterpret() -> bool:
    """False under jit.trace and ONNX export, which cannot record a view as another dtype."""
    if not private.is_intercepted():
        return True
    onnx = sys.modules.get("torch.onnx")
    return not (torch.jit.is_tracing() or (onnx is not None and onnx.is_in_onnx_export()))


def to_numpy(x: Tensor) -> Array:
    """The values, in the tensor's own memory where that is possible."""
    if is_traced(x):
        raise UnsupportedError(
            "a traced tensor has no values yet, and this argument needs them",
            "pass a Python number or a list, or make the call outside the traced function",
        )
    if (array := READER.view(x, False)) is not None:
        return array
    if not (x.is_meta or x.is_nested):
        numpy_dtype(x.dtype)
        check_storage(x)
        copy = x.detach().to_dense().cpu().resolve_conj().resolve_neg().as_subclass(torch.Tensor)
        if (array := READER.view(copy, False)) is not None:
            return array
    raise UnsupportedError(
        "the tensor has no values to read: it is meta, nested, freed or inside a transform"
    )


def from_numpy(array: Array) -> Tensor:
    """A CPU tensor that shares the array's memory where torch can."""
    dtype = torch_dtype(array.dtype)
    if not array.flags.behaved or (array.ndim and min(array.strides) <= 0):
        array = array.copy()
    if array.dtype.isbuiltin == 1 and array.dtype.char not in "qQ":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)


def as_supported(x: Tensor) -> Tensor:
    """`x`, or its bits as integers if few of torch's kernels take its dtype."""
    if x.dtype not in _RARE_DTYPES or x.requires_grad or x.is_nested or x.is_conj():
        return x
    can_view = can_reinterpret() and not private.refuses_other_dtype(x)
    return x.view(_INTEGERS[x.element_size()]) if can_view else x


def as_number(value: Any) -> bool | int | float | None:
    """A Python number from which torch makes just the bits of a 0-d NumPy array, or else None."""
    is_one_item = type(value) is np.ndarray and value.ndim == 0
    number = _number_for(value.tobytes(), value.dtype) if is_one_item else None
    # jit.trace cannot record a bool where an operator takes a number.
    return int(number) if type(number) is bool and torch.jit.is_tracing() else number


@lru_cache(maxsize=256)
def _number_for(data: bytes, dtype: DType) -> bool | int | float | None:
    format, value = format_of(dtype), np.frombuffer(data, dtype)[0]
    if torch_dtype(dtype) in _RARE_DTYPES:
        return None
    if isinstance(format, IntegerFormat):
        return bool(value) if format.is_bool else int(value)
    if not isinstance(format, FloatFormat):
        return None
    # Torch drops a NaN's sign and payload, and a flush-to-zero mode loses a subnormal.
    code = int.from_bytes(data, "little")
    magnitude = code & (format.sign_bit - 1)
    is_subnormal = 0 < magnitude < 1 << format.mantissa_bits
    is_nan = magnitude > format.infinity_code
    is_kept_nan = code == format.nan_code
    return None if is_subnormal or (is_nan and not is_kept_nan) else float(value)


def constant(value: Array, device: Any) -> Tensor:
    """A tensor with the bits of a NumPy array. One element is an operator, and not graph data."""
    dtype = torch_dtype(value.dtype)
    if (number := as_number(value)) is not None:
        return torch.full((), number, dtype=dtype, device=device)
    if not can_reinterpret():
        if value.dtype.isbuiltin != 1:  # These formats are small, so the detour changes no number.
            value = value.astype(np.complex64 if dtype.is_complex else np.float32)
        return torch.from_numpy(value.copy()).to(device, dtype)
    if value.ndim == 0 and value.itemsize in _INTEGERS:
        bits = constant(value.view(f"i{value.itemsize}"), device)
        if torch.compiler.is_compiling() or private.is_fake(bits):
            # Inductor would fold the bits into a Python float, and lose a NaN's sign and payload.
            # Torch 2.10 does not say that it is compiling here, but its tensors are fake.
            bits = bits + torch.arange(1, dtype=bits.dtype, device=device)[0]
        return bits.view(dtype)
    return from_numpy(value.copy()).to(device)


class OutOfMemoryError(MemoryError, torch.OutOfMemoryError):  # type: ignore[misc]
    """A MemoryError, as on every back end. Code that catches torch's own error catches it too."""


def check_not_out_of_memory(error: RuntimeError) -> None:
    if private.is_out_of_memory(error):
        raise OutOfMemoryError(str(error)) from error


def translated(error: RuntimeError, kind: type[Exception], prefix: str) -> Exception:
    """Torch raises RuntimeError for everything, a lack of memory included."""
    is_memory = private.is_out_of_memory(error)
    return OutOfMemoryError(str(error)) if is_memory else kind(f"{prefix}: {error}")
