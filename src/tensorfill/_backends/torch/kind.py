"""Which torch tensors are ordinary host memory, which may be written, and where new ones go."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from tensorfill import _native
from tensorfill._backends.torch import autograd, memory, private, tensors
from tensorfill._backends.torch.backend import TorchBackend
from tensorfill._backends.torch.tracing import TRACING
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.selections import EVERYTHING, Masked, Selection
from tensorfill._errors import Advice, DeviceError, TargetError, quote
from tensorfill._geometry.regions import memory_order
from tensorfill._geometry.shapes import is_concrete
from tensorfill._sources.jagged import jagged_runs
from tensorfill._types import Array, Device, DType, Operand, Shape, Tensor

_increment_version = torch.autograd.graph.increment_version


class TorchKind(Kind):
    def rows(self, x: Tensor) -> Iterable[Tensor]:
        return x.unbind()  # type: ignore[no-any-return]

    def strides(self, x: Tensor) -> Shape | None:
        return None if x.layout is not torch.strided or x.is_contiguous() else x.stride()

    def host_view(self, x: Tensor) -> Array | None:
        if (array := tensors.host_view(x)) is None:
            tensors.check_readable(x)
        return array

    def host_target(self, x: Tensor) -> Array | None:
        # Torch's fill_ refuses these too, but only after writing.
        if x.is_inference() and not torch.is_inference_mode_enabled():
            raise TargetError("an inference tensor is read-only outside inference mode", "clone it")
        return tensors.host_view(x)

    def note_write(self, x: Tensor) -> None:
        _increment_version(x)  # So that a backward pass which saved the old values raises.

    def own_target(self, x: Tensor) -> tuple[Shape, DType, Shape | None]:
        dtype = tensors.numpy_dtype(x.dtype)
        if x.requires_grad and torch.is_grad_enabled() and (x.is_leaf or private.views_a_leaf(x)):
            raise TargetError(
                "the tensor is or views a leaf that requires grad",
                Advice("pass copy=True", "copy"),
                "use torch.no_grad()",
            )
        if x.is_nested:
            runs = jagged_runs(x)
            if runs and (runs.stops - runs.starts).sum() != runs.values.shape[runs.axis]:
                raise TargetError(
                    "the jagged tensor leaves gaps in its values, which torch would fill too",
                    "fill each of x.unbind()",
                )
            return (), dtype, None
        tensors.check_readable(x)
        shape, steps = tuple(x.shape), self.strides(x)
        if steps is None or not is_concrete((*shape, *steps)):
            return shape, dtype, None
        return shape, dtype, tuple(step * dtype.itemsize for step in steps)

    def try_fill(self, x: Tensor, value: Array, where: Any) -> bool:
        array = None if x.is_inference() else tensors.host_view(x)
        if array is None:
            return x.requires_grad and autograd.try_masked_write(x, value, where)
        if type(where) is torch.Tensor and (where := tensors.READER.view(where, False)) is None:
            return False
        if not _native.can_fill(array, value, where):
            return False
        _increment_version(x)
        return _native.fill(array, value, where)

    def try_fill_copy(self, x: Tensor, value: Array, where: Any) -> Tensor | None:
        return autograd.try_masked_copy(x, value, where)

    def write_selected(self, x: Tensor, value: Operand, selection: Selection) -> None:
        if not ("fill" in enabled and autograd.try_write_tracked(x, value, selection)):
            super().write_selected(x, value, selection)

    def filled_copy(self, x: Tensor, shape: Shape, value: Operand, selection: Selection) -> Tensor:
        if selection is EVERYTHING and type(value) is np.ndarray:
            # A `where` would do, but onnxruntime's loses the sign of -0.0.
            self.write_selected(copied := x.clone(), value, selection)
            return copied
        if private.is_intercepted():  # The memory order is then the compiler's to choose.
            return super().filled_copy(x, shape, value, _apart(selection))
        result = autograd.try_filled_copy(x, shape, value, selection) if "fill" in enabled else None
        if result is not None:
            return result
        result = super().filled_copy(x, shape, value, _apart(selection))
        # Torch's `where` gives its result the order of the mask before that of `x`.
        axes = memory_order(tuple(x.shape), self.strides(x), len(shape))
        if axes == memory_order(shape, self.strides(result), len(shape)):
            return result
        if type(result) is not torch.Tensor:  # Only a subclass itself can make another of its kind.
            return result
        return memory.empty(shape, self.dtype(x), self.device(x), axes).copy_(result)

    def stands_alone(self, x: Tensor) -> bool:
        return private.base_of(x) is None

    def copied_view(self, x: Tensor, memo: dict[int, Any]) -> Tensor | None:
        """Torch's own deep copy keeps views together, except those of a Parameter."""
        is_kept = x.is_leaf and not isinstance(private.base_of(x), torch.nn.Parameter)
        return copy.deepcopy(x, memo) if is_kept else None

    def item_reader(self) -> _native.TensorReader | None:
        return None if private.is_intercepted() else tensors.READER

    def devices_of(self, items: ItemSequence, first: Tensor) -> list[Device]:
        """The CPU comes last, so that items there join those on a device."""
        table = items.table
        if items.runs or (table.tensor_count == len(table) and not table.has_opaque_tensors):
            return [self.device(first)]
        found = dict.fromkeys(self.device(x) for x in items.tensors if isinstance(x, torch.Tensor))
        return sorted(found, key=lambda device: device is memory.CPU)

    def destination(self, device: Any, template: Tensor | None) -> Destination:
        if device is None:
            is_on_cpu = template is None or template.is_cpu
            return _ON_CPU if is_on_cpu else Destination(self, self.device(template))
        try:
            found = device if type(device) is torch.device else torch.device(device)
        except RuntimeError as error:
            raise DeviceError(f"device {quote(device)} is not a torch device: {error}") from error
        return _ON_CPU if found == memory.CPU else Destination(self, found)

    def read_dtype(self, spelling: Any) -> DType:
        return tensors.spelled_dtype(spelling)

    def empty_subclass(self, x: Tensor, dtype: DType) -> Tensor | None:
        """A DTensor is such a subclass. So, in effect, is a tensor that vmap has batched."""
        is_plain = type(x) in tensors.EXACT_TYPES or private.is_fake(x)
        if (is_plain and not private.is_transformed(x)) or x.is_nested:
            return None
        return torch.empty_like(x, dtype=tensors.torch_dtype(dtype))

    def empty_transformed(self, x: Tensor, shape: Shape, dtype: DType) -> Tensor | None:
        if not private.is_transformed(x):
            return None
        return x.new_empty(shape, dtype=tensors.torch_dtype(dtype))

    def padded_axes(self, x: Tensor) -> Shape | None:
        """As in F.pad, channels that come last stay last."""
        return memory.channels_last_axes(x) if x.ndim > 3 else None

    def allocate(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None) -> Tensor:
        return memory.empty(shape, dtype, device, axes)

    def stage(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None = None) -> Array:
        return memory.stage(shape, dtype, device, axes)


def _apart(selection: Selection) -> Selection:
    """Autograd keeps a mask, and on the CPU it would not notice a later change through NumPy."""
    if isinstance(selection, Masked) and not selection.is_on_host and selection.mask.is_cpu:
        return Masked(selection.mask.clone())
    return selection


KIND = TorchKind(TorchBackend(TRACING), TRACING)
_ON_CPU = Destination(KIND, memory.CPU)
