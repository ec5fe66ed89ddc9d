"""Torch's spelling of the operators that the shared code needs, and its in-place writes."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch

from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._backends.torch import memory, private, tensors
from tensorfill._errors import TargetError
from tensorfill._geometry.placement import Indices
from tensorfill._types import Array, DType, Operand, Shape, Tensor


class TorchOperators(OperatorBackend):
    def fill(self, target: Tensor, value: Operand) -> None:
        self._write(target, value, None)

    def masked_fill(self, target: Tensor, value: Operand, mask: Operand) -> None:
        device = self.device(target)
        chosen = self._as_condition(mask, device)
        if chosen is mask and _may_change(mask, target):
            chosen = mask.clone()
        self._write(target, value, memory.move(chosen, device))

    def fill_at(self, target: Tensor, value: Operand, indices: Indices, axis: int) -> None:
        number = tensors.as_number(value)
        if number is None:
            return super().fill_at(target, value, indices, axis)
        adopted = self._from_start(self._operand(indices, self.device(target)), target.shape[axis])
        try:
            # jit.trace cannot record a bool here.
            target.index_fill_(axis, adopted, int(number) if type(number) is bool else number)
        except RuntimeError as error:
            raise tensors.translated(
                error, TargetError, "torch cannot write this tensor"
            ) from error
        return None

    def copy(self, target: Tensor, source: Tensor) -> None:
        try:
            target.copy_(source)
        except RuntimeError as error:
            raise tensors.translated(
                error, TargetError, "torch cannot write this tensor"
            ) from error

    def _write(self, target: Tensor, value: Operand, mask: Tensor | None) -> None:
        supported = tensors.as_supported(target)
        if supported is not target and isinstance(value, np.ndarray):
            target, value = supported, value.view(f"i{value.itemsize}")
        number = tensors.as_number(value)
        if number is None and target.is_nested and not value.ndim:
            number = value.item()
        try:
            if number is not None:
                target.fill_(number) if mask is None else target.masked_fill_(mask, number)
                return
            source = self._operand(value, self.device(target))
            if mask is not None:
                target.copy_(self._where(mask, source, target))
                return
            # Torch refuses to copy into an expanded axis, even the same value.
            for axis, stride in enumerate(target.stride()):
                if stride == 0 and target.shape[axis] > 1:
                    target = target.narrow(axis, 0, 1)
            source = source.clone() if source is value else source  # It may lie in the target.
            if private.is_intercepted():  # The ONNX exporter drops a broadcast left to copy_.
                source = source.expand(target.shape)
            target.copy_(source)
        except RuntimeError as error:
            raise tensors.translated(
                error, TargetError, "torch cannot write this tensor"
            ) from error

    def _namespace(self, device: Any) -> Any:
        return torch

    def _constant(self, value: Array, device: Any) -> Tensor:
        return tensors.constant(value, memory.real_device(device))

    def _arange(self, size: Any, device: Any) -> Tensor:
        return torch.arange(size, device=memory.real_device(device))

    def _where(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        first, second = tensors.as_supported(chosen), tensors.as_supported(other)
        if first is chosen or second is other:
            return torch.where(condition, chosen, other)
        return torch.where(condition, first, second).view(chosen.dtype)

    def _take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        supported = tensors.as_supported(x)
        taken = supported.index_select(axis, indices)
        return taken if supported is x else taken.view(x.dtype)

    def _astype(self, x: Tensor, dtype: DType) -> Tensor:
        return x.to(tensors.torch_dtype(dtype))

    def _concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if not torch.is_autocast_enabled("cpu"):
            return torch.cat(list(parts), axis)
        with torch.autocast("cpu", enabled=False):  # It refuses to join float16 tensors.
            return torch.cat(list(parts), axis)

    def _indicator(self, indices: Tensor, size: Any, device: Any) -> Tensor:
        nowhere = torch.zeros(size, dtype=torch.bool, device=device)
        return nowhere.index_fill(0, self._from_start(indices, size), 1)

    def _from_start(self, indices: Tensor, size: Any) -> Tensor:
        """A copy without negative indices, which vmap would count from the end of another axis.

        Autograd may keep it, whatever the caller then does to the original.
        """
        return torch.where(indices < 0, indices + size, indices)

    def _expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        return x.expand(shape).clone(memory_format=torch.contiguous_format)

    def _stack_sizes(self, sizes: Sequence[Any], device: Any) -> tuple[Tensor, Any]:
        if any(isinstance(size, torch.Tensor) for size in sizes):  # So they are under jit.trace.
            stacked = torch.stack([size + torch.zeros((), dtype=torch.int64) for size in sizes])
            return stacked.to(device), stacked.max()
        each = [torch.full((), size, dtype=torch.int64, device=device) for size in sizes]
        return torch.stack(each), reduce(torch.sym_max, sizes)

    def _smaller(self, size: Any, limit: int) -> Any:
        return (
            size.clamp(max=limit) if isinstance(size, torch.Tensor) else torch.sym_min(size, limit)
        )

    def _checked(self, x: Tensor, is_valid: Tensor, message: str) -> Tensor:
        if is_valid.is_cpu and not tensors.is_traced(is_valid):
            return super()._checked(x, is_valid, message)
        return private.checked(x, is_valid, message)

    def _is_traced(self, x: Tensor) -> bool:
        return tensors.is_traced(x)

    def _with_gradient_of(self, source: Tensor, converted: Tensor) -> Tensor:
        if not (source.requires_grad and (converted.is_floating_point() or converted.is_complex())):
            return converted
        result = source.to(converted.dtype)
        result.detach().copy_(converted)
        return result


def _may_change(mask: Tensor, target: Tensor) -> bool:
    """A mask inside the target changes as it is read. Autograd keeps the mask too, and on the CPU
    it would not notice a later change through NumPy."""
    return bool(
        mask.is_cpu
        or private.is_intercepted()
        or mask.untyped_storage() is target.untyped_storage()
    )
