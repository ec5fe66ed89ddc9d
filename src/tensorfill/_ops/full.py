"""New tensors of one value."""

from typing import Any, Literal

from tensorfill._errors import ShapeError, quote
from tensorfill._geometry.shapes import axes_by_stride
from tensorfill._interop import adapter_for, find_destination
from tensorfill._interop.base import Destination
from tensorfill._ops.arguments import as_tensor, read_dtype, read_shape, read_value
from tensorfill._ops.shortcuts import shortcut
from tensorfill._types import Cast, DType, Shape
from tensorfill._values.conversion import fit_value
from tensorfill._values.dtypes import as_dtype


@shortcut()
def scalar(fill_value: Any, dtype: Any, *, cast: Cast = "checked") -> Any:
    """The NumPy scalar that a fill of `dtype` would store.

    >>> tensorfill.scalar("9007199254740993", "int64")
    np.int64(9007199254740993)
    >>> tensorfill.scalar(-1e9, "float16", cast="saturate") == -65504
    np.True_
    """
    value = read_value(fill_value, read_dtype(dtype), cast)
    if value.ndim:
        raise ShapeError(f"fill_value has shape {value.shape}; a scalar needs one element")
    return value.copy()[()]


@shortcut("full_number")
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Literal["C", "F"] = "C",
    like: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any:
    """A new tensor of `shape` that holds `fill_value` everywhere.

    `like` chooses the kind of result ("numpy", "torch", "dask" or a tensor), never its dtype.
    `cast` says what may happen to a value that the dtype cannot hold exactly.

    >>> tensorfill.full((2, 3), [255, 128, 0], "uint8")
    array([[255, 128,   0],
           [255, 128,   0]], dtype=uint8)
    """
    if order not in ("C", "F"):
        raise ShapeError(f"order is {quote(order)}; it must be 'C' or 'F'")
    destination = find_destination(like, device, dtype)
    sizes = read_shape(shape)
    return full_in(destination, sizes, fill_value, dtype, order, cast)


@shortcut("full_like_number")
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Literal["C", "F", "A", "K"] = "K",
    shape: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any:
    """A new tensor of `x`'s kind, device, shape, dtype and memory order, filled with `fill_value`.

    >>> tensorfill.full_like(np.arange(3), 2**63 - 1)
    array([9223372036854775807, 9223372036854775807, 9223372036854775807])
    """
    if order not in ("C", "F", "A", "K"):
        raise ShapeError(f"order is {quote(order)}; it must be 'C', 'F', 'A' or 'K'")
    x = as_tensor(x, "x")
    adapter = adapter_for(x)
    destination = find_destination(None, device, dtype, x)
    sizes = adapter.shape(x) if shape is None else read_shape(shape)
    axes: Shape | str = order
    if order in ("A", "K"):
        strides = adapter.strides(x)
        axes = _kept_order(strides, adapter.shape(x), len(sizes), order) if strides else "C"
    chosen = adapter.dtype(x) if dtype is None else dtype
    return full_in(destination, sizes, fill_value, chosen, axes, cast)


def _kept_order(strides: tuple[int, ...], shape: Shape, rank: int, order: str) -> Shape | str:
    axes = axes_by_stride([step * (size > 1) for step, size in zip(strides, shape, strict=True)])
    moving = [axis for axis in axes if shape[axis] > 1]
    if moving == sorted(moving):
        return "C"
    if moving == sorted(moving, reverse=True):
        return "F"
    return axes if order == "K" and rank == len(shape) else "C"


def full_in(
    destination: Destination,
    shape: Shape,
    fill_value: Any,
    spelling: Any,
    order: Shape | str,
    cast: Cast,
) -> Any:
    dtype: DType | None = None if spelling is None else as_dtype(spelling)
    while dtype is not None and dtype.shape:  # As in NumPy, it adds its axes to the shape.
        shape, dtype, order = shape + dtype.shape, dtype.base, "F" if order == "F" else "C"
    destination, dtype = destination.choose(fill_value, dtype)
    value = read_value(fill_value, dtype, cast)
    shape = read_shape(shape, value.itemsize)
    if value.ndim:
        value = fit_value(value, shape)
    if isinstance(order, tuple):
        return destination.full(shape, value, order)
    is_fortran = order == "F" and len(shape) > 1
    return destination.full(shape, value, tuple(range(len(shape)))[::-1] if is_fortran else None)
