"""Constant padding around one tensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, TargetError, quote
from tensorfill._geometry.regions import Region, check_overlap, padded_shape, split_crops
from tensorfill._geometry.shapes import as_integer
from tensorfill._interop import adapter_for
from tensorfill._interop.base import HOST, Adapter
from tensorfill._ops.arguments import as_tensor, read_integers, read_shape
from tensorfill._ops.fill import value_for, write
from tensorfill._ops.shortcuts import shortcut
from tensorfill._registry import find_kernel
from tensorfill._types import Array, Cast, DType, Shape, Widths
from tensorfill._values.conversion import fit_value


@shortcut("pad_number")
def pad(
    x: Any, /, pad_width: Any, *, fill_value: Any = 0, out: Any = None, cast: Cast = "checked"
) -> Any:
    """`x` with `fill_value` around it. `pad_width` is as in np.pad, and a negative width crops.

    >>> tensorfill.pad(np.array([[1, 2, 3]]), ((0, 1), (1, -1)), fill_value=9)
    array([[9, 1, 2],
           [9, 9, 9]])
    """
    x = as_tensor(x, "x")
    adapter = adapter_for(x)
    source = adapter.pad_source(x)
    if source is None:
        shape, dtype = adapter.shape(x), adapter.dtype(x)
    else:
        shape, dtype = source.shape, source.dtype
    widths = _read_widths(pad_width, shape)
    result_shape = read_shape(padded_shape(shape, widths), dtype.itemsize)
    value = value_for(dtype, fill_value, cast)
    if value.ndim:
        value = fit_value(value, result_shape)
    region = None if out is None else check_out(out, result_shape, dtype)

    if min(map(min, widths), default=0) < 0:
        window, widths = split_crops(shape, widths)
        x, source = (adapter.crop(x, window), None) if source is None else (x, source[window])
    if source is None:
        return adapter.pad(x, widths, value, out)

    kernel = find_kernel("pad", "cpu", dtype)
    if region is not None:
        return _pad_into(out, region, source, widths, value)
    destination = adapter.destination(x, None)
    if destination is HOST:
        return kernel(source, widths, value)
    return destination.publish(
        kernel(source, widths, value, destination.stage(result_shape, dtype))
    )


def _pad_into(out: Any, region: Region, source: Array, widths: Widths, value: Array) -> Any:
    adapter: Adapter = adapter_for(out)
    kernel = find_kernel("pad", "cpu", source.dtype)
    if region.backend == "cpu" and not any(
        np.may_share_memory(region.memory, each) for each in (source, value)
    ):
        kernel(source, widths, value, np.asarray(region.memory))
        adapter.written(out, region)
    else:
        write(adapter, out, region, kernel(source, widths, value))
    return out


def check_out(out: Any, shape: Shape, dtype: DType) -> Region:
    region = adapter_for(out).writable(out)
    if region.shape != shape:
        raise ShapeError(
            f"out has shape {region.shape}, and the result {shape}; they must be equal"
        )
    if region.dtype != dtype:
        raise TargetError(
            f"out is of {region.dtype}, and the result of {dtype}; they must be equal"
        )
    check_overlap(region, (), masked=True)
    return region


def _read_widths(pad_width: Any, shape: Shape) -> Widths:
    rank = len(shape)
    if type(pad_width) is int:
        widths: Widths = ((pad_width, pad_width),) * rank
    elif _are_pairs(pad_width, rank):
        widths = tuple(pad_width)
    elif isinstance(pad_width, Mapping):
        by_axis = [(0, 0)] * rank
        for given, width in pad_width.items():
            if not -rank <= (axis := as_integer(given, "pad_width")) < rank:
                raise ShapeError(f"pad_width names axis {quote(axis)}, and x has {rank} axes")
            (by_axis[axis],) = _broadcast_widths(width, 1)
        widths = tuple(by_axis)
    else:
        widths = _broadcast_widths(pad_width, rank)
    for axis, (size, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        if before + size + after < 0:
            raise ShapeError(
                f"pad_width crops {quote(-before - after)} elements from axis {axis}, "
                f"which has {size}"
            )
    return widths


def _are_pairs(pad_width: Any, rank: int) -> bool:
    return (
        type(pad_width) in (tuple, list)
        and len(pad_width) == rank
        and all(
            type(pair) is tuple and len(pair) == 2 and type(pair[0]) is type(pair[1]) is int
            for pair in pad_width
        )
    )


def _broadcast_widths(pad_width: Any, rank: int) -> Widths:
    given = read_integers(pad_width, "pad_width")
    try:
        pairs = np.broadcast_to(given, (rank, 2))
    except ValueError:
        raise ShapeError(
            f"pad_width has shape {given.shape}; give one width, one (before, after) pair, "
            f"or a pair for each of the {rank} axes, first axis first"
        ) from None
    return tuple(map(tuple, pairs.tolist()))
