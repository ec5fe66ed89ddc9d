"""The checks that come before any write into a caller's tensor."""

from typing import Any

import numpy as np

from tensorfill._arguments.reading import read_value
from tensorfill._dispatch.backend import Backend, Region
from tensorfill._dispatch.select import backend_of
from tensorfill._errors import ShapeError, TargetError, UnsupportedError
from tensorfill._geometry.regions import check_overlap
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._types import Array, Cast, DType, Operand, Shape, Tensor
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import is_integer
from tensorfill._values.inference import is_open
from tensorfill._values.rounding import check_cast


def value_for(
    backend: Backend,
    x: Tensor,
    fill_value: Any,
    cast: Cast,
    shape: Shape | None = None,
    name: str = "fill_value",
) -> Operand:
    """The value for a tensor that exists, whose dtype cannot adapt to it.

    It must broadcast to `shape`, which is that of `x` by default.
    """
    if not backend._has_own_result_type and backend._is_own_value(fill_value):
        check_cast(cast)
        return fill_value
    if shape is None and type(fill_value) in (list, tuple, range):
        shape = backend._writable(x).shape
    dtype = backend.dtype(x)
    value = read_value(fill_value, dtype, cast, name, backend, shape)
    if value.dtype is not dtype and is_open(dtype) and value.dtype != dtype:
        raise TargetError(f"the tensor's {dtype} has no size or unit to hold the value")
    return value


def open_region(
    owner: Backend, x: Tensor, value: Operand, is_partial: bool
) -> tuple[Region, Operand]:
    """Where `x` is written, and the value, checked against it and apart from it.

    This takes pointers, so call it once all arguments are read. `is_partial` says that some
    elements will be left out.
    """
    region = owner._writable(x)
    if not isinstance(value, np.ndarray):  # Only the owner's kernels keep its gradient.
        region = region._replace(backend=owner, memory=x)
    elif value.dtype != region.dtype and not owner._is_own_value(value):
        raise TargetError(
            f"the target is now {region.dtype}, and its value was made for {value.dtype}"
        )
    if value.ndim:
        value = fit_value(value, region.shape)
    check_overlap(region.shape, region.strides, region.dtype.itemsize, value.shape, is_partial)
    return region, apart_from(value, region)


def apart_from(operand: Operand, region: Region) -> Operand:
    """A value or a mask inside the target would change while it is being read."""
    target = region.memory
    are_arrays = isinstance(target, np.ndarray) and type(operand) is np.ndarray
    return operand.copy() if are_arrays and np.may_share_memory(operand, target) else operand


def announce_write(owner: Backend, x: Tensor, region: Region) -> None:
    """Call this after the last check, so that a call which raises leaves no trace."""
    if region.backend is not owner:
        owner._before_host_write(x)


def write(owner: Backend, x: Tensor, value: Operand, where: Tensor | None = None) -> None:
    """Write a value of the dtype of `x` over all of it, or where a tensor selects."""
    region, value = open_region(owner, x, value, where is not None)
    mask = None if where is None else _mask_for(region, where)
    announce_write(owner, x, region)
    if mask is None:
        region.backend.fill(region.memory, value)
    else:
        region.backend.masked_fill(region.memory, value, mask)


def _mask_for(region: Region, where: Tensor) -> Operand:
    owner = backend_of(where)
    shape, dtype = owner.shape(where), owner.dtype(where)
    if not (dtype == np.bool or is_integer(dtype) or 0 in shape):
        raise UnsupportedError(f"where is of {dtype}; give booleans, such as `where != 0`")
    check_broadcast(shape, region.shape, "where")
    if owner is region.backend and type(where) is not np.ndarray:
        if dtype in owner._byte_masks:
            return where
        if owner._keeps_indices(where):
            return owner._operators._checked(
                where, (where == 0) | (where == 1), _NOT_A_MASK.format("a value")
            )
    return apart_from(as_booleans(owner.to_numpy(where)), region)


_NOT_A_MASK = "where has {} other than 0 and 1; give booleans, such as `where != 0`"


def as_booleans(mask: Array) -> Array:
    """From booleans, bytes of which any but zero selects, or integers that are all 0 or 1."""
    if mask.size == 0:
        return np.empty(mask.shape, bool)
    if mask.dtype in (np.bool, np.uint8):
        return mask.view(bool)
    if mask.min() < 0 or mask.max() > 1:
        raise UnsupportedError(_NOT_A_MASK.format("integers"))
    return np.asarray(mask != 0)


def check_out(out: Tensor, shape: Shape, dtype: DType) -> Region:
    region = backend_of(out)._writable(out)
    if region.shape != shape:
        raise ShapeError(
            f"out has shape {region.shape}, and the result {shape}; they must be equal"
        )
    if region.dtype != dtype:
        raise TargetError(
            f"out is of {region.dtype}, and the result of {dtype}; they must be equal"
        )
    check_overlap(region.shape, region.strides, dtype.itemsize, (), True)
    return region
