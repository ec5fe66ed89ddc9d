"""Type aliases that every layer uses."""

from typing import Any, Literal, Protocol, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Cast: TypeAlias = Literal["exact", "checked", "truncate", "saturate"]
# The padding before and after each axis.
Widths: TypeAlias = tuple[tuple[int, int], ...]
# An array of any back end. Only that back end looks inside it.
Tensor: TypeAlias = Any
# A back end's own record of where its tensors are.
Device: TypeAlias = Any
# An int, or the symbol that a tracer has put in its place.
Size: TypeAlias = Any
# A fill value or a mask: a NumPy array, or a tensor of the back end that it is passed to.
Operand: TypeAlias = Any
# An index into a tensor that selects a view of it.
Window: TypeAlias = tuple[int | slice, ...]
Side: TypeAlias = Literal["right", "left", "center"]
TooLong: TypeAlias = Literal["raise", "keep_start", "keep_end"]
NumpyDType: TypeAlias = DType | type | str | None


class Shaped(Protocol):
    """To a type checker, a tensor of any kind."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


TensorT = TypeVar("TensorT", bound=Shaped)
