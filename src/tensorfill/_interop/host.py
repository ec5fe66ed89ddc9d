"""Host memory: NumPy arrays, buffers, DLPack exports, and objects that can become an array."""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.fill import READ_ONLY
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Region
from tensorfill._interop.base import Adapter
from tensorfill._types import Array, DType
from tensorfill._values.dtypes import as_dtype


def _host_region(array: Array, read_only: str = READ_ONLY) -> Region:
    if not array.flags.writeable:
        raise TargetError(read_only)
    return Region("cpu", array, array.shape, array.dtype, array.strides)


class NumpyAdapter(Adapter):
    def to_host(self, x: Any) -> Array:
        return np.asarray(x)

    def writable(self, x: Any) -> Region:
        return _host_region(x)


class MaskedAdapter(Adapter):
    """A fill is an assignment: it unmasks what it writes, and leaves a hard mask's data alone."""

    def to_host(self, x: Any) -> Array:
        if any(x.mask.tobytes()):
            raise UnsupportedError("masked elements have no value to copy; pass x.filled(...)")
        return np.asarray(x)

    def shape(self, x: Any) -> tuple[int, ...]:
        return np.asarray(x).shape

    def dtype(self, x: Any) -> DType:
        return np.asarray(x).dtype

    def strides(self, x: Any) -> tuple[int, ...]:
        return np.asarray(x).strides

    def writable(self, x: Any) -> Region:
        return _host_region(np.asarray(x))._replace(backend="numpy.ma", memory=x)


class BufferAdapter(Adapter):
    def accepts(self, x: Any) -> bool:
        try:
            memoryview(x).release()
        except TypeError:
            return False
        except (ValueError, BufferError):
            pass  # It has the protocol; to_host reports what is wrong with it.
        return True

    def to_host(self, x: Any) -> Array:
        try:
            return np.asarray(memoryview(x))
        except (ValueError, TypeError, BufferError, NotImplementedError) as error:
            raise TargetError(f"the {type(x).__name__} gives no usable buffer: {error}") from error

    def writable(self, x: Any) -> Region:
        array = self.to_host(x)
        if array.dtype.hasobject:
            raise UnsupportedError("a buffer of objects can be filled only as a NumPy array")
        return _host_region(array)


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
_HOST_DEVICES = (1, 3, 11)


def _dlpack_dtype(code: int, bits: int, lanes: int) -> DType:
    # Narrower types are packed, and 128-bit floats are not the platform's long double.
    if lanes == 1 and code in _SIZED_TYPES and bits >= 8 and (code, bits) != (2, 128):
        return as_dtype(f"{_SIZED_TYPES[code]}{bits}")
    if lanes == 1 and code in _BYTE_TYPES and bits == 8:
        return as_dtype(_BYTE_TYPES[code])
    raise UnsupportedError(f"DLPack type {code} of {lanes} x {bits} bits is not a NumPy dtype")


class DLPackAdapter(Adapter):
    def accepts(self, x: Any) -> bool:
        return hasattr(type(x), "__dlpack__") and not hasattr(type(x), "null_count")

    def to_host(self, x: Any) -> Array:
        if (device := x.__dlpack_device__()[0]) not in _HOST_DEVICES:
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

    def writable(self, x: Any) -> Region:
        return _host_region(
            self.to_host(x),
            "the DLPack export is read-only, a copy, or too old to say which; use full_like",
        )


class ArrayLikeAdapter(Adapter):
    """For reading only: nothing says whether np.asarray gives the object's memory or a copy."""

    def accepts(self, x: Any) -> bool:
        return hasattr(type(x), "__array__") or hasattr(type(x), "__array_interface__")

    def to_host(self, x: Any) -> Array:
        # NumPy would turn a null into NaN, and the integers around it into floats.
        nulls = getattr(x, "null_count", 0)  # Arrow's is a number, and Polars' a method.
        if hasattr(getattr(x, "dtype", None), "na_value"):  # pandas' nullable dtypes.
            nulls = x.isna().sum()
        if np.any(nulls() if callable(nulls) else nulls):
            raise UnsupportedError(f"the {type(x).__name__} has nulls; replace or drop them first")
        return np.asarray(x)

    def writable(self, x: Any) -> Region:
        raise TargetError(f"a {type(x).__name__} does not share writable memory; use full_like")


NUMPY, MASKED, BUFFER = NumpyAdapter(), MaskedAdapter(), BufferAdapter()
DLPACK, ARRAY_LIKE = DLPackAdapter(), ArrayLikeAdapter()
