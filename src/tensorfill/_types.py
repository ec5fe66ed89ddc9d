"""Type aliases that every layer uses."""

from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Cast: TypeAlias = Literal["exact", "checked", "truncate", "saturate"]
# The padding before and after each axis.
Widths: TypeAlias = tuple[tuple[int, int], ...]
