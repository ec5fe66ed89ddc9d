"""Host memory that other libraries export: buffers, DLPack, and objects that become an array.

They have no kernels. The CPU's kernels read and write a NumPy view of them.
"""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.backend import host_region
from tensorfill._dispatch.backend import Backend, Region
from tensorfill._errors import TargetError, UnsupportedError, a_type
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import as_dtype


class HostExport(Backend):
    """Everything about the object is read from `to_numpy`."""

    _has_own_result_type = False

    def shape(self, x: Any) -> Shape:
        return tuple(self.to_numpy(x).shape)

    def dtype(self, x: Any) -> DType:
        return self.to_numpy(x).dtype

    def _strides(self, x: Any) -> Shape:
        return self.to_numpy(x).strides

    def _host_view(self, x: Any) -> Array:
        return self.to_numpy(x)

    def _select(self, x: Any, chosen: Array) -> Array:
        selected: Array = self.to_numpy(x)[chosen]
        return selected

    def _rows(self, x: Any) -> Any:
        return self.to_numpy(x)

    def _writable(self, x: Any) -> Region:
        raise TargetError(f"{a_type(x)} does not share writable memory; use full_like")


class SubclassBackend(HostExport):
    """Subclasses of ndarray, such as np.memmap, are written as their base class is."""

    name = "numpy_subclass"

    def to_numpy(self, x: Any) -> Array:
        return np.asarray(x)

    def _writable(self, x: Any) -> Region:
        return host_region(np.asarray(x))


class BufferBackend(HostExport):
    name = "buffer"

    def to_numpy(self, x: Any) -> Array:
        try:
            return np.asarray(memoryview(x))
        except (ValueError, TypeError, BufferError, NotImplementedError) as error:
            raise TargetError(f"the {type(x).__name__} gives no usable buffer: {error}") from error

    def _writable(self, x: Any) -> Region:
        array = self.to_numpy(x)
        if array.dtype.hasobject:
            raise UnsupportedError("a buffer of objects can be filled only as a NumPy array")
        return host_region(array)


# DLPack's type codes. From 7 on, each stands for a single format.
_SIZED_TYPES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BYTE_TYPES = dict(
    enumerate(
        [
            *("bool", "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float8_e4m3fn"),
            *("float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"),
        ],
        start=6,
    )
)
# The CPU, and pinned memory of CUDA and ROCm.
HOST_DEVICES = (1, 3, 11)


def _dlpack_dtype(code: int, bits: int, lanes: int) -> DType:
    # Narrower types are packed, and 128-bit floats are not the platform's long double.
    if lanes == 1 and code in _SIZED_TYPES and bits >= 8 and (code, bits) != (2, 128):
        return as_dtype(f"{_SIZED_TYPES[code]}{bits}")
    if lanes == 1 and code in _BYTE_TYPES and bits == 8:
        return as_dtype(_BYTE_TYPES[code])
    raise UnsupportedError(f"DLPack type {code} of {lanes} x {bits} bits is not a NumPy dtype")


class DLPackBackend(HostExport):
    name = "dlpack"

    def to_numpy(self, x: Any) -> Array:
        if (device := x.__dlpack_device__()[0]) not in HOST_DEVICES:
            raise UnsupportedError(
                f"the {type(x).__name__} is on DLPack device {device!r}, not in host memory; "
                "wrap it with torch.from_dlpack"
            )
        try:
            try:
                capsule = x.__dlpack__(max_version=(1, 1))
            except TypeError:  # An exporter from before versioning.
                capsule = x.__dlpack__()
        except BufferError as error:
            raise TargetError(f"the {type(x).__name__} refuses to export: {error}") from error
        array = _native.view_dlpack(capsule, _dlpack_dtype)
        if array is None:
            raise TargetError(f"the {type(x).__name__} exports no memory that can be read")
        return array

    def _writable(self, x: Any) -> Region:
        return host_region(
            self.to_numpy(x),
            "the DLPack export is read-only, a copy, or too old to say which; use full_like",
        )


class ArrayLikeBackend(HostExport):
    """For reading only: nothing says whether np.asarray gives the object's memory or a copy."""

    name = "array_like"

    def to_numpy(self, x: Any) -> Array:
        try:
            return np.asarray(x)
        except (ValueError, TypeError, RuntimeError) as error:
            raise UnsupportedError(f"{a_type(x)} does not become an array: {error}") from error


SUBCLASS, BUFFER = SubclassBackend(), BufferBackend()
DLPACK, ARRAY_LIKE = DLPackBackend(), ArrayLikeBackend()
