"""The steps that the four fills share, in place or on a copy."""

from typing import Any

import numpy as np

from tensorfill._arguments.targets import Region, announce_write, open_region, value_for
from tensorfill._arguments.tensors import read_input
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import host, owner_of
from tensorfill._dispatch.selections import Selection
from tensorfill._errors import ShapeError, Where, quote
from tensorfill._geometry.regions import broadcast_together, memory_order
from tensorfill._types import Cast, Operand, Shape, Tensor
from tensorfill._values.conversion import fit_value


class InPlace:
    """A fill of `x` itself. A call opens it once all other arguments are read, and then writes."""

    region: Region
    value: Operand

    def __init__(self, owner: Owner, x: Tensor) -> None:
        self.owner, self.x = owner, x

    def open(self, fill_value: Any, cast: Cast, *operands: Operand) -> Region:
        """Read the value and take pointers. `operands` are the call's indices, as read."""
        value = value_for(self.owner, self.x, fill_value, cast)
        self.region, self.value = open_region(self.owner, self.x, value, *operands, is_partial=True)
        return self.region

    def write(self, selection: Selection) -> Tensor:
        """Return the call's result."""
        announce_write(self.owner, self.x, self.region)
        self.region.kind.write_selected(self.region.memory, self.value, selection)
        return self.x


class OnCopy(InPlace):
    """A fill that only reads `x`. Its region is `x` as kernels see it, in the result's shape."""

    owner: Kind

    def __init__(self, owner: Kind, x: Tensor, mask_shape: Shape) -> None:
        super().__init__(owner, x)
        self._source_shape = owner.shape(x)
        self._shape = broadcast_together(self._source_shape, mask_shape, owner.dtype(x).itemsize)

    def open(self, fill_value: Any, cast: Cast, *operands: Operand) -> Region:
        value = value_for(self.owner, self.x, fill_value, cast, self._shape)
        self.value = fit_value(value, self._shape) if value.ndim else value
        kind, source = route_input(self.owner, self.x, value, *operands)
        if kind is host().kind and (source.shape, source.dtype) != (
            self._source_shape,
            value.dtype,
        ):
            raise ShapeError("x changed its shape or dtype while the arguments were being read")
        self.region = Region(kind, source, self._shape, kind.dtype(source), None)
        return self.region

    def write(self, selection: Selection) -> Tensor:
        owner, x, (kind, source, shape, dtype, _) = self.owner, self.x, self.region
        if kind is not host().kind:
            return kind.filled_copy(x, shape, self.value, selection)
        axes, device = memory_order(source.shape, owner.strides(x), len(shape)), owner.device(x)
        staged = owner.stage(shape, dtype, device, axes)
        kind.write_copy(staged, source, self.value, selection)
        return owner.backend.upload(staged, device)


def start_fill(x: Any, copy: Any, mask_shape: Shape = ()) -> InPlace:
    """With `copy`, the result has the shape to which `x` and `mask_shape` broadcast."""
    if copy is not False and not isinstance(copy, bool | np.bool):
        raise ShapeError(f"is {quote(copy)}", "give True or False", where=Where("copy"))
    if not copy:
        return InPlace(owner_of(x), x)
    if type(x) is np.ndarray or not isinstance(x, np.ndarray):
        return OnCopy(*read_input(x, "x"), mask_shape)
    # Only a subclass knows how to copy what it has beside its bytes, such as a mask or a unit.
    shape = broadcast_together(x.shape, mask_shape, x.itemsize)
    if shape == x.shape:
        result = x.copy("K")
    else:
        result = np.empty_like(x, shape=shape)
        result[...] = x
    return InPlace(owner_of(result), result)
