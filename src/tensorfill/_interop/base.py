"""What the operations need from a kind of tensor, and from a place for results."""

from collections.abc import Callable
from typing import Any

from tensorfill import _native
from tensorfill._errors import UnsupportedError
from tensorfill._geometry.regions import Region
from tensorfill._geometry.shapes import inverse_permutation
from tensorfill._registry import find_kernel
from tensorfill._types import Array, DType, Shape, Widths

# Runs a prepared fill, given `wait_for`.
Launcher = Callable[[Any], Any]


class Destination:
    """A kind of result on one device. This base class gives NumPy arrays."""

    # "numpy" or "torch", where the native core may make a result in place of `stage`.
    native_kind: str | None = None

    def check_takes_batches(self) -> None:
        """Raises UnsupportedError where batches and their masks cannot be published."""

    def choose(self, fill_value: Any, dtype: DType | None) -> tuple["Destination", DType | None]:
        """For a destination with its own default dtype, or that leaves some values to another."""
        return self, dtype

    def for_indices(self) -> "Destination":
        """Where a batch's int64 lengths and positions go."""
        return self

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        """`value` broadcasts to `shape`. `axes` run outermost to innermost; None is C order."""
        if axes is not None:
            value = value.reshape((1,) * (len(shape) - value.ndim) + value.shape).transpose(axes)
            shape = tuple(shape[axis] for axis in axes)
        result = find_kernel("full", "cpu", value.dtype)(shape, value)
        if axes is not None:
            _native.transpose_in_place(result, inverse_permutation(axes))
        return self.publish(result)

    def stage(self, shape: Shape, dtype: DType) -> Array:
        """Uninitialised host memory in C order, for `publish` once it is written."""
        return _native.empty(shape, dtype)

    def publish(self, array: Array) -> Any:
        """The result, from a staged array or from any other that nobody else holds."""
        return array


HOST = Destination()
HOST.native_kind = "numpy"


class Adapter:
    """One kind of tensor. The defaults suit those that can be read in host memory."""

    name = "numpy"

    def to_host(self, x: Any) -> Array:
        """The values, for reading only; shared where possible."""
        raise NotImplementedError

    def shape(self, x: Any) -> Shape:
        return tuple(self.to_host(x).shape)

    def dtype(self, x: Any) -> DType:
        return self.to_host(x).dtype

    def strides(self, x: Any) -> tuple[int, ...] | None:
        """In any unit: only their order counts. None where there is no memory order."""
        return self.to_host(x).strides

    def destination(self, x: Any, device: Any) -> Destination:
        """Results like `x`, which may be None, on `device` if that is not None."""
        return HOST

    def writable(self, x: Any) -> Region:
        """Raises TargetError, before anything is written, if `x` cannot be."""
        raise NotImplementedError

    def fill_number(self, x: Any, number: Any, where: Any, cast: Any) -> bool:
        """A whole fill, if it is a usual one. False leaves it, and any error, to the rule."""
        return False

    def written(self, x: Any, region: Region) -> None:
        """Called after a kernel has written the region."""

    def resident_mask(self, where: Any, region: Region) -> Any:
        """`where`, a tensor of this kind, as the kernel takes it; None to go through the host."""
        return None

    def place_mask(self, mask: Array, region: Region) -> Any:
        """A boolean host array as the region's kernel takes it."""
        return mask

    def prepare(self, x: Any, value: Array, compile_context: Any) -> Launcher | None:
        """None means that each run checks `x` again and calls the fill kernel."""
        if compile_context is not None:
            raise UnsupportedError(f"compile_context is for OpenCL arrays, not for {self.name}")
        return None

    def pad_source(self, x: Any) -> Array | None:
        """`x` for the CPU's padding kernels, or None if it is padded where it lives."""
        return self.to_host(x)

    def pad(self, x: Any, widths: Widths, value: Array, out: Any) -> Any:
        """Where pad_source is None. Widths are not negative, and `out` is None or checked."""
        raise NotImplementedError

    def crop(self, x: Any, window: tuple[slice, ...]) -> Any:
        """For `pad`, likewise."""
        return x[window]

    def select(self, x: Any, chosen: Array) -> Any:
        """`x[chosen]`, for a boolean host array over the leading axes."""
        return self.destination(x, None).publish(self.to_host(x)[chosen])
