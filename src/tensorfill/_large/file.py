"""Constant arrays in .npy files."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from tensorfill._arguments.values import read_any_dtype
from tensorfill._errors import UnsupportedError, import_optional, quote
from tensorfill._fill.full import read_constant
from tensorfill._frameworks.entry import untraced
from tensorfill._large import writing
from tensorfill._large.npy import npy_header
from tensorfill._types import Cast, DType

# A run that is over sooner shows no bar unless one was asked for.
_QUIET_SECONDS = 1.0


def _find_tqdm(progress: bool | None) -> Any:
    if progress or (progress is None and _is_terminal(sys.stderr) and find_spec("tqdm")):
        return import_optional("tqdm", "tensorfill[progress]", UnsupportedError).tqdm
    return None


def _is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty())
    except (AttributeError, ValueError):  # It is None, or closed.
        return False


@contextlib.contextmanager
def _progress_bar(progress: bool | None, total: int) -> Iterator[Callable[[int], object]]:
    if (tqdm := _find_tqdm(progress)) is None:
        yield lambda _: None
        return
    delay = 0 if progress else _QUIET_SECONDS
    with contextlib.ExitStack() as stack:
        # Opened at the first block, so that a refusal prints no bar.
        @cache
        def bar() -> Any:
            return stack.enter_context(
                tqdm(total=total, unit="B", unit_scale=True, delay=delay, leave=bool(progress))
            )

        yield lambda size: bar().update(size)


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
    # "no" is true, and would cost the caller a file.
    for name, flag in (("overwrite", overwrite), ("progress", progress)):
        if not (flag is None or isinstance(flag, int | np.bool)):
            raise UnsupportedError(f"{name} is {quote(flag)}", "give True or False")
    name, chosen = _read_path(path), None if dtype is None else read_any_dtype(dtype)
    sizes, value = read_constant(shape, fill_value, chosen, cast)
    header = npy_header(sizes, value)
    with _progress_bar(progress, math.prod(sizes) * value.itemsize) as advance:
        return writing.full_file(name, header, sizes, value, overwrite, advance)
