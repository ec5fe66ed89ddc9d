"""The operator back end over any namespace of the array API standard."""

from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from tensorfill._backends.array_api import DTYPES, library_of
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.meaning import check_plain
from tensorfill._dispatch.owner import FILL_A_COPY
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import Advice, DeviceError, TargetError, UnsupportedError
from tensorfill._geometry.placement import Placement
from tensorfill._imports import is_instance
from tensorfill._sources.exports import DLPACK, HOST_DEVICES
from tensorfill._types import Array, Device, DType, Operand, Shape, Size, Tensor, Window

# The last two are outside the standard, but many libraries have them.
_NAMES = (*DTYPES, "float16", "bfloat16")
_INSPECTION = "__array_namespace_info__"
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def _named(xp: Any, name: str) -> Any:
    """The library's dtype of this name, or None. MLX has NumPy's old spelling of bool."""
    return getattr(xp, name if hasattr(xp, name) else f"{name}_", None)


def _numpy_dtype(own: Any, xp: Any) -> DType:
    for name in _NAMES:
        if (named := _named(xp, name)) is not None and own == named:
            return np.dtype(name)
    raise UnsupportedError(f"{own} is not a dtype of the array API standard")


class LibraryDevice(NamedTuple):
    """This back end serves many libraries, so its device names the library too."""

    xp: Any
    device: Any  # None if the library's arrays have none, as those of MLX.

    def has(self, dtype: DType) -> bool:
        if not (dtype.isnative and dtype.name in _NAMES) or _named(self.xp, dtype.name) is None:
            return False
        # Only the 64-bit types of the standard are missing on some devices.
        is_optional = dtype.name in DTYPES and dtype.itemsize >= 8
        if not (is_optional and self.device is not None and hasattr(self.xp, _INSPECTION)):
            return True
        return dtype.name in getattr(self.xp, _INSPECTION)().dtypes(device=self.device)

    def own_dtype(self, dtype: DType) -> Any:
        if not self.has(dtype):
            place = "" if self.device is None else f" on {self.device}"
            raise UnsupportedError(
                f"{self.xp.__name__} has no {dtype}{place}",
                Advice("choose another dtype", "dtype", otherwise="convert the input"),
            )
        return _named(self.xp, dtype.name)

    def index_dtype(self) -> DType:
        return _INT64 if self.has(_INT64) else _INT32

    def keywords(self, dtype: DType) -> dict[str, Any]:
        """What a function that creates an array here takes."""
        placed = {} if self.device is None else {"device": self.device}
        return {"dtype": self.own_dtype(dtype), **placed}


class _Without64Bits:
    """The namespace of a device without int64, which a library's own searchsorted may return."""

    def __init__(self, xp: Any) -> None:
        self._xp = xp

    def __getattr__(self, name: str) -> Any:
        return getattr(self._xp, name)

    def searchsorted(self, ordered: Tensor, wanted: Tensor, side: str = "left") -> Tensor:
        """A binary search, which finds each bit of all the answers at once."""
        xp, size = self._xp, ordered.shape[0]
        found = xp.zeros_like(wanted)
        for bit in reversed(range(size.bit_length())):
            tried = found + (1 << bit)
            last = xp.take(ordered, xp.clip(tried, 0, size) - 1, axis=0)
            is_before = last <= wanted if side == "right" else last < wanted
            found = xp.where(is_before & (tried <= size), tried, found)
        return found


class ArrayApiBackend(OperatorBackend):
    name = "array_api"

    def dtype(self, x: Tensor) -> DType:
        return _numpy_dtype(x.dtype, array_api_compat.array_namespace(x))

    def device(self, x: Tensor) -> LibraryDevice:
        device = array_api_compat.device(x) if hasattr(x, "device") else None
        return LibraryDevice(array_api_compat.array_namespace(x), device)

    def to_numpy(self, x: Tensor) -> Array:
        if self.operators.is_traced(x):
            raise UnsupportedError(
                "a traced array cannot leave its library, and this argument needs its values",
                "make the call outside the transform",
            )
        check_plain(x)
        if x.__dlpack_device__()[0] in HOST_DEVICES:
            return DLPACK.export(x)
        try:
            return np.from_dlpack(x, device="cpu")
        except (BufferError, TypeError, ValueError, RuntimeError) as error:
            raise DeviceError(f"the array cannot be copied to the host: {error}") from error

    def view(self, x: Tensor, window: Window) -> Tensor:
        # The standard leaves a slice unspecified if it starts at the end of its axis.
        is_empty = (
            type(part) is slice and part.stop and part.start == part.stop for part in window
        )
        parts = (
            slice(0, 0) if empty else part for part, empty in zip(window, is_empty, strict=True)
        )
        return x[(*parts, ...)]

    def allocate(self, shape: Shape, dtype: DType, device: LibraryDevice) -> Tensor:
        return device.xp.empty(shape, **device.keywords(dtype))

    def full(self, shape: Shape, value: Operand, axes: Shape | None, device: Device) -> Tensor:
        if isinstance(value, np.ndarray):
            device.own_dtype(value.dtype)  # The caller chose it, so it may not be narrowed.
        return super().full(shape, value, axes, device)

    def mask(
        self, shape: Shape, placement: Placement, keep: Operand, pad: Operand, device: Device
    ) -> Tensor:
        if isinstance(pad, np.ndarray):
            device.own_dtype(pad.dtype)
        return super().mask(shape, placement, keep, pad, device)

    def copy(self, target: Tensor, source: Tensor) -> None:
        try:
            target[...] = source
        except (TypeError, ValueError) as error:
            raise TargetError(f"the array cannot be written ({error})", FILL_A_COPY) from error


class ArrayApiTracing(Tracing):
    has_operators = holds_indices = True

    def is_traced(self, x: Tensor) -> bool:
        """MLX shows which arrays a transform follows only by refusing to run them ahead."""
        if not is_instance(x, "mlx.core:array"):
            return False
        xp = self.namespace_of(x)
        try:
            xp.async_eval(xp.stop_gradient(xp.stop_gradient(x)))
        except ValueError:
            return True
        return False

    def namespace(self, device: LibraryDevice) -> Any:
        return device.xp if device.has(_INT64) else _Without64Bits(device.xp)

    def namespace_of(self, x: Tensor) -> Any:
        return array_api_compat.array_namespace(x)

    def constant(self, value: Array, device: LibraryDevice) -> Tensor:
        """Indices and lengths come as int64, and are int32 on a device that has nothing wider."""
        is_index = value.dtype == _INT64 and not device.has(_INT64)
        if is_index and ((narrow := value.astype(_INT32)) == value).all():
            value = narrow
        return device.xp.asarray(value.copy(), **device.keywords(value.dtype))

    def move(self, x: Tensor, device: LibraryDevice) -> Tensor:
        if device == KIND.device(x):
            return x
        return device.xp.asarray(KIND.to_numpy(x).copy(), **device.keywords(KIND.dtype(x)))

    def arange(self, size: Size, device: LibraryDevice) -> Tensor:
        return device.xp.arange(size, **device.keywords(device.index_dtype()))

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        device = KIND.device(x)
        return device.xp.astype(x, device.own_dtype(dtype))


class ArrayApiKind(Kind):
    is_remote = True

    def host_view(self, x: Tensor) -> None:
        """The standard's functions may accept a quantity, but they cannot keep a unit for us."""
        check_plain(x)

    def host_target(self, x: Tensor) -> None:
        check_plain(x)

    def index_dtype(self, x: Tensor) -> DType:
        return self.device(x).index_dtype()  # type: ignore[no-any-return]

    def stage(self, shape: Shape, dtype: DType, device: Device, axes: Shape | None = None) -> Array:
        device.own_dtype(dtype)
        return super().stage(shape, dtype, device, axes)

    def read_dtype(self, spelling: Any) -> DType:
        return _numpy_dtype(spelling, library_of(spelling))

    def destination(self, device: Any, template: Tensor | None) -> Destination | None:
        """Without an array to imitate there is no library to ask, so the result is NumPy's."""
        return None if template is None else Destination(self, self.device(template))


_TRACING = ArrayApiTracing()
KIND: Kind = ArrayApiKind(ArrayApiBackend(_TRACING), _TRACING)
