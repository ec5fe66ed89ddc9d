"""Strided layouts within a buffer."""

import math
from functools import lru_cache
from typing import NamedTuple

from tensorfill._types import DType, Shape


class BufferLayout(NamedTuple):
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

    def broadcast(self, shape: Shape) -> "BufferLayout":
        strides = [step * (size > 1) for size, step in zip(self.shape, self.strides, strict=True)]
        return self._replace(shape=shape, strides=(*[0] * (len(shape) - len(strides)), *strides))

    def window(self, slices: tuple[slice, ...]) -> "BufferLayout":
        """Return the part that `slices` select on the leading axes. Their steps must be 1."""
        offset, shape = self.offset, list(self.shape)
        for axis, part in enumerate(slices):
            start, stop, _ = part.indices(shape[axis])
            offset += start * self.strides[axis]
            shape[axis] = max(stop - start, 0)
        return BufferLayout(offset, tuple(shape), self.strides, self.dtype)


@lru_cache(maxsize=256)
def dense_layout(shape: Shape, dtype: DType, axes: Shape | None = None) -> BufferLayout:
    """Return a layout without gaps. `axes` run from outermost to innermost; None is C order."""
    strides, step = [0] * len(shape), dtype.itemsize
    for axis in reversed(range(len(shape)) if axes is None else axes):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return BufferLayout(0, shape, tuple(strides), dtype)


Layout = BufferLayout  # direct.py and pad.py import it by this name.
