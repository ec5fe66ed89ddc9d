"""Constant arrays that take memory only where they are written."""

from typing import Any

from tensorfill._arguments.values import read_any_dtype
from tensorfill._fill.full import read_constant
from tensorfill._frameworks.entry import untraced
from tensorfill._large import tiles
from tensorfill._types import Array, Cast


@untraced
def full_lazy(shape: Any, fill_value: Any, dtype: Any = None, *, cast: Cast = "checked") -> Array:
    """Return a writable NumPy array of `fill_value` that takes memory only for the pages written.

    It suits data that is mostly read: writing all of it is several times slower than with `full`.
    Memory is not reserved, so running out of it happens at a write and ends the process. Arrays
    under 32 MiB, objects, and values too large to repeat within the array are filled at once.

    Parameters
    ----------
    shape, fill_value, dtype, cast
        As for `full`.

    Returns
    -------
    numpy.ndarray
        In C order. Unless it was filled at once, it does not own its data.

    Raises
    ------
    FillValueError, ShapeError
        As for `full`.
    MemoryError
        The system has no address space or mappings left for it.

    Examples
    --------
    >>> raster = tensorfill.full_lazy((10_000, 10_000), "nan", "float32")
    >>> raster[5, 1] = 2
    >>> raster[5, :3]
    array([nan,  2., nan], dtype=float32)
    """
    chosen = None if dtype is None else read_any_dtype(dtype)
    return tiles.full_lazy(*read_constant(shape, fill_value, chosen, cast))
