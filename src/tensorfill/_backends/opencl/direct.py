"""The fast path of an OpenCL fill. It remembers its checks and launches by the array's geometry.

Checking anew takes as long as a GPU needs to fill 100 MiB.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import pyopencl as cl

from tensorfill import _native
from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.geometry import Geometry, dense_geometry
from tensorfill._backends.opencl.programs import Style, program_for
from tensorfill._backends.opencl.tiling import (
    PATTERN_BYTES,
    WIDEST_CELL,
    Launch,
    as_pattern,
    plan_launches,
)
from tensorfill._backends.opencl.views import read_geometry
from tensorfill._types import Array, DType, Shape

_UNCHECKED_MASKS = (np.dtype(np.bool), np.dtype(np.uint8))
_RESTRICTING_FLAGS = cl.mem_flags.READ_ONLY | cl.mem_flags.WRITE_ONLY | cl.mem_flags.USE_HOST_PTR

# An array's offset, shape, strides and dtype, and its buffer's size.
Location = tuple[int, Shape, tuple[int, ...], DType, int]


def _location(x: Any, context: Any) -> Location | None:
    base = x.base_data
    if not isinstance(base, cl.MemoryObjectHolder):
        return None
    is_unrestricted = base.context == context and not base.flags & _RESTRICTING_FLAGS
    return (x.offset, x.shape, x.strides, x.dtype, base.size) if is_unrestricted else None


def _are_apart(first: Any, second: Any) -> bool:
    is_whole = first.associated_memobject is second.associated_memobject is None
    return is_whole and first.int_ptr != second.int_ptr


def _geometry_inside(location: Location) -> Geometry | None:
    geometry, start, stop = read_geometry(*location[:-1])
    return geometry if 0 <= start < stop <= location[-1] else None


@lru_cache(maxsize=1024)
def _launches(
    style: Style, location: Location, value_shape: Shape, where: Location | None, threshold: int
) -> tuple[Launch, ...]:
    target, mask = _geometry_inside(location), where and _geometry_inside(where)
    if target is None or value_shape not in ((), target.shape[-1:]):
        return ()
    if where and not (mask and mask.shape == target.shape and mask.dtype in _UNCHECKED_MASKS):
        return ()
    itemsize, is_masked = target.dtype.itemsize, where is not None
    if _native.elements_collide(target.shape, target.strides, itemsize, value_shape, is_masked):
        return ()
    source = dense_geometry(value_shape, target.dtype)
    return plan_launches(style, target, source, mask, WIDEST_CELL, source.nbytes, True, threshold)


def try_fill(x: Any, value: Array, where: Any) -> bool:
    """Enqueue the fill of a PyOpenCL array with one element or a short row, under a mask of its
    own shape or None. Return False, having done nothing, for other input and for any mistake."""
    if value.nbytes > PATTERN_BYTES or value.dtype.hasobject or (queue := x.queue) is None:
        return False
    program, context = program_for(queue), queue.context
    if (location := _location(x, context)) is None:
        return False
    mask, mask_location, histories = None, None, [x.events]
    if where is not None:
        mask, mask_location = where.base_data, _location(where, context)
        if mask_location is None or not _are_apart(mask, x.base_data):
            return False
        histories.append(where.events)
    threshold = _native.streaming_threshold()
    if not (launches := _launches(program.style, location, value.shape, mask_location, threshold)):
        return False
    arguments = x.base_data, None, mask, as_pattern(value.tobytes())
    submit(queue, program.commands(launches, arguments), histories)
    return True
