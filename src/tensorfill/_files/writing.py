"""Constant arrays on disk. They are written with write(), which reports a full disk as an error;
a store through a mapping would get SIGBUS."""

import contextlib
import errno
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorfill._files.blocks import blocks, is_zero, write_all
from tensorfill._files.draft import draft
from tensorfill._types import Array, DType, Shape

_WRITEBACK_BYTES = 8 << 20
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CANNOT_RESERVE = (errno.EINVAL, errno.EOPNOTSUPP, errno.ENOTSUP, errno.ENOSYS)


def full_file(
    path: str,
    header: bytes,
    shape: Shape,
    value: Array,
    overwrite: bool,
    advance: Callable[[int], object],
) -> "np.memmap[Any, DType]":
    """`advance` is told the size of each block of the array once it is written."""
    data_bytes = math.prod(shape) * value.itemsize
    size = len(header) + data_bytes
    try:
        with draft(path, overwrite) as file:
            is_reserved = _reserve(file.fileno(), size)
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
    result.filename = os.path.abspath(path)
    return result


def _reserve(descriptor: int, size: int) -> bool:
    """False where the file system cannot reserve space."""
    # A reservation that fails takes all the free space first, and other programs would notice.
    disk = os.fstatvfs(descriptor)
    if disk.f_blocks and size > (free := disk.f_bavail * disk.f_frsize):
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} ({free:,} bytes are free)")
    if size >= 2**63:
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
    if not hasattr(os, "posix_fallocate"):
        return False
    try:
        os.posix_fallocate(descriptor, 0, size)
    except OSError as error:
        if error.errno not in _CANNOT_RESERVE:
            raise
        return False
    return True


def _write_data(
    descriptor: int, start: int, shape: Shape, value: Array, advance: Callable[[int], object]
) -> None:
    position, sent = start, 0
    for block in blocks(shape, value, start):
        write_all(descriptor, block)
        position += block.size
        advance(block.size)
        if position - sent >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            # Linux starts writing these pages out. The disk then works while we copy, and the
            # last fsync, which Ctrl-C cannot interrupt, is short.
            with contextlib.suppress(OSError):
                os.posix_fadvise(descriptor, sent, position - sent, os.POSIX_FADV_DONTNEED)
            sent = position
