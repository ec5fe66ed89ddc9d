"""Constant arrays on disk. They are written with write(), which reports a full disk as an error;
a store through a mapping would get SIGBUS."""

import contextlib
import errno
import math
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorfill._large.blocks import blocks, is_zero, write_all
from tensorfill._large.disk import reserve_space
from tensorfill._large.draft import draft
from tensorfill._types import Array, DType, Shape

_WRITEBACK_BYTES = 8 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def full_file(
    path: str,
    header: bytes,
    shape: Shape,
    value: Array,
    overwrite: bool,
    advance: Callable[[int], object],
) -> "np.memmap[Any, DType]":
    """Write `header` and an array of `value` to `path`, and return the array, mapped.

    `advance` is called with the size in bytes of each block of the array once it is written.
    """
    data_bytes = math.prod(shape) * value.itemsize
    size = len(header) + data_bytes
    try:
        with draft(path, overwrite) as file:
            is_reserved = reserve_space(file.fileno(), size)
            write_all(file.fileno(), np.frombuffer(header, np.uint8))
            if is_reserved and is_zero(value):  # Reserved space reads as zeros.
                advance(data_bytes)
            else:
                _write_data(file.fileno(), len(header), shape, value, advance)
            # Mapping can fail too, so it comes before the file gets its name.
            result = np.memmap(file, value.dtype, "r+", len(header), shape)
    except OSError as error:
        problem = error.strerror or str(error)
        if error.errno in _NO_ROOM:
            problem += f"; the file needs {size:,} bytes, so make room or write it elsewhere"
        # The system's error names no file, or a temporary one.
        raise OSError(error.errno, problem, path) from None
    # abspath drops "link/.." as text, and would then name another file.
    has_parent_step = os.pardir in path.split(os.sep)
    result.filename = os.path.realpath(path) if has_parent_step else os.path.abspath(path)
    return result


def _write_data(
    descriptor: int, start: int, shape: Shape, value: Array, advance: Callable[[int], object]
) -> None:
    position, sent = start, 0
    for block in blocks(shape, value, start):
        write_all(descriptor, block)
        position += block.size
        advance(block.size)
        if sys.platform == "linux" and position - sent >= _WRITEBACK_BYTES:
            # Linux starts writing these pages out. The disk then works while we copy, and the
            # last fsync, which Ctrl-C cannot interrupt, is short.
            with contextlib.suppress(OSError):
                os.posix_fadvise(descriptor, sent, position - sent, os.POSIX_FADV_DONTNEED)
            sent = position
