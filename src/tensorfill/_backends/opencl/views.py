"""Strided views of device memory, checked so that a kernel cannot leave its buffer."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array

from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.errors import DeviceMemoryError, translated
from tensorfill._core.errors import DeviceError, TargetError
from tensorfill._core.types import Array, DType, Shape


class View(NamedTuple):
    queue: Any
    base: Any  # A buffer or an SVM pointer. None where there are no bytes.
    address: int  # Of `base`, if it lies in host memory. Drivers align their own buffers well.
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType
    events: list[Any]  # The array's own list, which all its views share.

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def extent(self) -> tuple[int, int]:
        """The [start, stop) bytes of `base` that hold the elements."""
        start, stop = self.offset, self.offset + self.dtype.itemsize
        for size, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                start += stride * (size - 1)
            else:
                stop += stride * (size - 1)
        return start, stop

    def window(self, slices: tuple[slice, ...]) -> "View":
        """Slices with a step of 1, for the leading axes."""
        offset, shape = self.offset, list(self.shape)
        for axis, part in enumerate(slices):
            start, stop, _ = part.indices(shape[axis])
            offset += start * self.strides[axis]
            shape[axis] = max(stop - start, 0)
        return self._replace(offset=offset, shape=tuple(shape))

    def as_array(self, allocator: Any = None) -> Any:
        return pyopencl.array.Array(
            self.queue,
            self.shape,
            self.dtype,
            allocator=allocator,
            data=self.base,
            offset=self.offset,
            strides=self.strides,
            events=self.events,
        )


def queue_of(x: Any, name: str = "the array") -> Any:
    if x.queue is None:
        raise DeviceError(f"{name} has no queue; give it one with x.with_queue(queue)")
    return x.queue


def _host_address(base: Any) -> int:
    if not isinstance(base, cl.MemoryObjectHolder):
        return int(base.svm_ptr)
    if base.flags & cl.mem_flags.USE_HOST_PTR:
        return int(base.get_host_array((1,), np.uint8).ctypes.data)
    return 0


def view_of(x: Any, queue: Any, name: str = "the array") -> View:
    """A PyOpenCL array, for commands on `queue`."""
    forks.check(queue)
    base = x.base_data if x.nbytes else None
    context = base.context if isinstance(base, cl.MemoryObjectHolder) else x.context
    if context != queue.context:
        raise DeviceError(
            f"{name} belongs to another OpenCL context than the queue that is to use it; "
            "make the arrays and the queue in one context"
        )
    shape, strides = tuple(map(int, x.shape)), tuple(map(int, x.strides))
    address = 0 if base is None else _host_address(base)
    view = View(queue, base, address, int(x.offset), shape, strides, x.dtype, x.events)
    if base is not None:
        start, stop = view.extent()
        if start < 0 or stop > base.size:
            raise TargetError(
                f"{name} spans bytes {start} to {stop} of a buffer of {base.size}; "
                "check its offset, shape and strides"
            )
    return view


def writable_view(x: Any, name: str = "the array") -> View:
    view = view_of(x, queue_of(x, name), name)
    if isinstance(view.base, cl.MemoryObjectHolder) and view.base.flags & cl.mem_flags.READ_ONLY:
        raise TargetError(f"{name} is in a READ_ONLY buffer; use full_like, or a READ_WRITE one")
    return view


def _place(view: View) -> tuple[int, int, int]:
    """The allocation (0 for host memory) and the range of bytes in it."""
    start, stop = view.extent()
    if view.address:
        return 0, view.address + start, view.address + stop
    parent = view.base.associated_memobject
    if parent is None:
        return view.base.int_ptr, start, stop
    return parent.int_ptr, view.base.offset + start, view.base.offset + stop


def may_overlap(first: View, second: View) -> bool:
    if not (first.nbytes and second.nbytes):
        return False
    (owner, start, stop), (other_owner, other_start, other_stop) = _place(first), _place(second)
    return owner == other_owner and start < other_stop and other_start < stop


def dense_strides(shape: Shape, itemsize: int, axes: Shape | None = None) -> tuple[int, ...]:
    """`axes` run outermost to innermost; None is C order."""
    strides, step = [0] * len(shape), itemsize
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def check_size(queue: Any, size: int) -> None:
    forks.check(queue)
    if size > (limit := queue.device.max_mem_alloc_size):
        raise DeviceMemoryError(
            f"{size} bytes are over the limit of {limit} for one buffer on "
            f"{queue.device.name.strip()}; split the array, or use a smaller dtype"
        )


def allocate(
    queue: Any, shape: Shape, dtype: DType, axes: Shape | None = None, allocator: Any = None
) -> View:
    check_size(queue, size := math.prod(shape) * dtype.itemsize)
    base, address = None, 0
    try:
        if size and allocator is not None:
            address = _host_address(base := allocator(size))
        elif size:
            base = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size)
    except cl.Error as error:
        raise translated(error, f"allocate {size} bytes") from error
    strides = dense_strides(shape, dtype.itemsize, axes)
    return View(queue, base, address, 0, shape, strides, dtype, [])


def upload(queue: Any, array: Array) -> View:
    """A copy in C order.

    It is made with the buffer and not by a command, so it waits for nothing in the queue. After
    a non-blocking write, PyOpenCL would block when the write's event is freed.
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
    strides = dense_strides(array.shape, array.itemsize)
    return View(queue, base, 0, 0, array.shape, strides, array.dtype, [])
