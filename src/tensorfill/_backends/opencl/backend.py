"""The back end of PyOpenCL arrays. Work goes on the queue of the array that is written."""

import math
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyopencl.array

from tensorfill._backends.opencl import DTYPES, direct, fill, views
from tensorfill._backends.opencl.devices import named_queue
from tensorfill._backends.opencl.geometry import dense_geometry
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.kind import Destination, Kind, Launcher
from tensorfill._dispatch.primitives import check_dtype
from tensorfill._errors import TargetError, UnsupportedError, Where
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.regions import check_overlap, without_repeats
from tensorfill._types import Array, DType, Operand, Shape, Tensor, Window
from tensorfill._values.conversion import fit_value

# A caller may assign to any of these after a plan was made.
_location = attrgetter("base_data", "offset", "shape", "strides", "dtype", "queue")


class QueueDevice(NamedTuple):
    queue: Any
    allocator: Any = None


class OpenCLBackend(Backend):
    name = "opencl"
    dtypes = DTYPES

    def device(self, x: Tensor) -> QueueDevice:
        return QueueDevice(views.queue_of(x), x.allocator)

    def to_numpy(self, x: Tensor) -> Array:
        return fill.download(views.view_of(x, views.queue_of(x)))

    def view(self, x: Tensor, window: Window) -> Tensor:
        whole = views.view_of(x, views.queue_of(x))
        return whole._replace(geometry=whole.geometry.window(window)).as_array(x.allocator)

    def allocate(self, shape: Shape, dtype: DType, device: QueueDevice) -> Tensor:
        return KIND.allocate(shape, dtype, device, None)

    def fill(self, target: Tensor, value: Array) -> None:
        fill.fill(views.writable_view(target, "the target"), value)

    def copy(self, target: Tensor, source: Tensor) -> None:
        view = views.writable_view(target, "the target")
        fill.copy(view, views.view_of(source, view.queue, "the source"))

    def masked_fill(self, target: Tensor, value: Array, mask: Operand) -> None:
        view = views.writable_view(target, "the target")
        if isinstance(mask, np.ndarray):
            fill.fill(view, value, views.upload(view.queue, without_repeats(mask)))
            return
        chosen = views.view_of(mask, view.queue, "where")
        if mask.dtype == np.int8 and fill.download(chosen).view(np.uint8).max(initial=0) > 1:
            raise UnsupportedError(
                "has an integer other than 0 and 1, as PyOpenCL's `~` gives",
                "invert a mask with `mask == 0`",
                where=Where("where"),
            )
        fill.fill(view, value, chosen)

    def full(self, shape: Shape, value: Array, axes: Shape | None, device: QueueDevice) -> Tensor:
        queue, allocator = device
        return fill.full(queue, shape, value, axes, allocator).as_array(allocator)

    def upload(self, array: Array, device: QueueDevice) -> Tensor:
        return views.upload(device.queue, array).as_array(device.allocator)

    def mask(
        self, shape: Shape, placement: Placement, keep: Array, pad: Array, device: QueueDevice
    ) -> Tensor:
        # A mask that the device cannot hold is refused before the host builds it.
        views.check_size(device.queue, math.prod(shape) * pad.itemsize)
        return super().mask(shape, placement, keep, pad, device)


class OpenCLKind(Kind):
    is_remote = True

    def strides(self, x: Tensor) -> Shape:
        return tuple(map(int, x.strides))

    def own_target(self, x: Tensor) -> tuple[Shape, DType, Shape | None]:
        _, shape, strides, dtype = views.writable_view(x, "the target").geometry
        is_dense = strides == dense_geometry(shape, dtype).strides
        return shape, dtype, None if is_dense else strides

    def may_overlap(self, first: Tensor, second: Tensor) -> bool:
        queue = views.queue_of(first)
        return views.may_overlap(views.view_of(first, queue), views.view_of(second, queue, "x"))

    def try_fill(self, x: Tensor, value: Array, where: Any) -> bool:
        is_on_device = where is None or isinstance(where, pyopencl.array.Array)
        return is_on_device and direct.try_fill(x, value, where)

    def prepare_fill(self, x: Tensor, value: Array, compile_context: Any) -> Launcher:
        check_dtype("fill", self.name, value.dtype, DTYPES)

        def prepare_anew() -> tuple[Any, list[Any], Launcher]:
            shape, dtype, strides = self.own_target(x)
            if dtype != value.dtype:
                raise TargetError(f"the target is now {dtype}", "prepare the fill again")
            check_overlap(shape, strides, dtype.itemsize, fit_value(value, shape).shape, False)
            view = views.writable_view(x, "the target")
            return _location(x), x.events, fill.prepare(view, value, compile_context)

        prepared = prepare_anew()

        def run(wait_for: Any) -> Any:
            nonlocal prepared
            if _location(x) != prepared[0] or x.events is not prepared[1]:
                prepared = prepare_anew()
            return prepared[2](wait_for)

        return run

    def destination(self, device: Any, template: Tensor | None) -> Destination:
        if device is None:
            return Destination(self, self.device(template))
        return Destination(
            self, QueueDevice(named_queue(device) if isinstance(device, str) else device)
        )

    def allocate(
        self, shape: Shape, dtype: DType, device: QueueDevice, axes: Shape | None
    ) -> Tensor:
        check_dtype("allocate", self.name, dtype, DTYPES)
        queue, allocator = device
        return views.allocate(queue, shape, dtype, axes, allocator).as_array(allocator)

    def stage(
        self, shape: Shape, dtype: DType, device: QueueDevice, axes: Shape | None = None
    ) -> Array:
        check_dtype("upload", self.name, dtype, DTYPES)
        views.check_size(device.queue, math.prod(shape) * dtype.itemsize)
        return super().stage(shape, dtype, device)


KIND: Kind = OpenCLKind(OpenCLBackend())
