"""Constant arrays in .npy files."""

import math
import os
from typing import Any

import numpy as np

from tensorfill._arguments.flags import check_flag
from tensorfill._arguments.values import read_any_dtype
from tensorfill._errors import UnsupportedError, quote
from tensorfill._fill.full import read_constant
from tensorfill._frameworks.entry import untraced
from tensorfill._large import writing
from tensorfill._large.npy import npy_header
from tensorfill._runtime.progress import progress_bar
from tensorfill._types import Cast, DType


def _read_path(path: Any) -> str:
    try:
        text = os.fsdecode(path)
        is_valid = b"\0" not in os.fsencode(text)
    except (TypeError, UnicodeError):
        is_valid = False
    if not is_valid:
        raise UnsupportedError(f"path is {quote(path)}", "give a file's name, as a str or a Path")
    return text


@untraced
def full_file(
    path: str | bytes | os.PathLike[str] | os.PathLike[bytes],
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    overwrite: bool = False,
    progress: bool | None = None,
    cast: Cast = "checked",
) -> "np.memmap[Any, DType]":
    """Write a .npy file of `fill_value`, using little memory, and return a writable memmap.

    The file appears whole or not at all. Its space is reserved first, where the system can.

    Parameters
    ----------
    path : str or path-like
        The file's name.
    shape, fill_value, dtype, cast
        As for `full`.
    overwrite : bool, default False
        Whether an existing file is replaced, which happens only once the new one is on disk.
    progress : bool, optional
        Whether to show a bar. By default long runs show it on a terminal, if tqdm is installed.

    Returns
    -------
    numpy.memmap
        The file's array.

    Raises
    ------
    FillValueError, ShapeError
        As for `full`.
    UnsupportedError
        A .npy file cannot hold the dtype.
    OSError
        The file exists, cannot be written, or does not fit on the disk.

    Examples
    --------
    >>> table = tensorfill.full_file("table.npy", (2, 3), -1, "int32", overwrite=True)
    >>> np.load("table.npy")
    array([[-1, -1, -1],
           [-1, -1, -1]], dtype=int32)
    """
    check_flag(overwrite, "overwrite")
    check_flag(progress, "progress")
    name, chosen = _read_path(path), None if dtype is None else read_any_dtype(dtype)
    sizes, value = read_constant(shape, fill_value, chosen, cast)
    header = npy_header(sizes, value)
    with progress_bar(progress, math.prod(sizes) * value.itemsize, "B", is_scaled=True) as advance:
        return writing.full_file(name, header, sizes, value, overwrite, advance)
