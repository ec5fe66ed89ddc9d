"""What the calls may ask of any object that holds elements, and the containers among those."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.tracing import UNTRACED, Tracing
from tensorfill._errors import Advice, TargetError, a_type
from tensorfill._geometry.regions import repeated
from tensorfill._types import Array, DType, Shape, Tensor, Window

# For a target that cannot be written.
FILL_A_COPY = Advice("pass copy=True for a filled copy", "copy", otherwise="use full_like")


class Owner:
    """Reads one type of object. A `Kind` owns tensors, and a `Source` owns containers."""

    name: str
    tracing: Tracing = UNTRACED

    def to_numpy(self, x: Tensor) -> Array:
        """The values on the host. They are only read, so they may be the memory of `x`."""
        raise NotImplementedError

    def shape(self, x: Tensor) -> Shape:
        return tuple(self.to_numpy(x).shape)

    def dtype(self, x: Tensor) -> DType:
        return self.to_numpy(x).dtype

    def view(self, x: Tensor, window: Window) -> Tensor:
        return self.indexable(x)[window[0] if len(window) == 1 else window]

    def indexable(self, x: Tensor) -> Tensor:
        """`x` if it has an array's indexing, and else its values. A bare buffer has none."""
        return x if hasattr(x, "shape") and hasattr(x, "__getitem__") else self.to_numpy(x)

    def rows(self, x: Tensor) -> Iterable[Any]:
        """The parts of `x` along its first axis."""
        return [self.view(x, (row,)) for row in range(self.shape(x)[0])]

    def offsets(self, x: Tensor) -> tuple[Array, ...]:
        """The levels of offsets that `x` carries over its rows, outermost first, as in a Ragged."""
        return ()

    def index_dtype(self, x: Tensor) -> DType:
        """The widest signed integers on the device of `x`."""
        return self.tracing.index_dtype()

    def strides(self, x: Tensor) -> Shape | None:
        """In any unit, for only their order counts. None for C order, or no order at all."""
        return None

    def host_view(self, x: Tensor) -> Array | None:
        """`x` as a NumPy array if it is ordinary host memory. Raises if no kernel can read it."""
        return None

    def host_target(self, x: Tensor) -> Array | None:
        """As `host_view`, for writing. Raises TargetError if nothing may write `x`."""
        return None

    def note_write(self, x: Tensor) -> None:
        """Tell the library that the CPU's kernels are about to write the memory of `x`."""


class Source(Owner):
    """A container, such as a buffer or a column. It has no kernels, and its results are NumPy's."""

    def rows(self, x: Any) -> Iterable[Any]:
        return self.to_numpy(x)

    def strides(self, x: Any) -> Shape:
        return self.to_numpy(x).strides

    def host_view(self, x: Any) -> Array:
        return self.to_numpy(x)

    def host_target(self, x: Any) -> Array:
        raise TargetError(f"{a_type(x)} does not share writable memory", FILL_A_COPY)

    def opened(self, x: Any) -> Any:
        """`x`, or its content in a form that can be read again if `x` is a stream."""
        return x

    def check_like(self, x: Any) -> None:
        """Raise UnsupportedError if a NumPy array cannot stand for a result that is like `x`."""

    def template(self, x: Any) -> Array:
        """An array with the shape, dtype and memory order of `x`, and any values."""
        return self.to_numpy(x)

    def imitate(self, x: Any, result: Array) -> Array:
        """A new array, as the subclass that `np.full_like` would give for `x`."""
        return result

    def numbers(self, x: Any) -> Array | None:
        """As `to_numpy`, but it may be None if the rows are not numbers, or are uneven."""
        return self.to_numpy(x)

    def runs(self, x: Any) -> list[Runs] | list[Array] | None:
        """Rows of different shapes, as flat storage or views of it. None leaves them to `rows`."""
        return None

    def levels(self, x: Any, depth: int) -> tuple[Array, list[Array]] | None:
        """Rows that are ragged inside, as flat values and at most `depth` levels of offsets."""
        return None

    def columns(self, x: Any) -> dict[Hashable, Any] | None:
        """The columns of a table by name, or None if `x` is not a table."""
        return None

    def null_rows(self, x: Any) -> Array:
        """For each row, whether it is None or null."""
        return np.array([row is None for row in self.rows(x)], bool)


def check_writable(array: Array) -> Array:
    if not array.flags.writeable:
        raise TargetError("the target is read-only", FILL_A_COPY)
    return array


def stand_in(shape: Shape, dtype: DType) -> Array:
    """An array that has a shape and a dtype, and takes no memory. A symbolic size counts as 1."""
    known = tuple([size if type(size) is int else 1 for size in shape])
    return repeated(np.zeros((), dtype), known)
