"""The operator back end over any namespace of the array API standard."""

from typing import Any, NamedTuple

import array_api_compat
import numpy as np

from tensorfill._backends.array_api import DTYPES, library_of
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import DeviceError, TargetError, UnsupportedError
from tensorfill._sources.exports import DLPACK, HOST_DEVICES
from tensorfill._types import Array, DType, Shape, Size, Tensor, Window

# The last two are outside the standard, but many libraries have them.
_NAMES = (*DTYPES, "float16", "bfloat16")


def _numpy_dtype(own: Any, xp: Any) -> DType:
    for name in _NAMES:
        if hasattr(xp, name) and own == getattr(xp, name):
            return np.dtype(name)
    raise UnsupportedError(f"{own} is not a dtype of the array API standard")


class LibraryDevice(NamedTuple):
    """This back end serves many libraries, so its device names the library too."""

    xp: Any
    device: Any

    def own_dtype(self, dtype: DType) -> Any:
        if not (dtype.isnative and dtype.name in _NAMES and hasattr(self.xp, dtype.name)):
            raise UnsupportedError(f"{self.xp.__name__} has no {dtype}", "choose another dtype")
        return getattr(self.xp, dtype.name)


class ArrayApiBackend(OperatorBackend):
    name = "array_api"

    def dtype(self, x: Tensor) -> DType:
        return _numpy_dtype(x.dtype, array_api_compat.array_namespace(x))

    def device(self, x: Tensor) -> LibraryDevice:
        return LibraryDevice(array_api_compat.array_namespace(x), array_api_compat.device(x))

    def to_numpy(self, x: Tensor) -> Array:
        if x.__dlpack_device__()[0] in HOST_DEVICES:
            return DLPACK.to_numpy(x)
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
        return device.xp.empty(shape, dtype=device.own_dtype(dtype), device=device.device)

    def copy(self, target: Tensor, source: Tensor) -> None:
        try:
            target[...] = source
        except (TypeError, ValueError) as error:
            raise TargetError(f"the array cannot be written ({error})", "use full_like") from error


class ArrayApiTracing(Tracing):
    has_operators = holds_indices = True

    def namespace(self, device: LibraryDevice) -> Any:
        return device.xp

    def namespace_of(self, x: Tensor) -> Any:
        return array_api_compat.array_namespace(x)

    def constant(self, value: Array, device: LibraryDevice) -> Tensor:
        dtype = device.own_dtype(value.dtype)
        return device.xp.asarray(value.copy(), dtype=dtype, device=device.device)

    def move(self, x: Tensor, device: LibraryDevice) -> Tensor:
        return x if device == KIND.device(x) else self.constant(KIND.to_numpy(x), device)

    def arange(self, size: Size, device: LibraryDevice) -> Tensor:
        return device.xp.arange(size, dtype=device.xp.int64, device=device.device)

    def astype(self, x: Tensor, dtype: DType) -> Tensor:
        device = KIND.device(x)
        return device.xp.astype(x, device.own_dtype(dtype))


class ArrayApiKind(Kind):
    is_remote = True

    def read_dtype(self, spelling: Any) -> DType:
        return _numpy_dtype(spelling, library_of(spelling))

    def destination(self, device: Any, template: Tensor | None) -> Destination | None:
        """Without an array to imitate there is no library to ask, so the result is NumPy's."""
        return None if template is None else Destination(self, self.device(template))


_TRACING = ArrayApiTracing()
KIND: Kind = ArrayApiKind(ArrayApiBackend(_TRACING), _TRACING)
