"""Strided views of device memory, checked so that a kernel cannot leave its buffer."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array

from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.errors import DeviceMemoryError, translated
from tensorfill._backends.opencl.geometry import Geometry, dense_geometry
from tensorfill._errors import DeviceError, TargetError
from tensorfill._types import Array, DType, Shape

_READ_ONLY, _USE_HOST_PTR = cl.mem_flags.READ_ONLY, cl.mem_flags.USE_HOST_PTR


class View(NamedTuple):
    queue: Any
    base: Any  # This is a buffer or an SVM pointer, or None if the view has no bytes.
    address: int  # This is `base`'s host address, or 0 for memory that the driver has aligned.
    geometry: Geometry
    events: list[Any]  # This is the array's own list, which all its views share.

    def as_array(self, allocator: Any = None) -> Any:
        offset, shape, strides, dtype = self.geometry
        return pyopencl.array.Array(
            self.queue,
            shape,
            dtype,
            allocator=allocator,
            data=self.base,
            offset=offset,
            strides=strides,
            events=self.events,
        )


def queue_of(x: Any, name: str = "the array") -> Any:
    if x.queue is None:
        raise DeviceError(f"{name} has no queue", "give it one with x.with_queue(queue)")
    return x.queue


def _host_address(base: Any, flags: int) -> int:
    if not isinstance(base, cl.MemoryObjectHolder):
        return int(base.svm_ptr)
    return int(base.get_host_array((1,), np.uint8).ctypes.data) if flags & _USE_HOST_PTR else 0


@lru_cache(maxsize=1024)
def read_geometry(
    offset: int, shape: Shape, strides: tuple[int, ...], dtype: DType
) -> tuple[Geometry, int, int]:
    """Return the geometry and the start and stop of its bytes, all in Python ints.

    PyOpenCL keeps whatever integers it was given, and NumPy's would overflow.
    """
    geometry = Geometry(int(offset), tuple(map(int, shape)), tuple(map(int, strides)), dtype)
    return geometry, *(geometry.extent() if geometry.nbytes else (0, 0))


def view_of(x: Any, queue: Any, name: str = "the array", *, is_written: bool = False) -> View:
    """Return a checked view of the PyOpenCL array `x`, for commands on `queue`."""
    forks.check(queue)
    geometry, start, stop = read_geometry(x.offset, x.shape, x.strides, x.dtype)
    base = x.base_data if stop > start else None
    is_buffer = isinstance(base, cl.MemoryObjectHolder)
    context, flags = (x.base_data.context, x.base_data.flags) if is_buffer else (x.context, 0)
    if context != queue.context:
        raise DeviceError(
            f"{name} belongs to another OpenCL context than the queue that is to use it",
            "make the arrays and the queue in one context",
        )
    if base is None:
        return View(queue, None, 0, geometry, x.events)
    if start < 0 or stop > base.size:
        raise TargetError(
            f"{name} spans bytes {start} to {stop} of a buffer of {base.size}",
            "check its offset, shape and strides",
        )
    if is_written and flags & _READ_ONLY:
        raise TargetError(f"{name} is in a READ_ONLY buffer", "use full_like, or a READ_WRITE one")
    return View(queue, base, _host_address(base, flags), geometry, x.events)


def writable_view(x: Any, name: str) -> View:
    return view_of(x, queue_of(x, name), name, is_written=True)


def is_write_only(base: Any) -> bool:
    return isinstance(base, cl.MemoryObjectHolder) and bool(base.flags & cl.mem_flags.WRITE_ONLY)


def _allocation(view: View) -> tuple[int, int]:
    """Return the handle of the outermost buffer, or 0 for host memory, and `base`'s start in it."""
    if view.address:
        return 0, view.address
    parent = view.base.associated_memobject
    return (view.base.int_ptr, 0) if parent is None else (parent.int_ptr, view.base.offset)


def may_overlap(first: View, second: View) -> bool:
    """Return whether one kernel must not write through one view while it reads the other."""
    if first.base is None or second.base is None:
        return False
    (owner, origin), (other_owner, other_origin) = _allocation(first), _allocation(second)
    if owner != other_owner:
        return False
    (start, stop), (other_start, other_stop) = first.geometry.extent(), second.geometry.extent()
    are_buffers = all(isinstance(view.base, cl.MemoryObjectHolder) for view in (first, second))
    if are_buffers and first.base.int_ptr != second.base.int_ptr:
        # OpenCL leaves two buffers over the same memory undefined, whichever bytes are touched.
        start, stop, other_start, other_stop = 0, first.base.size, 0, second.base.size
    return origin + start < other_origin + other_stop and other_origin + other_start < origin + stop


def check_size(queue: Any, size: int) -> None:
    forks.check(queue)
    if size > (limit := queue.device.max_mem_alloc_size):
        raise DeviceMemoryError(
            f"{size} bytes are over the limit of {limit} for one buffer on "
            f"{queue.device.name.strip()}",
            "split the array, or use a smaller dtype",
        )


def allocate(
    queue: Any, shape: Shape, dtype: DType, axes: Shape | None = None, allocator: Any = None
) -> View:
    check_size(queue, size := math.prod(shape) * dtype.itemsize)
    base, address = None, 0
    try:
        if size and allocator is not None:
            base = allocator(size)
            flags = getattr(base, "flags", 0)
            if isinstance(base, cl.MemoryObjectHolder) and flags & _READ_ONLY:
                base = None  # No kernel may write it, so the result gets a buffer of its own.
            else:
                address = _host_address(base, flags)
        if size and base is None:
            base = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
    except cl.Error as error:
        raise translated(error, f"allocate {size} bytes") from error
    return View(queue, base, address, dense_geometry(shape, dtype, axes), [])


def upload(queue: Any, array: Array) -> View:
    """Return a copy of a host array on the device, in C order.

    The data is copied as the buffer is made and not by a command, so nothing in the queue is waited
    for. After a non-blocking write, PyOpenCL would block when the write's event is freed.
    """
    check_size(queue, array.nbytes)
    base = None
    if array.nbytes:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        try:
            base = cl.Buffer(queue.context, flags, hostbuf=data)
        except cl.Error as error:
            raise translated(error, f"upload {array.nbytes} bytes") from error
    return View(queue, base, 0, dense_geometry(array.shape, array.dtype), [])
