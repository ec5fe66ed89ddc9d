"""Which Paddle tensors are ordinary host memory, which may be written, and where new ones go."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import paddle

from tensorfill import _native
from tensorfill._backends.paddle import tensors
from tensorfill._backends.paddle.backend import PaddleBackend, PaddleTracing
from tensorfill._dispatch.items import ItemSequence
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.owner import Source
from tensorfill._errors import Advice, DeviceError, ShapeError, TargetError, quote
from tensorfill._types import Array, Device, DType, Shape, Tensor


def _offsets_of(dense: Any) -> tuple[Array, ...]:
    """The LoD of a DenseTensor. Paddle checks it when it is set, but not after a reshape."""
    levels = tuple(np.array(level, np.int64) for level in dense.lod())
    if levels and [levels[-1][-1]] != dense.shape()[:1]:
        raise ShapeError(
            f"the tensor has shape {tuple(dense.shape())}, and its LoD ends at {levels[-1][-1]}",
            "set a LoD that ends at the number of rows",
        )
    return levels


def _read_place(device: Any) -> Device:
    """Paddle has no public parser of a place, but says where an empty tensor went."""
    try:
        place = paddle.empty([0], device=device).place
    except (RuntimeError, ValueError, OSError, AttributeError) as error:
        known = ", ".join(map(repr, ["cpu", *paddle.device.get_available_device()]))
        raise DeviceError(f"Paddle cannot use device {quote(device)}", f"it has {known}") from error
    return tensors.CPU if place.is_cpu_place() else place


class PaddleKind(Kind):
    def rows(self, x: Tensor) -> Iterable[Tensor]:
        return super().rows(x) if 0 in self.shape(x) else list(x.unbind())

    def strides(self, x: Tensor) -> Shape | None:
        return None if x.is_contiguous() else tuple(x.stride())

    def offsets(self, x: Tensor) -> tuple[Array, ...]:
        tensors.check_readable(x)
        return _offsets_of(x.get_tensor())

    def host_view(self, x: Tensor) -> Array | None:
        tensors.check_readable(x)
        is_plain = tensors.is_host(x.place) and not tensors.is_live(x)
        return tensors.memory_of(x) if is_plain else None

    host_target = host_view

    def note_write(self, x: Tensor) -> None:
        tensors.note_write(x)

    def own_target(self, x: Tensor) -> tuple[Shape, DType, Shape | None]:
        if tensors.is_live(x) and x.is_leaf:
            raise TargetError(
                "the tensor is a leaf that needs a gradient",
                Advice("pass copy=True", "copy"),
                "use paddle.no_grad()",
            )
        dtype, steps = self.dtype(x), self.strides(x)
        return self.shape(x), dtype, steps and tuple(step * dtype.itemsize for step in steps)

    def devices_of(self, items: ItemSequence, first: Tensor) -> list[Device]:
        """The CPU comes last, so that items there join those on a device."""
        held = (x for x in (first, *items.tensors) if isinstance(x, paddle.Tensor))
        return sorted(dict.fromkeys(map(self.device, held)), key=lambda each: each is tensors.CPU)

    def destination(self, device: Any, template: Tensor | None) -> Destination:
        tensors.check_eager()
        if device is not None:
            return Destination(self, _read_place(device))
        return Destination(self, tensors.CPU if template is None else self.device(template))

    def read_dtype(self, spelling: Any) -> DType:
        return tensors.numpy_dtype(spelling)

    def padded_axes(self, x: Tensor) -> Shape | None:
        """As in Paddle's own `pad`, the result is in C order."""
        return None

    def stage(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None = None) -> Array:
        tensors.check_new(shape, dtype)
        return _native.empty(shape, dtype, axes)


class LodSource(Source):
    """The DenseTensor that `create_lod_tensor` and an executor give, which has no operators."""

    name = "paddle_lod"

    def to_numpy(self, x: Any) -> Array:
        return KIND.to_numpy(paddle.Tensor(x))

    def offsets(self, x: Any) -> tuple[Array, ...]:
        return _offsets_of(x)


_TRACING = PaddleTracing()
KIND = PaddleKind(PaddleBackend(_TRACING), _TRACING)
LOD_SOURCE = LodSource()
