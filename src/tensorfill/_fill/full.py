"""New tensors of one value."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from tensorfill import _native
from tensorfill._arguments.integers import read_shape
from tensorfill._arguments.tensors import as_tensor
from tensorfill._arguments.values import dtype_of_operand, read_any_dtype, read_dtype, read_value
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.owner import Owner, Source
from tensorfill._dispatch.select import find_destination, find_owner, host, owner_of
from tensorfill._errors import ShapeError, quote
from tensorfill._frameworks.entry import is_eager, traceable
from tensorfill._geometry.shapes import axes_by_stride
from tensorfill._types import Array, Cast, DType, NumpyDType, Operand, Shape, TensorT
from tensorfill._values.conversion import fit_value

if TYPE_CHECKING:
    from tensorfill._frameworks.torch.types import TorchDType, TorchLike, TorchTensor

Order = Literal["C", "F"]
LikeOrder = Literal["C", "F", "A", "K"]


@traceable
def scalar(fill_value: Any, dtype: Any, *, cast: Cast = "checked") -> Any:
    """Return the scalar that a fill of `dtype` would store.

    Parameters
    ----------
    fill_value : scalar
        A number, its text, `LOWEST`, `HIGHEST`, a `Quantized` or a tensor of one element.
    dtype : dtype
        Of NumPy, ml_dtypes or torch, or its name.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    numpy.generic
        Inside `torch.compile`, the Python number that equals it.

    Raises
    ------
    FillValueError
        The dtype cannot hold the value under `cast`.
    ShapeError
        The value has more than one element.
    UnsupportedError
        `dtype` is not a dtype.

    Examples
    --------
    >>> tensorfill.scalar("9007199254740993", "int64")
    np.int64(9007199254740993)
    >>> tensorfill.scalar(-1e9, "float16", cast="saturate") == -65504
    np.True_
    """
    value = read_value(fill_value, None if dtype is None else read_dtype(dtype), cast)
    if value.ndim:
        raise ShapeError(f"fill_value has shape {value.shape}", "a scalar needs one element")
    return value.copy()[()]


@overload
def full(
    shape: Any,
    fill_value: Any,
    dtype: NumpyDType = None,
    *,
    order: Order = "C",
    like: Literal["numpy"] | None = None,
    device: Literal["cpu"] | None = None,
    cast: Cast = "checked",
) -> Array: ...
@overload
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Order = "C",
    like: TensorT,
    cast: Cast = "checked",
) -> TensorT: ...
@overload
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Order = "C",
    like: "TorchLike",
    device: Any = None,
    cast: Cast = "checked",
) -> "TorchTensor": ...
@overload
def full(
    shape: Any,
    fill_value: Any,
    dtype: "TorchDType",
    *,
    order: Order = "C",
    cast: Cast = "checked",
) -> "TorchTensor": ...
@overload
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Order = "C",
    like: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any: ...
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: Order = "C",
    like: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any:
    """Return a new tensor of `shape` that holds `fill_value` everywhere.

    Parameters
    ----------
    shape : int or sequence of int
        An integer tensor works too.
    fill_value : scalar or array-like
        It broadcasts to `shape`.
    dtype : dtype, optional
        Of NumPy, ml_dtypes or torch, or its name. By default the value's own.
    order : {"C", "F"}, default "C"
        The memory order.
    like : {"numpy", "torch", "jax", "dask"} or tensor, optional
        The kind of result, and a tensor's device. It never gives the dtype. By default NumPy, or
        torch for a torch dtype or device.
    device : str or device, optional
        "cpu", a torch device, "opencl", a PyOpenCL queue, "gl" or a moderngl context.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        Of the kind that `like`, `device` and `dtype` choose.

    Raises
    ------
    FillValueError
        The dtype cannot hold the value under `cast`.
    ShapeError
        The shape or `order` is wrong, or the value does not broadcast.
    UnsupportedError
        `like` is unknown, or that kind of tensor lacks the dtype.
    DeviceError
        The device is unknown or missing.

    Examples
    --------
    >>> tensorfill.full((2, 3), [255, 128, 0], "uint8")
    array([[255, 128,   0],
           [255, 128,   0]], dtype=uint8)
    """
    is_default = (
        like is None and device is None and order == "C" and "full" in enabled and is_eager()
    )
    if is_default and (result := _native.try_full(shape, fill_value, dtype, cast)) is not None:
        return result
    return _full(shape, fill_value, dtype, order, like, device, cast)


@traceable
def _full(
    shape: Any, fill_value: Any, dtype: Any, order: Order, like: Any, device: Any, cast: Cast
) -> Any:
    if order not in ("C", "F"):
        raise ShapeError(f"order is {quote(order)}", "it must be 'C' or 'F'")
    chosen = None if dtype is None else read_any_dtype(dtype)
    destination, beside = find_destination(like, device, dtype), like if device is None else None
    return full_in(destination, shape, fill_value, chosen, order, cast, beside)


@overload
def full_like(
    x: TensorT,
    /,
    fill_value: Any,
    dtype: NumpyDType = None,
    *,
    order: LikeOrder = "K",
    shape: Any = None,
    cast: Cast = "checked",
) -> TensorT: ...
@overload
def full_like(
    x: Sequence[Any],
    /,
    fill_value: Any,
    dtype: NumpyDType = None,
    *,
    order: LikeOrder = "K",
    shape: Any = None,
    cast: Cast = "checked",
) -> Array: ...
@overload
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: LikeOrder = "K",
    shape: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any: ...
def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    order: LikeOrder = "K",
    shape: Any = None,
    device: Any = None,
    cast: Cast = "checked",
) -> Any:
    """Return a new tensor of the kind, device, shape, dtype and memory order of `x`, filled.

    Parameters
    ----------
    x : tensor or nested sequences
        Its values are not read.
    fill_value : scalar or array-like
        It broadcasts to the result.
    dtype : dtype, optional
        In place of the dtype of `x`.
    order : {"K", "A", "C", "F"}, default "K"
        The memory order, as in `np.full_like`.
    shape : int or sequence of int, optional
        In place of the shape of `x`.
    device : str or device, optional
        In place of the device of `x`.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a value that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        A NumPy array if `x` is a list, a buffer or another container. A subclass of NumPy's
        array is kept, as by `np.full_like`.

    Raises
    ------
    FillValueError, ShapeError, UnsupportedError, DeviceError
        As for `full`.

    Examples
    --------
    >>> tensorfill.full_like(np.arange(3), 2**63 - 1)
    array([9223372036854775807, 9223372036854775807, 9223372036854775807])
    """
    is_default = type(x) is np.ndarray and shape is None and device is None and order == "K"
    if is_default and "full" in enabled and is_eager() and x.flags.c_contiguous:
        result = _native.try_full(x.shape, fill_value, x.dtype if dtype is None else dtype, cast)
        if result is not None:
            return result
    return _full_like(x, fill_value, dtype, order, shape, device, cast)


@traceable
def _full_like(
    x: Any, fill_value: Any, dtype: Any, order: LikeOrder, shape: Any, device: Any, cast: Cast
) -> Any:
    if order not in ("C", "F", "A", "K"):
        raise ShapeError(f"order is {quote(order)}", "it must be 'C', 'F', 'A' or 'K'")
    options = fill_value, dtype, order, shape, device, cast
    owner = find_owner(x) or owner_of(x := as_tensor(x, "x"))
    destination = find_destination(None, device, dtype, x)
    if isinstance(owner, Source):
        result = _filled_like(host().kind, owner.template(x), destination, *options)
        return owner.imitate(x, result) if destination is host() else result
    return _filled_like(owner, x, destination, *options)


def _filled_like(
    owner: Owner,
    x: Any,
    destination: Destination,
    fill_value: Any,
    dtype: Any,
    order: LikeOrder,
    shape: Any,
    device: Any,
    cast: Cast,
) -> Any:
    dtype = owner.dtype(x) if dtype is None else read_any_dtype(dtype)
    is_imitated = shape is None and device is None and owner is destination.kind
    if is_imitated and (result := destination.kind.empty_subclass(x, dtype)) is not None:
        value = read_value(fill_value, dtype, cast, owner=owner)
        destination.kind.backend.fill(result, fit_value(value, owner.shape(x)))
        return result
    sizes = owner.shape(x) if shape is None else read_shape(shape)
    axes: Shape | str = order
    if order in ("A", "K"):
        strides = owner.strides(x)
        axes = _kept_order(strides, owner.shape(x), len(sizes), order) if strides else "C"
    return full_in(destination, sizes, fill_value, dtype, axes, cast, x if device is None else None)


def _kept_order(strides: Shape, shape: Shape, rank: int, order: str) -> Shape | str:
    if order == "K" and rank != len(shape):
        return "C"
    axes = axes_by_stride(
        [step if size > 1 else 0 for step, size in zip(strides, shape, strict=True)]
    )
    moving = [axis for axis in axes if shape[axis] > 1]
    if moving == sorted(moving):
        return "C"
    if moving == sorted(moving, reverse=True):
        return "F"
    return axes if order == "K" else "C"


def read_constant(
    shape: Any, fill_value: Any, dtype: DType | None, cast: Cast, kind: Kind | None = None
) -> tuple[Shape, Operand]:
    """The checked shape of a new tensor, and its value. A dtype's own axes join the shape."""
    sizes = read_shape(shape, 1 if dtype is None else dtype.itemsize)
    while dtype is not None and dtype.shape:
        sizes, dtype = sizes + dtype.shape, dtype.base
    value = read_value(fill_value, dtype, cast, "fill_value", kind, sizes)
    if value.dtype is not dtype and isinstance(value, np.ndarray):  # The value chose its size.
        sizes = read_shape(sizes, value.itemsize)
    return sizes, fit_value(value, sizes) if value.ndim else value


def full_in(
    destination: Destination,
    shape: Any,
    fill_value: Any,
    dtype: DType | None,
    order: Shape | str,
    cast: Cast,
    beside: Any = None,
) -> Any:
    """`order` is "C", "F", or the axes from outermost to innermost.

    A transform such as vmap that follows the tensor `beside` follows the result too.
    """
    (kind, device), dtype = destination.kind.defaults_for_full(fill_value, dtype, destination)
    sizes, value = read_constant(shape, fill_value, dtype, cast, kind)
    if not kind.tracing.has_symbolic_sizes:
        sizes = tuple(map(int, sizes))
    if order == "C" or len(sizes) < 2:
        if beside is not None and kind.tracing.is_intercepted() and find_owner(beside) is kind:
            result = kind.empty_transformed(beside, sizes, dtype_of_operand(value, kind))
            if result is not None:
                kind.backend.fill(result, value)
                return result
        return kind.backend.full(sizes, value, None, device)
    axes = tuple(reversed(range(len(sizes)))) if isinstance(order, str) else order
    return kind.backend.full(sizes, value, axes if len(axes) == len(sizes) else None, device)
