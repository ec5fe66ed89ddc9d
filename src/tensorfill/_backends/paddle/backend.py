"""Paddle's kernels: the shared ones of the operator back end, over its spelling of operators."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from tensorfill._backends.cpu.fill import full
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._backends.paddle import tensors
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import Advice, TargetError, UnsupportedError
from tensorfill._geometry.placement import Placement
from tensorfill._types import Array, Device, DType, Operand, Shape, Size, Tensor

# Every operator that is used here has kernels for these, forward and backward.
_COMMON_DTYPES = {
    getattr(paddle, name)
    for name in ("bool", "int32", "int64", "float32", "float64", "complex64", "complex128")
}
# Paddle's `x[...] = y` takes only these ranks, and does not take these dtypes.
_ASSIGNED_RANKS = range(1, 7)
_FLOAT8 = (paddle.float8_e4m3fn, paddle.float8_e5m2)


def _copying(operator: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Run an operator that only copies elements, in a wider dtype if Paddle may lack the kernel."""
    dtype = inputs[0].dtype
    with tensors.translating(UnsupportedError, "Paddle cannot run this"):
        if dtype in _COMMON_DTYPES:
            return operator(*inputs)
        if any(map(tensors.is_live, inputs)):
            return operator(*(x.astype(paddle.float32) for x in inputs)).astype(dtype)
        bits = tensors.INTEGERS[inputs[0].element_size()]
        widened = (x.view(bits).astype(paddle.int32) for x in inputs)
        return operator(*widened).astype(bits).view(dtype)


def _assign(target: Tensor, source: Tensor) -> None:
    """`paddle.assign` would pass a gradient on to the values that a constant replaces."""
    with tensors.translating(TargetError, "Paddle cannot write this tensor"):
        if target.dtype in _FLOAT8 and not (tensors.is_live(target) or tensors.is_live(source)):
            target, source = target.view(paddle.int8), source.view(paddle.int8)
        if 0 in (shape := tuple(target.shape)):
            return
        if len(shape) in _ASSIGNED_RANKS or not target.is_contiguous():
            target[...] = source
            return
        flat = _NAMESPACE.broadcast_to(source, shape).reshape([-1])
        target.reshape_([-1])  # A write through a view would be left out of the gradient.
        try:
            target[...] = flat
        finally:
            target.reshape_(shape)


class _Namespace:
    """Paddle's functions. Those that the shared code uses follow the array API, except for one."""

    def __getattr__(self, name: str) -> Any:
        return getattr(paddle, name)

    def broadcast_to(self, x: Tensor, shape: Shape) -> Tensor:
        return _copying(lambda wide: paddle.broadcast_to(wide, shape), x)


_NAMESPACE = _Namespace()


class PaddleTracing(Tracing):
    has_operators = holds_indices = True

    def is_live(self, x: Tensor) -> bool:
        return tensors.is_live(x)

    def is_host(self, device: Device) -> bool:
        return tensors.is_host(device)

    def namespace(self, device: Device) -> Any:
        return _NAMESPACE

    def constant(self, value: Array, device: Device) -> Tensor:
        return tensors.from_numpy(value.copy(), device)

    def move(self, x: Tensor, device: Device) -> Tensor:
        return x if x.place == device else x.to(device)

    def arange(self, size: Size, device: Device) -> Tensor:
        return paddle.arange(size, dtype=paddle.int64, device=device)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        with tensors.translating(UnsupportedError, "Paddle cannot convert this"):
            return x.astype(tensors.paddle_dtype(dtype))

    def where(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        return _copying(lambda *pair: paddle.where(condition, *pair), chosen, other)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return _copying(lambda wide: paddle.index_select(wide, indices, axis), x)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return _copying(lambda *wide: paddle.concat(wide, axis), *parts)

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        tensors.check_new(shape, tensors.numpy_dtype(x.dtype))
        if tuple(x.shape) == shape:
            return x.contiguous().clone()
        return _NAMESPACE.broadcast_to(x, shape).contiguous()

    def with_gradient_of(self, source: Tensor, converted: Tensor) -> Tensor:
        if source.stop_gradient or tensors.numpy_dtype(converted.dtype).kind in "biu":
            return converted
        result = source.astype(converted.dtype)
        _assign(result.detach(), converted)
        return result


class PaddleBackend(OperatorBackend):
    name = "paddle"

    def shape(self, x: Tensor) -> Shape:
        tensors.check_eager()
        return tuple(x.shape)

    def dtype(self, x: Tensor) -> DType:
        return tensors.numpy_dtype(x.dtype)

    def device(self, x: Tensor) -> Device:
        tensors.check_readable(x)
        return tensors.CPU if (place := x.place).is_cpu_place() else place

    def to_numpy(self, x: Tensor) -> Array:
        return tensors.memory_of(x if self.device(x) is tensors.CPU else x.detach().cpu())

    def allocate(self, shape: Shape, dtype: DType, device: Device) -> Tensor:
        tensors.check_new(shape, dtype)
        return paddle.empty(shape, tensors.paddle_dtype(dtype), device=device)

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        if not (isinstance(value, np.ndarray) and tensors.is_host(device)):
            return super().full(shape, value, axes, device)
        tensors.check_new(shape, value.dtype)
        return tensors.from_numpy(full(shape, value, axes), device)

    def upload(self, array: Array, device: Device) -> Tensor:
        return tensors.from_numpy(array, device)

    def fill(self, target: Tensor, value: Operand) -> None:
        # A value that needs a gradient may lie in the target.
        super().fill(target, value if isinstance(value, np.ndarray) else value.clone())

    def pad_batch(
        self, items: ItemSequence, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        """Items in host memory that need no gradient were read as NumPy arrays."""

        def own(x: Tensor) -> Tensor:
            return tensors.from_numpy(x, tensors.CPU) if isinstance(x, np.ndarray) else x

        items = copy.copy(items)
        items.tensors = [own(x) for x in items.tensors]
        items.runs = [each._replace(values=own(each.values)) for each in items.runs]
        return super().pad_batch(items, placement, value, out)

    def copy(self, target: Tensor, source: Tensor) -> None:
        if (tensors.is_live(target) or tensors.is_live(source)) and tensors.is_view(target):
            raise TargetError(
                "the tensor is a view, and Paddle would leave the write out of its base's gradient",
                Advice("pass copy=True", "copy", otherwise="write into a clone"),
                "fill the whole tensor",
            )
        _assign(target, source)
