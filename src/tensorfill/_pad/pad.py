"""`pad`: its signature, its fast paths and the reading of its arguments."""

from collections.abc import Sequence
from typing import Any, Literal, get_args, overload

import numpy as np

from tensorfill import _native
from tensorfill._arguments.targets import check_out, value_for
from tensorfill._arguments.tensors import read_input
from tensorfill._arguments.values import read_value
from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import host, read_tensor
from tensorfill._errors import UnsupportedError, Where, quote, read_choice
from tensorfill._frameworks.entry import is_eager, traceable
from tensorfill._geometry.borders import EdgeMode
from tensorfill._pad.kernels import Filler, run_pad
from tensorfill._pad.widths import read_constant_values, read_widths
from tensorfill._types import Array, Cast, Tensor, TensorT
from tensorfill._values.conversion import fit_value
from tensorfill._values.inference import widen_for
from tensorfill._values.nested import first_element
from tensorfill._values.rounding import check_cast

Mode = Literal["constant"] | EdgeMode
_EDGE_MODES = get_args(EdgeMode)
_TORCH_MODES = {"replicate": "edge", "circular": "wrap"}


class _Default(int):
    """A 0 that the caller did not give."""


_ZERO = _Default(0)


@overload
def pad(
    x: Any,
    /,
    pad_width: Any,
    mode: Mode = "constant",
    *,
    fill_value: Any = 0,
    constant_values: Any = 0,
    reflect_type: Literal["even"] = "even",
    out: TensorT,
    cast: Cast = "checked",
) -> TensorT: ...
@overload
def pad(
    x: TensorT,
    /,
    pad_width: Any,
    mode: Mode = "constant",
    *,
    fill_value: Any = 0,
    constant_values: Any = 0,
    reflect_type: Literal["even"] = "even",
    out: None = None,
    cast: Cast = "checked",
) -> TensorT: ...
@overload
def pad(
    x: Sequence[Any],
    /,
    pad_width: Any,
    mode: Mode = "constant",
    *,
    fill_value: Any = 0,
    constant_values: Any = 0,
    reflect_type: Literal["even"] = "even",
    out: None = None,
    cast: Cast = "checked",
) -> Array: ...
@overload
def pad(
    x: Any,
    /,
    pad_width: Any,
    mode: Mode = "constant",
    *,
    fill_value: Any = 0,
    constant_values: Any = 0,
    reflect_type: Literal["even"] = "even",
    out: Any = None,
    cast: Cast = "checked",
) -> Any: ...
def pad(
    x: Any,
    /,
    pad_width: Any,
    mode: Mode = "constant",
    *,
    fill_value: Any = _ZERO,
    constant_values: Any = _ZERO,
    reflect_type: Literal["even"] = "even",
    out: Any = None,
    cast: Cast = "checked",
) -> Any:
    """Return `x` with padding around it, as `np.pad` does.

    Parameters
    ----------
    x : tensor or nested sequences
        What is padded.
    pad_width : int, pair, sequence of pairs, or dict
        The widths before and after each axis, first axis first; a dict maps axes to theirs.
        A negative width crops first.
    mode : {"constant", "edge", "reflect", "symmetric", "wrap"}, default "constant"
        As in NumPy, at any rank and width.
    fill_value : scalar or array-like, default 0
        The constant. It broadcasts to the result, so it may be a colour.
    constant_values : scalar, pair or sequence of pairs, optional
        NumPy's form of the constant, in place of `fill_value`: one before and after each axis.
    reflect_type : {"even"}, default "even"
        As in NumPy. Its "odd" computes new values, and is refused.
    out : tensor, optional
        Of exactly the result's shape and dtype. It may overlap `x`.
    cast : {"checked", "exact", "truncate", "saturate"}, default "checked"
        What may happen to a constant that the dtype cannot hold exactly.

    Returns
    -------
    tensor
        `out`, or a new tensor of the kind, device and dtype of `x`. It keeps Fortran order on NumPy
        and OpenCL, and ``channels_last`` on torch.

    Raises
    ------
    ShapeError
        The widths or `out` do not fit, or a copying mode would extend an empty axis.
    FillValueError
        The dtype cannot hold a constant under `cast`.
    TargetError
        `out` is read-only or of another dtype.
    UnsupportedError
        The mode or `reflect_type` is unknown, or a constant is given twice or with a copying mode.

    Examples
    --------
    >>> tensorfill.pad(np.array([[1, 2, 3]]), ((0, 1), (1, -1)), fill_value=9)
    array([[9, 1, 2],
           [9, 9, 9]])
    >>> tensorfill.pad([1, 2, 3], 3, "reflect")
    array([2, 3, 2, 1, 2, 3, 2, 1, 2])
    """
    given = None if type(fill_value) is _Default else [fill_value]
    constants = None if type(constant_values) is _Default else [constant_values]
    is_array = type(x) is np.ndarray and type(mode) is str and "pad" in enabled and is_eager()
    if is_array and constants is None and type(reflect_type) is str and reflect_type == "even":
        result = None
        if mode == "constant":
            result = _native.try_pad(x, pad_width, given[0] if given else 0, out, cast)
        elif given is None and out is None:
            result = _try_pad_edges(x, pad_width, mode, cast)
        if result is not None:
            return result
    return _pad(x, pad_width, mode, given, constants, reflect_type, out, cast)


@traceable
def _pad(
    x: Any,
    pad_width: Any,
    mode: Mode,
    fill_values: list[Any] | None,
    constants: list[Any] | None,
    reflect_type: str,
    out: Any,
    cast: Cast,
) -> Any:
    """The two lists hold the caller's `fill_value` and `constant_values`, or are None."""
    given = fill_values[0] if fill_values else 0
    is_constant = isinstance(mode, str) and mode == "constant" and not constants
    if not is_constant:
        _check_mode(mode, bool(fill_values), bool(constants), cast)
    if not (isinstance(reflect_type, str) and reflect_type == "even"):
        raise UnsupportedError(
            f"is {quote(reflect_type)}, and only 'even' copies elements unchanged",
            "use np.pad for odd reflection",
            where=Where("reflect_type"),
        )
    if type(x) in (list, tuple):
        x = _read_list(x, constants[0] if constants else given, cast)
    kind, x = read_input(x, "x")
    is_simple = is_constant and out is None and "pad" in enabled
    if is_simple and (result := _try_pad_on_host(kind, x, pad_width, given, cast)) is not None:
        return result
    shape, dtype = kind.shape(x), kind.dtype(x)
    widths, padded = read_widths(pad_width, shape, dtype.itemsize)
    filler: Filler = mode
    if is_constant:
        value = value_for(kind, x, given, cast, padded)
        filler = fit_value(value, padded) if value.ndim else value
    elif constants:
        filler = _read_constants(constants[0], kind, x, cast)
    if out is not None:
        check_out(out, padded, dtype)
    return run_pad(kind, x, shape, widths, filler, out)


def _try_pad_edges(x: Array, pad_width: Any, mode: Any, cast: Cast) -> Any:
    """The fast path for a dense NumPy array, a copying mode and widths without crops."""
    if mode not in _EDGE_MODES or type(cast) is not str or cast != "checked" or not x.size:
        return None
    found = _native.try_widths(pad_width, x.shape, x.itemsize, False)
    if found is None or not x.flags.c_contiguous or x.dtype.names is not None:
        return None
    out = _native.empty(found[1], x.dtype)
    return host().kind.backend.pad_edges(x, found[0], mode, out)


def _try_pad_on_host(
    kind: Kind, x: Tensor, pad_width: Any, fill_value: Any, cast: Cast
) -> Tensor | None:
    """The fast path for a framework's dense host memory, a number and widths without crops."""
    source = x if kind.tracing.requires_grad(x) else route_input(kind, x)[1]
    if source is x or not source.flags.c_contiguous:
        return None
    value = _native.try_value(fill_value, source.dtype, cast)
    found = _native.try_widths(pad_width, source.shape, source.itemsize, False)
    if value is None or value.ndim or found is None:
        return None
    (widths, padded), device = found, kind.device(x)
    result = _native.pad(source, widths, value, kind.stage(padded, source.dtype, device))
    return None if result is None else kind.backend.upload(result, device)


def _check_mode(mode: Any, has_fill_value: bool, has_constant_values: bool, cast: Cast) -> None:
    check_cast(cast)
    if isinstance(mode, str) and mode in _TORCH_MODES:
        advice = f"here it is spelled {_TORCH_MODES[mode]!r}"
        raise UnsupportedError(f"is {mode!r}, which is torch's name", advice, where=Where("mode"))
    read_choice(mode, "mode", ("constant", *_EDGE_MODES), UnsupportedError)
    if has_fill_value and has_constant_values:
        raise UnsupportedError("fill_value and constant_values both give the constant", "give one")
    if mode != "constant" and (has_fill_value or has_constant_values):
        name = "fill_value" if has_fill_value else "constant_values"
        raise UnsupportedError(f"{name} is for mode='constant', and mode={mode!r} copies from x")


def _read_list(x: Any, fill_value: Any, cast: Cast) -> Array:
    """A list has no dtype of its own, so it gets one that suits the constant too."""
    array: Array = read_input(x, "x")[1]
    if array.size == 0 and first_element(x) is None:
        return array.astype(read_value(fill_value, None, cast).dtype)
    return array.astype(widen_for(fill_value, array.dtype, read_tensor), copy=False)


def _read_constants(given: Any, kind: Kind, x: Tensor, cast: Cast) -> Filler:
    """Return one value, or a pair for each axis if `constant_values` has several."""
    pairs = read_constant_values(given, len(kind.shape(x)), kind.dtype(x))
    distinct = {id(each): each for pair in pairs for each in pair}
    values = {
        key: value_for(kind, x, each, cast, (), "constant_values") for key, each in distinct.items()
    }
    if len(values) == 1:
        return values.popitem()[1]
    return tuple((values[id(before)], values[id(after)]) for before, after in pairs)
