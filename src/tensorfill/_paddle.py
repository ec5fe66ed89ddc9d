"""Paddle's fill functions and operators."""

import math
import sys
from itertools import chain
from numbers import Integral
from typing import Any

import numpy as np

from tensorfill._arguments.integers import read_integers, read_shape, read_sizes
from tensorfill._arguments.targets import check_out
from tensorfill._arguments.tensors import as_tensor
from tensorfill._arguments.values import read_any_dtype
from tensorfill._batch.ragged import Ragged
from tensorfill._dispatch.registry import load_kind
from tensorfill._dispatch.select import asks_for_its_kind, find_destination, find_owner, owner_of
from tensorfill._errors import DeviceError, FillValueError, ShapeError, UnsupportedError, quote
from tensorfill._fill.fill import fill
from tensorfill._fill.full import full_in
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.shapes import as_integer

# VarType in Paddle's framework.proto. Its newer DataType enum is numbered differently.
_DTYPE_CODES = {
    0: "bool",
    1: "int16",
    2: "int32",
    3: "int64",
    4: "float16",
    5: "float32",
    6: "float64",
    19: "uintp",
    20: "uint8",
    21: "int8",
    22: "bfloat16",
    23: "complex64",
    24: "complex128",
    32: "float8_e4m3fn",
    33: "float8_e5m2",
    36: "uint16",
    37: "uint32",
    38: "uint64",
}


def _spelling(dtype: Any) -> Any:
    if not isinstance(dtype, Integral) or isinstance(dtype, bool):
        return dtype
    if dtype not in _DTYPE_CODES:
        codes = ", ".join(f"{code} ({name})" for code, name in _DTYPE_CODES.items())
        raise UnsupportedError(f"dtype code {quote(dtype)} is no element type", f"they are {codes}")
    return _DTYPE_CODES[int(dtype)]


def _first_element(tensor: Any) -> int:
    sizes = read_integers(tensor, "shape_tensor_list")
    if sizes.size == 0:
        raise ShapeError("shape_tensor_list has an empty tensor", "each gives one size")
    return int(sizes.flat[0])


@untraced
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Any:
    """Return a tensor of `shape` that holds `fill_value`, as `paddle.full` does.

    Parameters
    ----------
    shape : int, sequence of int or tensor
        A sequence may mix ints and tensors of one element.
    fill_value : scalar, str or tensor
        It is stored under ``cast="truncate"``.
    dtype : dtype or int, optional
        Any dtype, or a code of VarType. By default that of `out`, or bool for a bool, complex128
        for a complex number, and Paddle's default dtype for all else, ints included.
    name : str, optional
        Ignored, as it is in Paddle's eager mode.
    out : tensor, optional
        A tensor of that shape and dtype, which is filled and returned.
    device : str or Place, optional
        One of Paddle's places. By default that of the first input tensor, or the CPU.
    requires_grad : bool, default False
        Whether the result needs a gradient.
    pin_memory : bool, default False
        Whether the result is in pinned memory.

    Returns
    -------
    tensor
        Paddle's if an input, the dtype or the device is, or one of the last two options is set.
        Otherwise it is of the first input's kind, or a NumPy array.

    Raises
    ------
    FillValueError
        The dtype cannot hold the value.
    ShapeError, TargetError
        The shape is wrong, or `out` has another shape or dtype.
    UnsupportedError, DeviceError
        Paddle lacks the dtype or the place, or cannot pin memory.

    Examples
    --------
    >>> tensorfill.paddle.full([2], 7)
    array([7., 7.], dtype=float32)
    """
    if out is None:
        inputs = [fill_value, *_parts_of(shape)]
        dtype = _default_dtype(fill_value) if dtype is None else dtype
        return _new(shape, fill_value, dtype, inputs, device, requires_grad, pin_memory)
    if device is not None or requires_grad or pin_memory:
        raise UnsupportedError(
            "device, requires_grad and pin_memory describe a new tensor", "leave them out, or out"
        )
    chosen = owner_of(out).dtype(out) if dtype is None else read_any_dtype(_spelling(dtype))
    check_out(out, read_shape(shape), chosen)
    return fill(out, fill_value, cast="truncate")


@untraced
def full_like(
    x: Any,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Any:
    """Return a tensor of the shape of `x` that holds `fill_value`, as `paddle.full_like` does.

    Parameters
    ----------
    x : tensor
        Its values are not read.
    fill_value, name, requires_grad, pin_memory : optional
        As for `paddle.full`.
    dtype, device : optional
        As for `paddle.full`, but by default those of `x`.

    Returns
    -------
    tensor
        In C order, and of the kind that `paddle.full` would choose.

    Raises
    ------
    FillValueError, UnsupportedError, DeviceError
        As for `paddle.full`.

    Examples
    --------
    >>> tensorfill.paddle.full_like(np.arange(2), 2**53 + 1)
    array([9007199254740993, 9007199254740993])
    """
    owner = owner_of(x := as_tensor(x, "x"))
    dtype = owner.dtype(x) if dtype is None else dtype
    inputs = [x, fill_value]
    return _new(owner.shape(x), fill_value, dtype, inputs, device, requires_grad, pin_memory)


def _default_dtype(fill_value: Any) -> str:
    if isinstance(fill_value, bool | np.bool):
        return "bool"
    if isinstance(fill_value, complex | np.complexfloating):
        return "complex128"
    paddle = sys.modules.get("paddle")
    return "float32" if paddle is None else str(paddle.get_default_dtype())


def _new(
    shape: Any,
    value: Any,
    dtype: Any,
    inputs: list[Any],
    device: Any,
    requires_grad: bool,
    pin_memory: bool,
) -> Any:
    is_on_host = device is None or (type(device) is str and device == "cpu")
    if is_on_host and not (requires_grad or pin_memory):
        return _constant(shape, value, dtype, None, device, inputs, force_cpu=False)
    # Here "cuda" and "xpu" are Paddle's places, and not torch's devices.
    kind = load_kind("paddle")
    destination = kind.destination(device, next(filter(_is_paddles, inputs), None))
    assert destination is not None
    if pin_memory and kind.tracing.is_host(destination.device):
        raise DeviceError("Paddle pins memory only for a device", "give one, such as 'gpu:0'")
    result = full_in(destination, shape, value, read_any_dtype(_spelling(dtype)), "C", "truncate")
    result = result.pin_memory() if pin_memory else result
    if requires_grad:
        result.stop_gradient = False
    return result


@untraced
def fill_constant(
    *,
    shape: Any = (),
    value: Any = 0.0,
    dtype: Any = 5,
    shape_tensor: Any = None,
    shape_tensor_list: Any = (),
    str_value: str = "",
    value_tensor: Any = None,
    force_cpu: bool = False,
    like: Any = None,
    device: Any = None,
) -> Any:
    """Return a constant tensor, as Paddle's `fill_constant` operator does.

    Parameters
    ----------
    shape : sequence of int
        The shape, unless one of the next two is given.
    value : scalar, default 0.0
        The value under ``cast="truncate"``, unless `value_tensor` or `str_value` is given.
    dtype : int or dtype, default 5
        A code of Paddle's VarType, where 5 is float32, or any dtype.
    shape_tensor : tensor, optional
        The shape. It comes before `shape_tensor_list`.
    shape_tensor_list : sequence of tensors, optional
        One size in each.
    str_value : str, optional
        The value as text, which keeps all digits of a large integer.
    value_tensor : tensor, optional
        One element. It comes before `str_value`.
    force_cpu : bool, default False
        Whether the result is in host memory whatever the device.
    like, device : optional
        As for `tensorfill.full`. By default those of the first input that is Paddle's, or else
        of the first input tensor that is not NumPy's.

    Returns
    -------
    tensor
        The constant.

    Raises
    ------
    FillValueError, ShapeError, DeviceError
        As for `full`.
    UnsupportedError
        The dtype's code is unknown.

    Examples
    --------
    >>> from tensorfill import paddle
    >>> paddle.fill_constant(shape=[2], str_value="9007199254740993", dtype=3)
    array([9007199254740993, 9007199254740993])
    """
    inputs = list(filter(_is_paddles, [value, *_parts_of(shape)]))
    if value_tensor is not None:
        value = as_tensor(value_tensor, "value_tensor")
        if math.prod(given := owner_of(value).shape(value)) != 1:
            raise FillValueError(f"value_tensor has shape {given}", "it must have one element")
        inputs.append(value)
    elif str_value:
        value = str_value
    if shape_tensor is not None:
        shape = shape_tensor
        inputs.append(shape_tensor)
    elif shape_tensor_list is not None and len(shape_tensor_list):
        shape = [_first_element(tensor) for tensor in shape_tensor_list]
        inputs.extend(shape_tensor_list)
    return _constant(shape, value, dtype, like, device, inputs, force_cpu)


@untraced
def fill_constant_batch_size_like(
    x: Any,
    /,
    *,
    shape: Any,
    value: Any = 0.0,
    dtype: Any = 5,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    like: Any = None,
    device: Any = None,
) -> Any:
    """Return a constant tensor of `shape`, with one size taken from `x`.

    Parameters
    ----------
    x : tensor or Ragged
        For a Ragged or a tensor with a LoD, size 0 is the number of sequences in its last level.
    shape : sequence of int
        The shape. Its entry `output_dim_idx` is replaced.
    value, dtype, like, device : optional
        As for `fill_constant`.
    input_dim_idx, output_dim_idx : int, default 0
        The axis of `x` that gives the size, and the axis of the result that gets it.

    Returns
    -------
    tensor
        By default of the kind and device of `x`.

    Raises
    ------
    ShapeError
        An index is out of range, or the shape is wrong.
    FillValueError, UnsupportedError, DeviceError
        As for `fill_constant`.

    Examples
    --------
    >>> from tensorfill import paddle
    >>> ragged = tensorfill.Ragged(np.zeros((5, 7)), [0, 2, 5])
    >>> paddle.fill_constant_batch_size_like(ragged, shape=[-1, 3], value=1.5).shape
    (2, 3)
    """
    tensor = x.values if isinstance(x, Ragged) else as_tensor(x, "x")
    given, sizes = list(owner_of(tensor).shape(tensor)), list(read_sizes(shape))
    if levels := x.offsets if isinstance(x, Ragged) else owner_of(tensor).offsets(tensor):
        given[0] = len(levels[-1]) - 1
    source = _index(input_dim_idx, "input_dim_idx", "x", len(given))
    sizes[_index(output_dim_idx, "output_dim_idx", "shape", len(sizes))] = given[source]
    inputs = [tensor, *filter(_is_paddles, [value, *_parts_of(shape)])]
    return _constant(sizes, value, dtype, like, device, inputs, force_cpu=False)


def _index(given: Any, name: str, owner: str, rank: int) -> int:
    index = as_integer(given, name)
    if not 0 <= index < rank:
        raise ShapeError(f"{name} is {quote(index)}, and {owner} has {rank} axes, counted from 0")
    return index


def _is_paddles(x: Any) -> bool:
    return (owner := find_owner(x)) is not None and owner.name == "paddle"


def _parts_of(shape: Any) -> list[Any]:
    return list(shape) if isinstance(shape, list | tuple) else [shape]


def _template(inputs: list[Any]) -> Any:
    """The input that the result is like: Paddle's first, or the first that is not NumPy's."""
    return next(chain(filter(_is_paddles, inputs), filter(asks_for_its_kind, inputs)), None)


def _constant(
    shape: Any, value: Any, dtype: Any, like: Any, device: Any, inputs: list[Any], force_cpu: bool
) -> Any:
    spelling = _spelling(dtype)
    device = "cpu" if force_cpu else device
    destination = find_destination(like, device, spelling, _template(inputs))
    chosen = None if spelling is None else read_any_dtype(spelling)
    return full_in(destination, shape, value, chosen, "C", "truncate")
