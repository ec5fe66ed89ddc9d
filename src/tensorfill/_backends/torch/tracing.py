"""What torch follows, and its spelling of the operators that the shared code needs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch

from tensorfill._backends.torch import memory, private, tensors
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import ShapeError
from tensorfill._types import Array, Device, DType, Shape, Size, Tensor


class TorchTracing(Tracing):
    has_operators = holds_indices = has_symbolic_sizes = True

    def is_intercepted(self) -> bool:
        return private.is_intercepted()

    def is_traced(self, x: Tensor) -> bool:
        return tensors.is_traced(x)

    def is_live(self, x: Tensor) -> bool:
        return tensors.is_live(x)

    def requires_grad(self, x: Tensor) -> bool:
        return bool(x.requires_grad)

    def is_host(self, device: Device) -> bool:
        return memory.real_device(device) is memory.CPU and not private.is_intercepted()

    def move(self, x: Tensor, device: Device) -> Tensor:
        return memory.move(x, device)

    def namespace(self, device: Device) -> Any:
        return torch

    def constant(self, value: Array, device: Device) -> Tensor:
        return tensors.constant(value, memory.real_device(device))

    def arange(self, size: Size, device: Device) -> Tensor:
        return torch.arange(size, device=memory.real_device(device))

    def where(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        first, second = tensors.as_supported(chosen), tensors.as_supported(other)
        if first is chosen or second is other:
            return torch.where(condition, chosen, other)
        return torch.where(condition, first, second).view(chosen.dtype)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        supported = tensors.as_supported(x)
        taken = supported.index_select(axis, indices)
        return taken if supported is x else taken.view(x.dtype)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return x.to(tensors.torch_dtype(dtype))

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return torch.cat(list(parts), axis)
        with torch.autocast("cpu", enabled=False):  # It refuses to join float16 tensors.
            return torch.cat(list(parts), axis)

    def indicator(self, indices: Tensor, size: Size, device: Device) -> Tensor:
        nowhere = torch.zeros(size, dtype=torch.bool, device=device)
        return nowhere.index_fill(0, self.from_start(indices, size), 1)

    def from_start(self, indices: Tensor, size: Size) -> Tensor:
        """A copy without negative indices, which vmap would count from the end of another axis.

        Autograd may keep it, whatever the caller then does to the original.
        """
        return torch.where(indices < 0, indices + size, indices)

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        return x.expand(shape).clone(memory_format=torch.contiguous_format)

    def stack_sizes(self, sizes: Sequence[Size], device: Device) -> tuple[Tensor, Size]:
        if any(isinstance(size, torch.Tensor) for size in sizes):  # jit.trace makes sizes tensors.
            stacked = torch.stack([size + torch.zeros((), dtype=torch.int64) for size in sizes])
            return stacked.to(device), stacked.max()
        each = [torch.full((), size, dtype=torch.int64, device=device) for size in sizes]
        return torch.stack(each), reduce(torch.sym_max, sizes)

    def smaller(self, size: Size, limit: Size) -> Size:
        return (
            size.clamp(max=limit) if isinstance(size, torch.Tensor) else torch.sym_min(size, limit)
        )

    def checked(self, x: Tensor, is_valid: Tensor, error: ShapeError) -> Tensor:
        if is_valid.is_cpu and not tensors.is_traced(is_valid):
            return super().checked(x, is_valid, error)
        return private.checked(x, is_valid, str(error))

    def with_gradient_of(self, source: Tensor, converted: Tensor) -> Tensor:
        if not (source.requires_grad and (converted.is_floating_point() or converted.is_complex())):
            return converted
        result = source.to(converted.dtype)
        result.detach().copy_(converted)
        return result


TRACING = TorchTracing()
