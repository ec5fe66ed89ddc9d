"""A kind of tensor: its back end, and what the calls must know of its memory and its results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.selections import EVERYTHING, Selection
from tensorfill._dispatch.tracing import UNTRACED, Tracing
from tensorfill._errors import UnsupportedError
from tensorfill._geometry.regions import memory_order
from tensorfill._geometry.shapes import fortran_axes
from tensorfill._types import Array, Device, DType, Operand, Shape, Tensor
from tensorfill._values.dtypes import has_holes

# Runs a prepared fill, given the events to wait for.
Launcher = Callable[[Any], Any]


class Kind(Owner):
    """The defaults suit tensors in some memory of their own, so a user's back end needs no more.

    These methods are kept off `Backend`, so that they cannot clash with those of a subclass.
    """

    # True if it has no tensors in host memory, so that `device="cpu"` asks for NumPy.
    is_remote = False

    def __init__(self, backend: Backend, tracing: Tracing = UNTRACED) -> None:
        self.name, self.backend, self.tracing = backend.name, backend, tracing
        self.device = backend.device
        # The back end describes its own tensors. Binding its methods saves a call on each use.
        for name in ("shape", "dtype", "to_numpy", "view"):
            setattr(self, name, getattr(backend, name))

    # Tensors that exist.

    def own_target(self, x: Tensor) -> tuple[Shape, DType, Shape | None]:
        """Raise TargetError unless its own kernels may write `x`, and describe what they write.

        The strides are in bytes, and None where elements cannot share memory.
        """
        return self.shape(x), self.dtype(x), None

    def may_overlap(self, first: Tensor, second: Tensor) -> bool:
        return True

    def try_fill(self, x: Tensor, value: Array, where: Any) -> bool:
        """The fast path of `tensorfill.fill`. `where` is as the caller gave it."""
        return False

    def try_fill_copy(self, x: Tensor, value: Array, where: Any) -> Tensor | None:
        """As `try_fill`, for `copy=True`. It gives the result, or None."""
        return None

    def write_selected(self, x: Tensor, value: Operand, selection: Selection) -> None:
        """Fill the selected elements of a tensor that `own_target` has accepted."""
        selection.write(self.backend, self.tracing, x, value)

    def write_copy(
        self, target: Tensor, source: Tensor, value: Operand, selection: Selection
    ) -> None:
        """Write all of a new tensor: `value` in the selected elements, and `source` elsewhere."""
        if selection is not EVERYTHING and 0 not in self.shape(target):
            self.backend.copy(target, source)
        self.write_selected(target, value, selection)

    def filled_copy(self, x: Tensor, shape: Shape, value: Operand, selection: Selection) -> Tensor:
        """A new tensor of `shape`, to which `x` broadcasts, with the selected elements filled."""
        device = self.device(x)
        if self.tracing.has_operators:
            chosen = selection.condition(self.backend, self.tracing, x)
            return self.tracing.where(chosen, self.tracing.operand(value, device), x)
        axes = memory_order(self.shape(x), self.strides(x), len(shape))
        if selection is EVERYTHING:
            return self.backend.full(shape, value, axes, device)
        result = self.allocate_defined(shape, value.dtype, device, axes)
        self.write_copy(result, x, value, selection)
        return result

    def prepare_fill(self, x: Tensor, value: Array, compile_context: Any) -> Launcher | None:
        """Compile a fill ahead. None means that each run checks `x` again and calls `fill`."""
        if compile_context is not None:
            raise UnsupportedError(f"compile_context is for OpenCL arrays, not for {self.name}")
        return None

    def stands_alone(self, x: Tensor) -> bool:
        """Whether `x` can be pickled, and is no view, whose tie to its base a pickle would cut."""
        return False

    def copied_view(self, x: Tensor, memo: dict[int, Any]) -> Tensor | None:
        """What the view `x` becomes in the deep copy that has `memo`, or None if unknown."""
        return None

    def item_reader(self) -> _native.TensorReader | None:
        """What lets the native table of a batch read these tensors itself, if it may now."""
        return None

    def devices_of(self, items: ItemSequence, first: Tensor) -> list[Device]:
        """The devices that items are on. Their batch is built on the first."""
        return [self.device(first)]

    def move(self, x: Tensor, device: Device) -> Tensor:
        if self.tracing.has_operators:
            return self.tracing.move(x, device)
        is_there = device in (None, self.device(x))
        return x if is_there else self.backend.upload(self.to_numpy(x), device)

    # New results.

    def destination(self, device: Any, template: Tensor | None) -> "Destination | None":
        """Where a result goes for the caller's `device=`, or else beside `template`.

        None means that it is a NumPy array.
        """
        is_beside = device is None and template is not None
        return Destination(self, self.device(template) if is_beside else None)

    def read_dtype(self, spelling: Any) -> DType:
        """The NumPy dtype for one of the framework's own."""
        raise NotImplementedError

    def dtype_for(self, wanted: DType) -> DType:
        """The dtype to use where tensorfill, not the caller, chose `wanted`."""
        return wanted

    def defaults_for_full(
        self, fill_value: Any, dtype: DType | None, destination: "Destination"
    ) -> "tuple[Destination, DType | None]":
        """Give `full` a default dtype, or pass the call to another kind."""
        return destination, dtype

    def empty_subclass(self, x: Tensor, dtype: DType) -> Tensor | None:
        """A new tensor like `x`, if only its framework can imitate its subclass, or else None."""
        return None

    def empty_transformed(self, x: Tensor, shape: Shape, dtype: DType) -> Tensor | None:
        """A new tensor that a transform such as vmap follows as it follows `x`, or else None."""
        return None

    def padded_axes(self, x: Tensor) -> Shape | None:
        """The memory order of `x` once it is padded. Fortran order is kept, as by np.pad."""
        return fortran_axes(self.shape(x), self.strides(x))

    def allocate(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None) -> Tensor:
        """A new tensor whose memory order is `axes`, outermost first, if it can have an order."""
        return self.backend.allocate(shape, dtype, device)

    def allocate_defined(
        self, shape: Shape, dtype: DType, device: Device, axes: Shape | None
    ) -> Tensor:
        """As `allocate`, with zeros in the gaps between a record's fields, which no fill writes."""
        if has_holes(dtype):
            return self.backend.full(shape, np.zeros((), dtype), axes, device)
        return self.allocate(shape, dtype, device, axes)

    def stage(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None = None) -> Array:
        """Host memory that the CPU's kernels write, and that `upload` then takes."""
        return _native.empty(shape, dtype)


class Destination(NamedTuple):
    """Where a result goes."""

    kind: Kind
    device: Device

    def stage(self, shape: Shape, dtype: DType) -> Array:
        return self.kind.stage(shape, dtype, self.device)

    def upload(self, array: Array) -> Tensor:
        return self.kind.backend.upload(array, self.device)
