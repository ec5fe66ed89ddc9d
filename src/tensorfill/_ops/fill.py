"""Fills of existing tensors, at once or from a plan."""

from typing import Any, TypeVar

import numpy as np

from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Region, check_overlap
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._interop import adapter_for
from tensorfill._interop.base import Adapter, Launcher
from tensorfill._interop.host import MASKED
from tensorfill._ops.arguments import as_tensor, read_value
from tensorfill._ops.shortcuts import shortcut
from tensorfill._registry import find_kernel
from tensorfill._types import Array, Cast, DType
from tensorfill._values.conversion import fit_value
from tensorfill._values.inference import is_open
from tensorfill._values.rounding import check_cast

Target = TypeVar("Target")


@shortcut("fill_number")
def fill(x: Target, /, fill_value: Any, *, where: Any = None, cast: Cast = "checked") -> Target:
    """Store `fill_value` in every element of `x`, or in those that `where` selects; return `x`.

    `x` is any strided view, so a window is a slice. No other byte is written, and a call that
    raises has written nothing.

    >>> x = np.zeros((2, 4), "int8")
    >>> _ = tensorfill.fill(x[:, 1:], 7, where=[True, False, True])
    >>> x
    array([[0, 7, 0, 7],
           [0, 7, 0, 7]], dtype=int8)
    """
    adapter = adapter_for(x)
    if adapter.fill_number(x, fill_value, where, cast):
        return x
    region = adapter.writable(x)
    if adapter is MASKED and fill_value is np.ma.masked:
        check_cast(cast)
        mask = _mask_for(adapter, region, True if where is None else where)
        region.memory[np.broadcast_to(mask, region.shape)] = fill_value
        return x
    value = value_for(region.dtype, fill_value, cast)
    if region.backend == "cpu" and region.memory is not x:
        region = adapter.writable(x)  # The value's own code, such as __index__, may have moved it.
    write(adapter, x, region, value, None if where is None else _mask_for(adapter, region, where))
    return x


def value_for(dtype: DType, fill_value: Any, cast: Cast) -> Array:
    """The value for a tensor that exists, whose dtype cannot adapt to it."""
    value = read_value(fill_value, dtype, cast)
    if value.dtype != dtype and is_open(dtype):
        raise TargetError(f"the tensor's {dtype} has no size or unit to hold the value")
    return value


def _apart_from(array: Array, region: Region) -> Array:
    """A value or mask inside the target would change while it is being read."""
    target = region.memory
    is_inside = isinstance(target, np.ndarray) and np.may_share_memory(array, target)
    return array.copy() if is_inside else array


def _mask_for(adapter: Adapter, region: Region, where: Any) -> Any:
    where = as_tensor(where, "where")
    mask_adapter = adapter_for(where)
    if mask_adapter is adapter and (resident := adapter.resident_mask(where, region)) is not None:
        return resident
    mask = mask_adapter.to_host(where)
    if mask.dtype not in (np.bool, np.uint8) and mask.size:
        raise UnsupportedError(f"where is of {mask.dtype}; give booleans, such as `where != 0`")
    check_broadcast(mask.shape, region.shape, "where")
    mask = mask.view(bool) if mask.size else np.empty(mask.shape, bool)
    return adapter.place_mask(_apart_from(mask, region), region)


def write(adapter: Adapter, x: Any, region: Region, value: Array, mask: Any = None) -> None:
    """Check a value of the region's dtype against its shape, and run the kernel."""
    if value.ndim:
        value = fit_value(value, region.shape)
    if value.base is not None or value.ndim:
        value = _apart_from(value, region)
    check_overlap(region, value.shape, mask is not None)
    if mask is None:
        find_kernel("fill", region.backend, region.dtype, region.layout)(region.memory, value)
    else:
        kernel = find_kernel("masked_fill", region.backend, region.dtype, region.layout)
        kernel(region.memory, value, mask)
    adapter.written(x, region)


class FillPlan:
    """A fill that has been checked and compiled. `prepare_fill` makes one.

    It keeps its target alive, and follows it if the target is resized.

    >>> x = np.zeros(2)
    >>> plan = tensorfill.prepare_fill(x, "-inf")
    >>> plan.run()
    >>> x
    array([-inf, -inf])
    """

    __module__ = "tensorfill"
    __slots__ = ("_launch",)

    def __init__(self, launch: Launcher) -> None:
        self._launch = launch

    def run(self, *, wait_for: Any = None) -> Any:
        """Fill the target, after the OpenCL events in `wait_for`. OpenCL returns the event.

        >>> tensorfill.prepare_fill(bytearray(4), 255).run()
        """
        return self._launch(wait_for)


def prepare_fill(
    x: Any, /, fill_value: Any, *, cast: Cast = "checked", compile_context: Any = None
) -> FillPlan:
    """Do a fill's checks and compiling now, and write nothing until the plan runs.

    >>> x = np.zeros(3, "uint8")
    >>> plan = tensorfill.prepare_fill(x, 9)
    >>> x.sum()
    np.uint64(0)
    """
    adapter = adapter_for(x)
    region = adapter.writable(x)
    value = fit_value(value_for(region.dtype, fill_value, cast), region.shape).copy()
    check_overlap(region, value.shape, masked=False)
    kernel = find_kernel("fill", region.backend, region.dtype, region.layout)
    if (launch := adapter.prepare(x, value, compile_context)) is not None:
        return FillPlan(launch)
    # The CPU kernel reads an array's pointer and shape anew, and checks what may have changed.
    is_direct = type(x) is np.ndarray and value.ndim == 0

    def run(wait_for: Any) -> None:
        if wait_for:
            raise UnsupportedError(f"wait_for is for OpenCL arrays, not for {adapter.name}")
        if is_direct:
            kernel(x, value)
            return
        current = adapter.writable(x)
        if current.dtype != value.dtype:
            raise TargetError(f"the target is now {current.dtype}; prepare the fill again")
        write(adapter, x, current, value)

    return FillPlan(run)
