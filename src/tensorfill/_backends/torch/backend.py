"""Torch's kernels: the shared ones of the operator back end, in-place writes, and faster pads."""

import math

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.cpu.backend import CPU
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._backends.torch import autograd, memory, private, rows, tensors
from tensorfill._backends.torch.tracing import TRACING
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import ItemSequence
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.borders import EdgeMode
from tensorfill._geometry.placement import Indices, Placement
from tensorfill._geometry.regions import padded_shape
from tensorfill._types import Array, Device, DType, Operand, Shape, Tensor, Widths

# From here on, a fill for each border takes less time than writing the middle twice.
_MIN_BYTES_FOR_BORDERS = 32 << 20


class TorchBackend(OperatorBackend):
    name = "torch"

    def shape(self, x: Tensor) -> Shape:
        if x.is_nested:
            raise UnsupportedError("a nested tensor has no single shape", "use pad_batch")
        return tuple(x.shape)

    def dtype(self, x: Tensor) -> DType:
        return tensors.numpy_dtype(x.dtype)

    def device(self, x: Tensor) -> Device:
        return memory.CPU if x.is_cpu else x.device

    def to_numpy(self, x: Tensor) -> Array:
        return tensors.to_numpy(x)

    def allocate(self, shape: Shape, dtype: DType, device: Device) -> Tensor:
        return memory.empty(shape, dtype, device)

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        if type(value) is not np.ndarray:
            return self.operators.expanded_copy(memory.move(value, device), shape)
        if device is memory.CPU and not private.is_intercepted():
            array = memory.new_on_host(shape, value.dtype, axes)
            _native.fill(array, value, None)
            return array.base
        result = memory.empty(shape, value.dtype, device, axes)
        self.fill(result, value)
        return result

    def upload(self, array: Array, device: Device) -> Tensor:
        tensor = memory.as_tensor(array)
        return tensor if device is memory.CPU else memory.move(tensor, device)

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        result = autograd.try_pad_tracked(source, widths, value) if "pad" in enabled else None
        if result is not None:
            return self._deliver(result, out)
        number = tensors.as_number(value)
        try:
            if number is None or not widths:
                return super().pad(source, widths, value, out)
            if not source.is_cpu and not private.is_intercepted():
                size = math.prod(padded_shape(source.shape, widths)) * value.itemsize
                if size >= _MIN_BYTES_FOR_BORDERS:
                    return Backend.pad(self, source, widths, value, out)
            backward = [width for pair in reversed(widths) for width in pair]
            # Unlike F.pad, this does not take its value through a double.
            return self._deliver(torch.constant_pad_nd(source, backward, number), out)
        except RuntimeError as error:
            raise tensors.translated(error, UnsupportedError, "torch cannot pad this") from error

    def pad_edges(
        self, source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
    ) -> Tensor:
        result = autograd.try_pad_edges_tracked(source, widths, mode) if "pad" in enabled else None
        if result is None:
            return super().pad_edges(source, widths, mode, out)
        return self._deliver(result, out)

    def pad_batch(
        self, items: ItemSequence, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        try:
            return self._deliver(self._new_batch(items, placement, value), out)
        except RuntimeError as error:
            raise tensors.translated(error, UnsupportedError, "torch cannot pad these") from error

    def _new_batch(self, items: ItemSequence, placement: Placement, value: Operand) -> Tensor:
        is_constant = type(value) is np.ndarray and value.ndim == 0
        found = rows.alternating_sizes(items, placement) if is_constant else None
        if found is None:
            return super().pad_batch(items, placement, value, None).contiguous()
        ordered, sizes = found
        table, shape = items.table, placement.shape
        is_readable = table.tensor_count == len(ordered) and not table.has_opaque_tensors
        # The CPU's kernel is faster than `cat`, and the gradient of a copy is only a split.
        if is_readable and not private.is_intercepted():
            staged = memory.stage(shape, value.dtype, memory.CPU, None)
            written = self.upload(CPU.pad_batch(items, placement, value, staged), memory.CPU)
            return rows.AttachGradient.apply((written, sizes), *ordered)
        padding = self.full((sum(sizes[::2]), *shape[2:]), value, None, ordered[0].device)
        joined = self.operators.concat(rows.interleave(ordered, sizes, padding), 0)
        return private.reshape_unshared(joined.contiguous(), shape)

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
        adopted = TRACING.from_start(
            self.operators.operand(indices, self.device(target)), target.shape[axis]
        )
        try:
            target.index_fill_(axis, adopted, number)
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
            source = self.operators.operand(value, self.device(target))
            if mask is not None:
                target.copy_(self.operators.where(mask, source, target))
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


def _may_change(mask: Tensor, target: Tensor) -> bool:
    """A mask inside the target changes as it is read. Autograd keeps the mask too, and on the CPU
    it would not notice a later change through NumPy."""
    return bool(
        mask.is_cpu
        or private.is_intercepted()
        or mask.untyped_storage() is target.untyped_storage()
    )
