"""Work on values that must stay inside their framework: traced, on a device, or with a gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, UnsupportedError
from tensorfill._geometry.indices import HOST_SPACE, IndexSpace
from tensorfill._geometry.placement import Indices
from tensorfill._types import Array, Device, DType, Operand, Shape, Size, Tensor

_INT64 = np.dtype(np.int64)


class Tracing:
    """Says what is live, and does arithmetic on live values, indices and symbolic sizes.

    This base class is NumPy's, where nothing is live. A framework overrides what it spells
    differently from the array API standard.
    """

    # Whether the methods below take the owner's tensors. Otherwise they take NumPy arrays.
    has_operators = False
    # Whether indices that are not in host memory are used where they are, and not read back.
    holds_indices = False
    has_symbolic_sizes = False

    def is_intercepted(self) -> bool:
        """Whether a tracer or a transform must now see every operation."""
        return False

    def is_traced(self, x: Tensor) -> bool:
        """Whether the values of `x` are unknown, or must stay an input of a graph."""
        return False

    def is_live(self, x: Tensor) -> bool:
        """Whether copying the values of `x` to the host would lose a gradient or a trace."""
        return self.is_traced(x)

    def requires_grad(self, x: Tensor) -> bool:
        """A test that is quicker than `is_live`, by which a fast path may give up early."""
        return False

    def is_host(self, device: Device) -> bool:
        """Whether a new tensor for `device` may now be computed in host memory."""
        return not self.has_operators

    def index_space(self, device: Device) -> IndexSpace:
        """Where the index arithmetic for a result on `device` is done."""
        return HOST_SPACE if self.is_host(device) else DeviceSpace(self, device)

    def index_dtype(self) -> DType:
        return _INT64

    def namespace(self, device: Device) -> Any:
        """The functions of the array API standard."""
        return np

    def namespace_of(self, x: Tensor) -> Any:
        return self.namespace(None)

    def constant(self, value: Array, device: Device) -> Tensor:
        """A tensor with the bits of a NumPy array, which it does not share."""
        return value.copy()

    def move(self, x: Tensor, device: Device) -> Tensor:
        return x

    def operand(self, value: Operand, device: Device) -> Tensor:
        if isinstance(value, np.ndarray):
            return self.constant(value, device)
        return self.move(value, device)

    def arange(self, size: Size, device: Device) -> Tensor:
        return HOST_SPACE.arange(size)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        return x.astype(dtype)

    def where(self, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
        return self.namespace_of(condition).where(condition, chosen, other)

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return self.namespace_of(x).take(x, indices, axis=axis)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.namespace_of(parts[0]).concat(list(parts), axis=axis)

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        xp = self.namespace_of(x)
        return xp.asarray(xp.broadcast_to(x, shape), copy=True)

    def indicator(self, indices: Tensor, size: Size, device: Device) -> Tensor:
        """A boolean vector that is true at each of the indices, of which there is at least one."""
        xp, positions = self.namespace(device), self.arange(size, device)
        ordered = xp.sort(self.where(indices < 0, indices + size, indices))
        after = xp.searchsorted(ordered, positions, side="right")
        return after > xp.searchsorted(ordered, positions)

    def stack_sizes(self, sizes: Sequence[Size], device: Device) -> tuple[Tensor, Size]:
        """A vector of sizes that may be symbolic, and the largest of them."""
        raise UnsupportedError("a batch of this kind needs items whose sizes are known")

    def smaller(self, size: Size, limit: Size) -> Size:
        """`min` for sizes that may be symbolic."""
        return min(size, limit)

    def checked(self, x: Tensor, is_valid: Tensor, error: ShapeError) -> Tensor:
        """`x`, after a check that all of `is_valid` holds, where the framework can make one."""
        if not self.is_traced(is_valid) and not self.namespace_of(x).all(is_valid):
            raise error
        return x

    def with_gradient_of(self, source: Tensor, converted: Tensor) -> Tensor:
        """`converted`, which was made from `source` on the host, joined to its gradient."""
        return converted


UNTRACED = Tracing()


class DeviceSpace(IndexSpace):
    """Index arithmetic in a framework's operators, on one of its devices."""

    def __init__(self, tracing: Tracing, device: Device) -> None:
        self.xp, self._tracing, self._device = tracing.namespace(device), tracing, device

    def arange(self, size: Size) -> Indices:
        return self._tracing.arange(size, self._device)

    def adopt(self, columns: Sequence[Indices]) -> list[Indices]:
        """Those from the host cross to the device together, in one transfer."""
        tracing, device = self._tracing, self._device
        adopted = [
            each if isinstance(each, int | np.ndarray) else tracing.move(each, device)
            for each in columns
        ]
        if hosted := [at for at, each in enumerate(columns) if isinstance(each, np.ndarray)]:
            stacked = np.stack([columns[at] for at in hosted])
            table = tracing.constant(stacked.astype(tracing.index_dtype(), copy=False), device)
            for row, at in enumerate(hosted):
                adopted[at] = table[row, :]
        return adopted
