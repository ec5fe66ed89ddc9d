"""Strided geometries within a buffer."""

import math
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from tensorfill._types import DType, Shape, Window


class Geometry(NamedTuple):
    """Where an array's elements lie in a buffer. The offset and the strides are in bytes."""

    offset: int
    shape: Shape
    strides: tuple[int, ...]
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def extent(self) -> tuple[int, int]:
        """Return the range of bytes, as (start, stop), that holds every element."""
        reaches = [step * (size - 1) for size, step in zip(self.shape, self.strides, strict=True)]
        start = self.offset + sum(reach for reach in reaches if reach < 0)
        return start, start + sum(map(abs, reaches)) + self.dtype.itemsize

    def broadcast(self, shape: Shape) -> "Geometry":
        strides = [step * (size > 1) for size, step in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))

    def window(self, window: Window) -> "Geometry":
        """Return the part that integers and slices select on the leading axes."""
        offset, shape, strides = self.offset, [], []
        for size, stride, part in zip_longest(self.shape, self.strides, window):
            selected = range(size)[slice(None) if part is None else part]
            if isinstance(selected, range):
                shape.append(len(selected))
                strides.append(stride * selected.step)
                selected = selected.start if selected else 0
            offset += selected * stride
        return Geometry(offset, tuple(shape), tuple(strides), self.dtype)


@lru_cache(maxsize=256)
def dense_geometry(shape: Shape, dtype: DType, axes: Shape | None = None) -> Geometry:
    """Return a geometry without gaps. `axes` run from outermost to innermost; None is C order."""
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return Geometry(0, shape, tuple(strides), dtype)
