"""Chosen positions of an Arrow array's buffers, as NumPy arrays.

An `array` is nanoarrow's CArray, or None for a column without chunks, of which nothing is chosen.
nanoarrow's CArrayView is not used: its buffers do not keep the array alive, and it refuses list
views and the null arrays of polars.
"""

import ctypes
import sys
from typing import Any, TypeAlias

import numpy as np

from tensorfill._types import Array, DType

# Positions in an array, not counting its own offset. A range has step 1, and needs no copy.
Picks: TypeAlias = range | Array

BYTE: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)

# One type serves every buffer, because making a ctypes type for each size takes far longer than
# reading a batch. NumPy is told how much of it is real.
_Memory = ctypes.c_char * (sys.maxsize // 2)


def read_buffer(array: Any, buffer: int, dtype: DType, start: int, stop: int) -> Array:
    """Return a read-only view. Arrow gives no buffer sizes, so the caller checks the bounds."""
    if start == stop:  # An empty array need not have buffers.
        return np.empty(0, dtype)
    memory: Any = _Memory.from_address(array.buffers[buffer] + start * dtype.itemsize)
    memory.owner = array  # NumPy's view keeps the memory, and so the Arrow array, alive.
    return np.frombuffer(memoryview(memory).toreadonly(), dtype, stop - start)


def as_indices(picks: Picks) -> Array:
    return np.arange(picks.start, picks.stop, dtype=np.int64) if isinstance(picks, range) else picks


def shifted(picks: Picks, by: int) -> Picks:
    return range(picks.start + by, picks.stop + by) if isinstance(picks, range) else picks + by


def pick_numbers(array: Any, buffer: int, dtype: DType, picks: Picks) -> Array:
    if not len(picks):
        return np.empty(0, dtype)
    first = array.offset
    if isinstance(picks, range):
        return read_buffer(array, buffer, dtype, first + picks.start, first + picks.stop)
    numbers: Array = read_buffer(array, buffer, dtype, first, first + int(picks.max()) + 1)[picks]
    return numbers


def pick_bits(array: Any, buffer: int, picks: Picks) -> Array:
    if not len(picks):
        return np.empty(0, bool)
    packed = read_buffer(array, buffer, BYTE, 0, (array.offset + len(array) + 7) // 8)
    picks = shifted(picks, array.offset)
    if isinstance(picks, range):
        bits = np.unpackbits(packed[picks.start // 8 : (picks.stop + 7) // 8], bitorder="little")
        return bits[picks.start % 8 :][: len(picks)].view(bool)
    chosen: Array = (packed[picks // 8] >> picks % 8 & 1).astype(bool)
    return chosen
