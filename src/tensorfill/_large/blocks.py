"""The bytes of a constant array, a block at a time, for writing to a file."""

import math
import os
from collections.abc import Iterator

import numpy as np

from tensorfill._backends.cpu.fill import fill
from tensorfill._types import Array, Shape

# A block of this size stays in the CPU's cache while the operating system copies it repeatedly.
BLOCK_BYTES = 1 << 20


def period_shape(shape: Shape, value: Array) -> Shape:
    """Return the last axes of `shape`: the part after which an array of `value` repeats."""
    return shape[len(shape) - value.ndim :]


def is_zero(value: Array) -> bool:
    """Return True only if every byte of `value` is zero. A strided value is not examined."""
    return value.flags.c_contiguous and not value.reshape(-1).view(np.uint8).any()


def blocks(shape: Shape, value: Array, start: int = 0) -> Iterator[Array]:
    """Yield the bytes of an array of `value` in C order, to be written from file offset `start`.

    Each block is valid only until the next one is asked for.
    """
    size = math.prod(shape) * value.itemsize
    period = math.prod(period_shape(shape, value)) * value.itemsize
    if size == 0:
        return iter(())
    if period > BLOCK_BYTES:
        return _windows(shape, value)
    count = min(size // period, BLOCK_BYTES // period + 2)
    repeats = np.zeros((count, *period_shape(shape, value)) if count > 1 else shape, value.dtype)
    fill(repeats, value)
    return _repeated(repeats.reshape(-1).view(np.uint8), period, size, start)


def _repeated(memory: Array, period: int, size: int, start: int) -> Iterator[Array]:
    """Yield `size` bytes as slices of `memory`, whose content repeats every `period` bytes."""
    done = 0
    while done < size:
        # Blocks that end on round offsets let the page cache use large pages.
        length = min(BLOCK_BYTES - (start + done) % BLOCK_BYTES, size - done)
        yield memory[done % period :][:length]
        done += length


def _windows(shape: Shape, value: Array) -> Iterator[Array]:
    """Yield the array a few rows at a time, for a value that does not repeat within one block."""
    shape = shape or (1,)
    spread = np.broadcast_to(value, shape)
    axis, row_bytes = len(shape) - 1, value.itemsize
    while axis and row_bytes * shape[axis] <= BLOCK_BYTES:
        row_bytes *= shape[axis]
        axis -= 1
    step = min(max(BLOCK_BYTES // row_bytes, 1), shape[axis])
    buffer = np.zeros((step, *shape[axis + 1 :]), value.dtype)
    for outer in np.ndindex(shape[:axis]):
        for first in range(0, shape[axis], step):
            rows = spread[outer][first : first + step]
            fill(buffer[: len(rows)], rows)
            yield buffer[: len(rows)].reshape(-1).view(np.uint8)


def write_all(descriptor: int, block: Array) -> None:
    while block.size:
        block = block[os.write(descriptor, block.data) :]
