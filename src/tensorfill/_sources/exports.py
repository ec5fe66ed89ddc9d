"""Host memory that other libraries export: buffers, DLPack, and objects that become an array.

The CPU's kernels read and write a NumPy view of them.
"""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.meaning import check_plain
from tensorfill._dispatch.owner import FILL_A_COPY, Source, check_writable, stand_in
from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError, TargetError, UnsupportedError, a_type
from tensorfill._geometry.shapes import is_concrete
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import as_dtype

_FUNCTIONS, _UFUNCS = np.ndarray.__array_function__, np.ndarray.__array_ufunc__


def _check_assigns_as(x: Any, base: Any) -> None:
    if type(x).__setitem__ is not base.__setitem__:
        raise UnsupportedError(
            f"{a_type(x)} has its own rules for assignment, which tensorfill cannot follow",
            "assign to it",
            "pass np.asarray(x) if its bytes are all that counts",
        )


class SubclassSource(Source):
    """Subclasses of ndarray, such as np.memmap, are read and written as their base class is.

    One that replaces NumPy's functions or its assignment has rules of its own, and is refused.
    """

    name = "numpy_subclass"

    def check_like(self, x: Any, is_read: bool = False) -> None:
        check_plain(x, is_read)
        kind = type(x)
        if kind.__array_function__ is not _FUNCTIONS or kind.__array_ufunc__ is not _UFUNCS:
            raise UnsupportedError(
                f"{a_type(x)} has its own rules for NumPy's functions, which tensorfill cannot "
                "follow",
                "use those functions",
                "pass np.asarray(x) if its bytes are all that counts",
            )

    def to_numpy(self, x: Any) -> Array:
        self.check_like(x, True)
        return np.asarray(x)

    def shape(self, x: Any) -> Shape:
        return tuple(np.asarray(x).shape)

    def dtype(self, x: Any) -> DType:
        return np.asarray(x).dtype

    def strides(self, x: Any) -> Shape:
        return np.asarray(x).strides

    def template(self, x: Any) -> Array:
        self.check_like(x)
        return np.asarray(x)

    def imitate(self, x: Any, result: Array) -> Array:
        try:
            imitation: Array = result.view(type(x))
            imitation.__array_finalize__(x)  # This is how np.empty_like hands on attributes.
        except ValueError as error:
            raise ShapeError(
                f"{a_type(x)} cannot have shape {result.shape} and dtype {result.dtype}: {error}",
                "pass np.asarray(x)",
            ) from error
        return imitation

    def host_target(self, x: Any) -> Array:
        array = self.to_numpy(x)
        _check_assigns_as(x, np.ndarray)
        return check_writable(array)


class MaskedSource(SubclassSource):
    name = "masked_array"

    def check_like(self, x: Any, is_read: bool = False) -> None:
        super().check_like(x, is_read)
        if x.baseclass is not np.ndarray:
            SUBCLASS.check_like(np.asarray(x).view(x.baseclass))

    def host_target(self, x: Array) -> Array:
        self.check_like(x)
        _check_assigns_as(x, np.ma.MaskedArray)
        return check_writable(x)


class _Export(Source):
    """An object of any class that hands out its elements through a protocol."""

    def check_like(self, x: Any) -> None:
        check_plain(x)

    def to_numpy(self, x: Any) -> Array:
        check_plain(x, True)
        return self.export(x)

    def export(self, x: Any) -> Array:
        raise NotImplementedError


class BufferSource(_Export):
    name = "buffer"

    def export(self, x: Any) -> Array:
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


class DLPackSource(_Export):
    name = "dlpack"

    def export(self, x: Any) -> Array:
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
                "the DLPack export is read-only, a copy, or too old to say which", FILL_A_COPY
            )
        return array


class ArrayLikeSource(_Export):
    """For reading only: nothing says whether np.asarray gives the object's memory or a copy."""

    name = "array_like"

    def export(self, x: Any) -> Array:
        # A labelled array may hold a quantity, whose unit its own __array__ would drop.
        if hasattr(type(x), "dims") and hasattr(type(x), "data"):
            check_plain(x.data)
        if isinstance(columns := getattr(x, "columns", None), Mapping):  # So may a table.
            for column in columns.values():
                check_plain(column)
        try:
            array = np.asanyarray(x)
        except (ValueError, TypeError, RuntimeError) as error:
            raise UnsupportedError(f"{a_type(x)} does not become an array: {error}") from error
        return owner_of(array).to_numpy(array)

    def template(self, x: Any) -> Array:
        """A store reads all its chunks to become an array, so its own description comes first."""
        check_plain(x)
        shape, dtype = getattr(x, "shape", None), getattr(x, "dtype", None)
        if isinstance(shape, tuple) and is_concrete(shape) and isinstance(dtype, np.dtype):
            return stand_in(shape, dtype)
        return self.to_numpy(x)

    def shape(self, x: Any) -> Shape:
        shape = getattr(x, "shape", None)
        return shape if isinstance(shape, tuple) and is_concrete(shape) else super().shape(x)

    def dtype(self, x: Any) -> DType:
        return self.template(x).dtype


class ForeignSource(ArrayLikeSource):
    """A tensor of a framework that has no back end here, such as TensorFlow.

    It may give a value, a size or an index. No result can be of its kind, so it is no input.
    """

    name = "foreign"

    def check_like(self, x: Any) -> NoReturn:
        raise UnsupportedError(
            f"{a_type(x)} is of a framework that tensorfill has no back end for",
            "pass np.asarray(x)",
            "add one with tensorfill.extend",
        )

    def host_view(self, x: Any) -> Array:
        self.check_like(x)

    def rows(self, x: Any) -> Array:
        self.check_like(x)

    def numbers(self, x: Any) -> Array:
        self.check_like(x)

    def shape(self, x: Any) -> Shape:
        return sizes if is_concrete(sizes := tuple(x.shape)) else super().shape(x)


SUBCLASS, MASKED, BUFFER = SubclassSource(), MaskedSource(), BufferSource()
DLPACK, ARRAY_LIKE, FOREIGN = DLPackSource(), ArrayLikeSource(), ForeignSource()
