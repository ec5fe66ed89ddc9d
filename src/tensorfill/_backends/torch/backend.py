"""The torch back end: which tensors the CPU's kernels may touch, and torch's faster kernels."""

import math
from typing import Any

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.cpu.backend import CPU, host_region
from tensorfill._backends.torch import memory, private, rows, tensors
from tensorfill._backends.torch.operators import TorchOperators
from tensorfill._dispatch import composite
from tensorfill._dispatch.backend import Destination, Region
from tensorfill._dispatch.items import Items, Runs
from tensorfill._errors import DeviceError, TargetError, UnsupportedError, quote
from tensorfill._frameworks.torch import transport
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.regions import padded_shape
from tensorfill._geometry.shapes import is_concrete
from tensorfill._imports import load
from tensorfill._types import Array, DType, Operand, Shape, Tensor, Widths, Window

# From here on, a fill for each border takes less time than writing the middle twice.
_MIN_BYTES_FOR_BORDERS = 32 << 20
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_increment_version = torch.autograd.graph.increment_version


class TorchBackend(TorchOperators):
    name = "torch"
    _takes_symbolic_sizes = True
    _tensor_reader = tensors.READER

    def shape(self, x: Tensor) -> Shape:
        if x.is_nested:
            raise UnsupportedError("a nested tensor has no single shape; use pad_batch")
        return tuple(x.shape)

    def dtype(self, x: Tensor) -> DType:
        return tensors.numpy_dtype(x.dtype)

    def device(self, x: Tensor) -> Any:
        return memory.CPU if x.is_cpu else x.device

    def to_numpy(self, x: Tensor) -> Array:
        return tensors.to_numpy(x)

    def allocate(self, shape: Shape, dtype: DType, device: Any) -> Tensor:
        return memory.empty(shape, dtype, device)

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Any) -> Tensor:
        if type(value) is not np.ndarray:
            return self._expanded_copy(memory.move(value, device), shape)
        if device is memory.CPU and not private.is_intercepted():
            array = memory.new_on_host(shape, value.dtype, axes)
            _native.fill(array, value, None)
            return array.base
        result = memory.empty(shape, value.dtype, device, axes)
        self.fill(result, value)
        return result

    def upload(self, array: Array, device: Any) -> Tensor:
        tensor = array.base if type(array.base) is torch.Tensor else tensors.from_numpy(array)
        return tensor if device is memory.CPU else memory.move(tensor, device)

    def pad(self, source: Tensor, widths: Widths, value: Operand, out: Tensor | None) -> Tensor:
        number = tensors.as_number(value)
        try:
            if number is None or not widths:
                return super().pad(source, widths, value, out)
            if not source.is_cpu and not private.is_intercepted():
                size = math.prod(padded_shape(source.shape, widths)) * value.itemsize
                if size >= _MIN_BYTES_FOR_BORDERS:
                    return composite.pad(self, source, widths, value, out)
            backward = [width for pair in reversed(widths) for width in pair]
            # Unlike F.pad, this does not take its value through a double.
            return self._deliver(torch.constant_pad_nd(source, backward, number), out)
        except RuntimeError as error:
            raise tensors.translated(error, UnsupportedError, "torch cannot pad this") from error

    def pad_batch(
        self, items: Items, placement: Placement, value: Operand, out: Tensor | None
    ) -> Tensor:
        try:
            return self._deliver(self._new_batch(items, placement, value), out)
        except RuntimeError as error:
            raise tensors.translated(error, UnsupportedError, "torch cannot pad these") from error

    def _new_batch(self, items: Items, placement: Placement, value: Operand) -> Tensor:
        is_constant = type(value) is np.ndarray and value.ndim == 0
        found = rows.alternating_sizes(items, placement) if is_constant else None
        if found is None:
            return super().pad_batch(items, placement, value, None).contiguous()
        ordered, sizes = found
        table, shape = items.table, placement.shape
        is_readable = table.tensor_count == len(ordered) and not table.has_opaque_tensors
        if is_readable and not private.is_intercepted():
            staged = memory.stage(shape, value.dtype, memory.CPU, None)
            written = self.upload(CPU.pad_batch(items, placement, value, staged), memory.CPU)
            return rows.AttachGradient.apply((written, sizes), *ordered)
        padding = self.full((sum(sizes[::2]), *shape[2:]), value, None, ordered[0].device)
        joined = self._concat(rows.interleave(ordered, sizes, padding), 0)
        return private.reshape_unshared(joined.contiguous(), shape)

    def _has_own_layout(self, x: Tensor) -> bool:
        return type(x) not in tensors.EXACT_TYPES and not (private.is_fake(x) or x.is_nested)

    def _full_in_layout(self, x: Tensor, value: Operand) -> Tensor:
        dtype = tensors.torch_dtype(value.dtype) if type(value) is np.ndarray else value.dtype
        self.fill(result := torch.empty_like(x, dtype=dtype), value)
        return result

    def _device_of_batch(self, items: Items, first: Tensor) -> Any:
        """Items on the CPU join those on a device."""
        if first.is_cpu and (items.table.has_opaque_tensors or not items.table.tensor_count):
            found = (x for x in items.tensors if isinstance(x, torch.Tensor) and not x.is_cpu)
            first = next(found, first)
        return self.device(first)

    def _share_a_device(self, items: Items) -> bool:
        is_on_cpu = items.table.tensor_count == len(items) and not items.table.has_opaque_tensors
        return is_on_cpu or len({x.device for x in items.tensors}) == 1

    def _strides(self, x: Tensor) -> Shape | None:
        return None if x.layout is not torch.strided or x.is_contiguous() else x.stride()

    def _host_view(self, x: Tensor) -> Array | None:
        return tensors.host_view(x)

    def _check_readable(self, x: Tensor) -> None:
        if x.layout is not torch.strided:
            raise UnsupportedError(
                f"a {x.layout} tensor cannot be padded or filled; call to_dense()"
            )
        tensors.check_storage(x)

    def _writable(self, x: Tensor) -> Region:
        # Torch's fill_ refuses these too, but only after writing.
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise TargetError("an inference tensor is read-only outside inference mode; clone it")
        if (array := tensors.host_view(x)) is not None:
            return host_region(array)
        dtype = tensors.numpy_dtype(x.dtype)
        if x.requires_grad and torch.is_grad_enabled() and (x.is_leaf or private.views_a_leaf(x)):
            raise TargetError(
                "the tensor is or views a leaf that requires grad; use torch.no_grad()"
            )
        if x.is_nested:
            for values, starts, stops, axis in self._runs(x) or ():
                if (stops - starts).sum() != values.shape[axis]:
                    raise TargetError(
                        "the jagged tensor leaves gaps in its values, which torch would fill too; "
                        "fill each of x.unbind()"
                    )
            return Region(self, x, (), dtype, None)
        self._check_readable(x)
        shape, steps = tuple(x.shape), self._strides(x)
        if steps is None or not is_concrete((*shape, *steps)):
            return Region(self, x, shape, dtype, None)
        return Region(self, x, shape, dtype, tuple(step * dtype.itemsize for step in steps))

    def _before_host_write(self, x: Tensor) -> None:
        _increment_version(x)  # So that a backward pass which saved the old values raises.

    def _try_fill(self, x: Tensor, value: Array, where: Any) -> bool:
        array = None if x.is_inference() else tensors.host_view(x)
        if type(where) is torch.Tensor and (where := tensors.READER.view(where, False)) is None:
            return False
        if not _native.can_fill(array, value, where):
            return False
        _increment_version(x)
        return _native.fill(array, value, where)

    def _is_intercepted(self) -> bool:
        return private.is_intercepted()

    def _is_live(self, x: Tensor) -> bool:
        return tensors.is_live(x)

    def _read_device(self, device: Any, template: Tensor | None) -> Any:
        if device is None:
            return memory.CPU
        try:
            found = device if type(device) is torch.device else torch.device(device)
        except RuntimeError as error:
            raise DeviceError(f"device {quote(device)} is not a torch device: {error}") from error
        return memory.CPU if found == memory.CPU else found

    def _destination(self, device: Any) -> Destination:
        return _ON_CPU if device is memory.CPU else Destination(self, device)

    def _read_dtype(self, spelling: Any) -> DType:
        return tensors.spelled_dtype(spelling)

    def _allocate_in_order(
        self, shape: Shape, dtype: DType, device: Any, axes: Shape | None
    ) -> Tensor:
        return memory.empty(shape, dtype, device, axes)

    def _padded_axes(self, x: Tensor) -> Shape | None:
        """As in F.pad, channels that come last stay last."""
        memory_format = _CHANNELS_LAST.get(x.ndim)
        if memory_format and not x.is_contiguous() and x.is_contiguous(memory_format=memory_format):
            return (0, *range(2, x.ndim), 1)
        return None

    def _stage(self, shape: Shape, dtype: DType, device: Any, axes: Shape | None = None) -> Array:
        return memory.stage(shape, dtype, device, axes)

    def _device_in_worker(self, device: Any) -> Any:
        return memory.SHARED_MEMORY if device is memory.CPU else device

    def _for_transport(self, batch: Any) -> Any:
        return transport.wrap(batch)

    def _builds_on_host(self, device: Any) -> bool:
        return memory.real_device(device) is memory.CPU and not private.is_intercepted()

    def _move(self, x: Tensor, device: Any) -> Tensor:
        return memory.move(x, device)

    def _split(self, x: Tensor, windows: list[Window]) -> list[Tensor]:
        if not x.requires_grad:
            return [x[window] for window in windows]
        # The gradient of each slice of the whole tensor would be as large as that tensor.
        whole_rows = x.unbind()
        return [whole_rows[window[0]][window[1:]] for window in windows]

    def _runs(self, x: Tensor) -> list[Runs] | None:
        if not x.is_nested or x.layout is not torch.jagged:
            return None
        axis = next(at for at, size in enumerate(x.shape[1:]) if not isinstance(size, int))
        offsets = tensors.to_numpy(x.offsets()).astype(np.int64)
        starts, lengths = offsets[:-1], x.lengths()
        stops = offsets[1:] if lengths is None else starts + tensors.to_numpy(lengths)
        return [Runs(x.values(), starts, stops, axis)]

    def _block_mask(self, blocks: Any, device: Any) -> Any:
        return load("tensorfill._frameworks.torch.flex:block_mask")(
            blocks, memory.real_device(device)
        )

    def _rows(self, x: Tensor) -> Any:
        return x.unbind()


BACKEND = TorchBackend()
_ON_CPU = Destination(BACKEND, memory.CPU)
