"""Constant arrays that take memory only where they are written."""

from typing import Any

from tensorfill._files import lazy
from tensorfill._interop.base import Destination
from tensorfill._ops.arguments import read_shape
from tensorfill._ops.full import full_in
from tensorfill._types import Array, Cast, Shape


class _LazyDestination(Destination):
    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        return lazy.full_lazy(shape, value)


def full_lazy(shape: Any, fill_value: Any, dtype: Any = None, *, cast: Cast = "checked") -> Array:
    """A writable NumPy array of `fill_value` that takes memory only for the pages written.

    It suits data that is mostly read: writing all of it is several times slower than with `full`.
    Memory is not reserved, so running out of it happens at a write and ends the process. Small
    arrays, objects, and any array on a system other than Linux are filled at once.

    >>> raster = tensorfill.full_lazy((10_000, 10_000), "nan", "float32")
    >>> raster[5, 1] = 2
    >>> raster[5, :3]
    array([nan,  2., nan], dtype=float32)
    """
    result: Array = full_in(_LazyDestination(), read_shape(shape), fill_value, dtype, "C", cast)
    return result
