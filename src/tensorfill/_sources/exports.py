"""Host memory that other libraries export: buffers, DLPack, and objects that become an array.

The CPU's kernels read and write a NumPy view of them.
"""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.owner import Source, check_writable
from tensorfill._errors import TargetError, UnsupportedError, a_type
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import as_dtype


class SubclassSource(Source):
    """Subclasses of ndarray, such as np.memmap, are written as their base class is."""

    name = "numpy_subclass"

    def to_numpy(self, x: Any) -> Array:
        return np.asarray(x)

    def shape(self, x: Any) -> Shape:
        return tuple(np.asarray(x).shape)

    def dtype(self, x: Any) -> DType:
        return np.asarray(x).dtype

    def strides(self, x: Any) -> Shape:
        return np.asarray(x).strides

    def host_target(self, x: Any) -> Array:
        return check_writable(np.asarray(x))


class MaskedSource(SubclassSource):
    name = "masked_array"

    def to_numpy(self, x: Any) -> Array:
        if any(x.mask.tobytes()):
            raise UnsupportedError("masked elements have no value to copy", "pass x.filled(...)")
        return np.asarray(x)

    def host_target(self, x: Array) -> Array:
        return check_writable(x)


class BufferSource(Source):
    name = "buffer"

    def to_numpy(self, x: Any) -> Array:
        try:
            return np.asarray(memoryview(x))
        except (ValueError, TypeError, BufferError, NotImplementedError) as error:
            raise TargetError(f"the {type(x).__name__} gives no usable buffer: {error}") from error

    def host_target(self, x: Any) -> Array:
        array = self.to_numpy(x)
        if array.dtype.hasobject:
            raise UnsupportedError("a buffer of objects can be filled only as a NumPy array")
        return check_writable(array)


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


class DLPackSource(Source):
    name = "dlpack"

    def to_numpy(self, x: Any) -> Array:
        if (device := x.__dlpack_device__()[0]) not in HOST_DEVICES:
            raise UnsupportedError(
                f"the {type(x).__name__} is on DLPack device {device!r}, not in host memory",
                "wrap it with torch.from_dlpack",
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

    def host_target(self, x: Any) -> Array:
        if not (array := self.to_numpy(x)).flags.writeable:
            raise TargetError(
                "the DLPack export is read-only, a copy, or too old to say which", "use full_like"
            )
        return array


class ArrayLikeSource(Source):
    """For reading only: nothing says whether np.asarray gives the object's memory or a copy."""

    name = "array_like"

    def to_numpy(self, x: Any) -> Array:
        try:
            return np.asarray(x)
        except (ValueError, TypeError, RuntimeError) as error:
            raise UnsupportedError(f"{a_type(x)} does not become an array: {error}") from error


SUBCLASS, MASKED, BUFFER = SubclassSource(), MaskedSource(), BufferSource()
DLPACK, ARRAY_LIKE = DLPackSource(), ArrayLikeSource()
