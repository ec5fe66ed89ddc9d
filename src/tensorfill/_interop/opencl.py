"""PyOpenCL arrays. Work goes on the queue of the array that is written."""

import math
from operator import attrgetter
from typing import Any

import pyopencl.array

from tensorfill._backends.opencl import fill, views
from tensorfill._backends.opencl.devices import named_queue
from tensorfill._backends.opencl.layouts import dense_layout
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Region, check_overlap, without_repeats
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._interop.base import Adapter, Destination, Launcher
from tensorfill._registry import KERNELS, find_kernel
from tensorfill._types import Array, DType, Shape, Widths
from tensorfill._values.conversion import fit_value

# A caller may assign to any of these after a plan was made.
_placement = attrgetter("base_data", "offset", "shape", "strides", "dtype", "queue")


class OpenCLDestination(Destination):
    def __init__(self, queue: Any, allocator: Any = None) -> None:
        self.queue = queue
        self.allocator = allocator

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        kernel = find_kernel("full", "opencl", value.dtype)
        return kernel(self.queue, shape, value, axes, self.allocator).as_array(self.allocator)

    def stage(self, shape: Shape, dtype: DType) -> Array:
        find_kernel("full", "opencl", dtype)
        views.check_size(self.queue, math.prod(shape) * dtype.itemsize)
        return super().stage(shape, dtype)

    def publish(self, array: Array) -> Any:
        find_kernel("full", "opencl", array.dtype)
        return views.upload(self.queue, array).as_array(self.allocator)


class OpenCLAdapter(Adapter):
    name = "opencl"

    def to_host(self, x: Any) -> Array:
        return fill.download(views.view_of(x, views.queue_of(x)))

    def shape(self, x: Any) -> Shape:
        return tuple(map(int, x.shape))

    def dtype(self, x: Any) -> DType:
        dtype: DType = x.dtype
        return dtype

    def strides(self, x: Any) -> tuple[int, ...]:
        return tuple(map(int, x.strides))

    def destination(self, x: Any, device: Any) -> OpenCLDestination:
        if device is None:
            return OpenCLDestination(views.queue_of(x), x.allocator)
        return OpenCLDestination(named_queue(device) if isinstance(device, str) else device)

    def writable(self, x: Any) -> Region:
        view = views.writable_view(x, "the target")
        _, shape, strides, dtype = view.layout
        is_dense = strides == dense_layout(shape, dtype).strides  # Then nothing can overlap.
        return Region("opencl", view, shape, dtype, None if is_dense else strides)

    def fill_number(self, x: Any, number: Any, where: Any, cast: Any) -> bool:
        is_resident = where is None or isinstance(where, pyopencl.array.Array)
        return is_resident and KERNELS["fill_number", "opencl"](x, number, where, cast)

    def resident_mask(self, where: Any, region: Region) -> views.View:
        if where.dtype.type not in views.MASK_TYPES and where.size:
            raise UnsupportedError(
                f"where is of {where.dtype}; give booleans, such as `where != 0`"
            )
        check_broadcast(self.shape(where), region.shape, "where")
        return views.view_of(where, region.memory.queue, "where")

    def place_mask(self, mask: Array, region: Region) -> views.View:
        return views.upload(region.memory.queue, without_repeats(mask))

    def prepare(self, x: Any, value: Array, compile_context: Any) -> Launcher:
        def prepare_anew() -> tuple[Any, list[Any], Launcher]:
            region = self.writable(x)
            if region.dtype != value.dtype:
                raise TargetError(f"the target is now {region.dtype}; prepare the fill again")
            check_overlap(region, fit_value(value, region.shape).shape, masked=False)
            return _placement(x), x.events, fill.prepare(region.memory, value, compile_context)

        prepared = prepare_anew()

        def run(wait_for: Any) -> Any:
            nonlocal prepared
            if _placement(x) != prepared[0] or x.events is not prepared[1]:
                prepared = prepare_anew()
            return prepared[2](wait_for)

        return run

    def pad_source(self, x: Any) -> None:
        return None

    def pad(self, x: Any, widths: Widths, value: Array, out: Any) -> Any:
        kernel = find_kernel("pad", "opencl", value.dtype)
        if out is None:
            source = views.view_of(x, views.queue_of(x))
            return kernel(source, widths, value, None, x.allocator).as_array(x.allocator)
        if not isinstance(out, pyopencl.array.Array):
            raise UnsupportedError(
                f"out is a {type(out).__name__}, and x is on an OpenCL device; "
                "give a PyOpenCL array as out, or pad x.get()"
            )
        target = views.writable_view(out, "out")
        kernel(views.view_of(x, target.queue, "x"), widths, value, target, None)
        return out


ADAPTER = OpenCLAdapter()
