"""The checks that come before any write into a caller's tensor."""

from typing import Any, NamedTuple

import numpy as np

from tensorfill._arguments.integers import stays_where_it_is
from tensorfill._arguments.tensors import as_booleans, check_mask_dtype
from tensorfill._arguments.values import read_value
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Owner
from tensorfill._dispatch.route import route_target
from tensorfill._dispatch.select import owner_of
from tensorfill._dispatch.selections import EVERYTHING, Masked
from tensorfill._errors import ShapeError, TargetError, UnsupportedError
from tensorfill._geometry.regions import check_overlap
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._types import Cast, DType, Operand, Shape, Tensor
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import BYTE_MASKS
from tensorfill._values.inference import is_open
from tensorfill._values.rounding import check_cast


class Region(NamedTuple):
    """A tensor that may be written, as the kernels that write it see it."""

    kind: Kind
    memory: Tensor  # A NumPy array for the CPU, whichever framework owns the bytes.
    shape: Shape
    dtype: DType
    strides: Shape | None  # In bytes. None where elements cannot share memory.


def region_of(owner: Owner, x: Tensor, *operands: Operand) -> Region:
    """Raises TargetError if `x` cannot be written."""
    kind, memory = route_target(owner, x, *operands)
    if not isinstance(memory, np.ndarray):
        return Region(kind, memory, *kind.own_target(memory))
    strides = None if memory.flags.forc else memory.strides
    return Region(kind, memory, memory.shape, memory.dtype, strides)


def _hides_elements(owner: Owner, value: Any) -> bool:
    """Whether the value is `np.ma.masked`, which a masked array's kernels take as it is."""
    return owner.name == "masked_array" and value is np.ma.masked


def value_for(
    owner: Owner,
    x: Tensor,
    fill_value: Any,
    cast: Cast,
    shape: Shape | None = None,
    name: str = "fill_value",
) -> Operand:
    """The value for a tensor that exists, whose dtype cannot adapt to it.

    It must broadcast to `shape`, which is that of `x` by default.
    """
    if _hides_elements(owner, fill_value):
        check_cast(cast)
        return fill_value
    if shape is None and type(fill_value) in (list, tuple, range):
        shape = region_of(owner, x).shape
    dtype = owner.dtype(x)
    value = read_value(fill_value, dtype, cast, name, owner, shape)
    if value.dtype is not dtype and is_open(dtype) and value.dtype != dtype:
        raise TargetError(f"the tensor's {dtype} has no size or unit to hold the value")
    return value


def open_region(
    owner: Owner, x: Tensor, value: Operand, *indices: Operand, is_partial: bool
) -> tuple[Region, Operand]:
    """Where `x` is written, and the value, checked against it and apart from it.

    This takes pointers, so call it once all arguments are read. `is_partial` says that some
    elements will be left out.
    """
    region = region_of(owner, x, value, *indices)
    is_stale = isinstance(value, np.ndarray) and value.dtype != region.dtype
    if is_stale and not _hides_elements(owner, value):
        raise TargetError(
            f"the target is now {region.dtype}, and its value was made for {value.dtype}"
        )
    if value.ndim:
        value = fit_value(value, region.shape)
    check_overlap(region.shape, region.strides, region.dtype.itemsize, value.shape, is_partial)
    return region, _apart_from(value, region)


def _apart_from(operand: Operand, region: Region) -> Operand:
    """A value or a mask inside the target would change while it is being read."""
    target = region.memory
    are_arrays = isinstance(target, np.ndarray) and type(operand) is np.ndarray
    return operand.copy() if are_arrays and np.may_share_memory(operand, target) else operand


def announce_write(owner: Owner, x: Tensor, region: Region) -> None:
    """Call this after the last check, so that a call which raises leaves no trace."""
    if region.kind is not owner:
        owner.note_write(x)


def write(owner: Owner, x: Tensor, value: Operand, where: Tensor | None = None) -> None:
    """Write a value of the dtype of `x` over all of it, or where a tensor selects."""
    region, value = open_region(owner, x, value, is_partial=where is not None)
    selection = EVERYTHING if where is None else Masked(mask_for(region, where))
    announce_write(owner, x, region)
    region.kind.write_selected(region.memory, value, selection)


def mask_for(region: Region, where: Tensor) -> Operand:
    """The mask as the region's kernels take it: checked, in bytes, and apart from the region."""
    owner = owner_of(where)
    shape, dtype = owner.shape(where), owner.dtype(where)
    check_mask_dtype(dtype, shape, "where", UnsupportedError)
    check_broadcast(shape, region.shape, "where")
    if owner is region.kind and type(where) is not np.ndarray:
        # Operators can check an int8 mask where it is.
        if dtype in BYTE_MASKS and not (dtype == np.int8 and owner.tracing.has_operators):
            return where
        if stays_where_it_is(where, owner):
            error = ShapeError("where has a value other than 0 and 1", "give booleans")
            return owner.tracing.checked(where, (where == 0) | (where == 1), error)
    mask = owner.to_numpy(where)
    chosen = mask.view(bool) if dtype == np.uint8 else as_booleans(mask, "where", UnsupportedError)
    return _apart_from(chosen, region)


def check_out(out: Tensor, shape: Shape, dtype: DType) -> Region:
    region = region_of(owner_of(out), out)
    if region.shape != shape:
        raise ShapeError(
            f"out has shape {region.shape}, and the result {shape}", "they must be equal"
        )
    if region.dtype != dtype:
        raise TargetError(
            f"out is of {region.dtype}, and the result of {dtype}", "they must be equal"
        )
    check_overlap(region.shape, region.strides, dtype.itemsize, (), True)
    return region
