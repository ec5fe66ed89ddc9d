"""The usual fill, with its checks remembered by layout: they would take as long as a GPU needs
for 100 MiB. Anything unusual or wrong is declined, and left to the general path."""

from functools import lru_cache
from typing import Any

import pyopencl as cl

from tensorfill import _native
from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.layouts import Layout, dense_layout
from tensorfill._backends.opencl.programs import Style, program_for
from tensorfill._backends.opencl.tiling import PATTERN_BYTES, WIDEST_CELL, Launch, as_pattern, plan
from tensorfill._backends.opencl.views import MASK_TYPES, read_layout
from tensorfill._errors import TargetError
from tensorfill._geometry.regions import Region, check_overlap
from tensorfill._types import DType, Shape

_UNUSUAL_FLAGS = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR

# An array's offset, shape, strides and dtype, and its buffer's size.
Placement = tuple[int, Shape, tuple[int, ...], DType, int]


def _placement(x: Any, context: Any) -> Placement | None:
    base = x.base_data
    if not isinstance(base, cl.MemoryObjectHolder):
        return None
    is_usual = base.context == context and not base.flags & _UNUSUAL_FLAGS
    return (x.offset, x.shape, x.strides, x.dtype, base.size) if is_usual else None


def _are_apart(first: Any, second: Any) -> bool:
    is_whole = first.associated_memobject is second.associated_memobject is None
    return is_whole and first.int_ptr != second.int_ptr


def _layout_inside(placement: Placement) -> Layout | None:
    layout, start, stop = read_layout(*placement[:-1])
    return layout if 0 <= start < stop <= placement[-1] else None


@lru_cache(maxsize=1024)
def _launches(
    style: Style, placement: Placement, value_shape: Shape, where: Placement | None, threshold: int
) -> tuple[Launch, ...]:
    target, mask = _layout_inside(placement), where and _layout_inside(where)
    if target is None or value_shape not in ((), target.shape[-1:]):
        return ()
    if where and not (mask and mask.shape == target.shape and mask.dtype.type in MASK_TYPES):
        return ()
    try:
        region = Region("opencl", None, target.shape, target.dtype, target.strides)
        check_overlap(region, value_shape, where is not None)
    except TargetError:
        return ()
    source = dense_layout(value_shape, target.dtype)
    return plan(style, target, source, mask, WIDEST_CELL, source.nbytes, True, threshold)


def fill_number(x: Any, number: Any, where: Any, cast: Any) -> bool:
    """`x` and `where`, which may be None, are PyOpenCL arrays. `number` may be a row of them."""
    value = _native.common_value(number, x.dtype, cast)
    if value is None or value.nbytes > PATTERN_BYTES or (queue := x.queue) is None:
        return False
    program, context = program_for(queue), queue.context
    if (placement := _placement(x, context)) is None:
        return False
    mask, mask_placement, histories = None, None, [x.events]
    if where is not None:
        mask, mask_placement = where.base_data, _placement(where, context)
        if mask_placement is None or not _are_apart(mask, x.base_data):
            return False
        histories.append(where.events)
    threshold = _native.streaming_threshold()
    if not (
        launches := _launches(program.style, placement, value.shape, mask_placement, threshold)
    ):
        return False
    arguments = x.base_data, None, mask, as_pattern(value.tobytes())
    submit(queue, program.commands(launches, arguments), histories)
    return True
