"""Moving bits between Paddle and NumPy, and what must be known of a tensor's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import paddle

from tensorfill import _native
from tensorfill._backends.paddle import DTYPE_NAMES
from tensorfill._errors import Advice, ShapeError, TensorfillError, UnsupportedError
from tensorfill._types import Array, Device, DType, Shape, Tensor
from tensorfill._values.dtypes import as_dtype

CPU = paddle.CPUPlace()
INTEGERS = {1: paddle.int8, 2: paddle.int16, 4: paddle.int32, 8: paddle.int64}
_MAX_RANK = 9
_OWN_DTYPES = {as_dtype(name): getattr(paddle, name) for name in DTYPE_NAMES}
# DLPack can bring these in, although none of Paddle's own functions makes them.
_IMPORTED = {np.dtype(name): getattr(paddle, name) for name in ("uint16", "uint32", "uint64")}
_NUMPY_DTYPES = {own: dtype for dtype, own in (_OWN_DTYPES | _IMPORTED).items()}
# The private method behind Tensor.__dlpack__, whose checks take longer than reading a short item.
_export = getattr(paddle.base.core.DenseTensor, "_to_dlpack_versioned", None)
# How the names of VarType's members start, where that differs from NumPy's names.
_VAR_TYPE_PREFIXES = {"fp": "float", "bf": "bfloat"}
# The operators whose result shares the memory of their input, as their gradient nodes are named.
_VIEW_NODES = {
    f"{name}GradNode"
    for name in (
        *("AsComplex", "AsReal", "AsStrided", "Diagonal", "Flatten", "Imag", "IndexSelectStrided"),
        *("Real", "Reshape", "Slice", "Squeeze", "StridedSlice", "TensorUnfold", "Transpose"),
        *("Unbind", "Unsqueeze", "ViewDtype", "ViewShape"),
    )
}


def numpy_dtype(own: Any) -> DType:
    """From a member of DataType or of VarType."""
    if type(own) is paddle.dtype:
        found = _NUMPY_DTYPES.get(own)
    else:
        start, rest = own.name.lower()[:2], own.name.lower()[2:]
        name = _VAR_TYPE_PREFIXES.get(start, start) + rest
        found = next((each for each in _NUMPY_DTYPES.values() if each.name == name), None)
    if found is None:
        raise UnsupportedError(f"{own} is no type of number", "give one such as paddle.float32")
    return found


def paddle_dtype(dtype: DType) -> Any:
    try:
        return _OWN_DTYPES[dtype]
    except KeyError:
        raise UnsupportedError(
            f"Paddle has no {dtype}",
            "what it calls uint16 is bfloat16" if dtype == np.uint16 else "use another dtype",
            Advice("gives a NumPy array", "like", "numpy"),
        ) from None


def check_new(shape: Shape, dtype: DType) -> None:
    """Raise unless Paddle can have such a tensor now."""
    check_eager()
    paddle_dtype(dtype)
    if len(shape) > _MAX_RANK:
        raise ShapeError(f"the shape has {len(shape)} axes", f"Paddle's limit is {_MAX_RANK}")


def check_eager() -> None:
    if not paddle.in_dynamic_mode():
        raise UnsupportedError(
            "Paddle is building a static graph, and tensorfill takes only its eager tensors",
            "make the call outside paddle.jit.to_static, and pass the result in",
        )


def check_readable(x: Tensor) -> None:
    check_eager()
    if not (isinstance(x, paddle.Tensor) and x.is_dense()):
        raise UnsupportedError(
            "a sparse, distributed or static Paddle tensor cannot be padded or filled",
            "make it a dense one first",
        )
    if not (x._is_initialized() or 0 in x.shape):  # Nothing public says so without raising.
        raise UnsupportedError("the tensor has no memory: it was cleared, or is lazily initialized")


def is_host(place: Device) -> bool:
    return bool(place.is_cpu_place())


def is_live(x: Tensor) -> bool:
    return not x.stop_gradient and bool(paddle.is_grad_enabled())


def is_view(x: Tensor) -> bool:
    """Whether `x` is known to lie in another tensor's memory. Paddle keeps no link to a base."""
    if x.grad_fn is not None and x.grad_fn.name() in _VIEW_NODES:
        return True
    # Only this private method gives the size of the memory, which a device's allocator rounds up.
    is_part = x.place.is_cpu_place() and x._holder_size() > x.size * x.element_size()
    return bool(is_part or x.offset or not x.is_contiguous())


def note_write(x: Tensor) -> None:
    """Have a backward pass that saved the old values raise. The public way is a real write."""
    x._bump_inplace_version()


def memory_of(x: Tensor) -> Array:
    """The memory of a CPU tensor. Tensor.numpy() would copy it, and call bfloat16 uint16."""
    if 0 in x.shape:
        return np.empty(x.shape, numpy_dtype(x.dtype))
    capsule = _export(x.get_tensor()) if _export else x.detach().__dlpack__(max_version=(1, 1))
    array = _native.view_dlpack(capsule, lambda *_: numpy_dtype(x.dtype))
    assert array is not None  # It is None only for a tensor without host memory.
    return array


def from_numpy(array: Array, place: Device) -> Tensor:
    """On the CPU the tensor takes the array's memory, if that is dense and writable."""
    check_new(array.shape, dtype := array.dtype)
    if not array.size:
        return paddle.empty(array.shape, paddle_dtype(dtype), device=place)
    if not (array.flags.behaved and _is_dense(array)):
        array = array.copy()
    if dtype.isbuiltin == 1:
        tensor = paddle.from_dlpack(array.__dlpack__())
    else:  # NumPy exports only its own dtypes.
        bits = paddle.from_dlpack(array.view(f"i{dtype.itemsize}").__dlpack__())
        tensor = bits.view(paddle_dtype(dtype))
    return tensor if place is CPU else tensor.to(place)


def _is_dense(array: Array) -> bool:
    return array.flags.c_contiguous or array.transpose(np.argsort(array.strides)).flags.f_contiguous


@contextmanager
def translating(error: type[TensorfillError], reason: str) -> Iterator[None]:
    """Paddle reports a missing kernel or too many axes with any of Python's errors."""
    try:
        yield
    except TensorfillError:
        raise
    except (RuntimeError, ValueError, OSError) as cause:
        raise error(f"{reason}: {cause}") from cause
