"""Lazy arrays: one tile of the pattern, mapped copy-on-write as often as the array needs."""

import math
import os
import threading

from tensorfill import _native
from tensorfill._backends.cpu.fill import full
from tensorfill._large.blocks import blocks, is_zero, period_shape, write_all
from tensorfill._runtime.limits import memory_limit
from tensorfill._types import Array, Shape

# Below this, filling takes less time than mapping.
MIN_LAZY_BYTES = 32 << 20
_MIN_TILE_BYTES = 2 << 20
_MIN_TILES = 8
# One mapping is taken to cost as much as this many bytes of tile. The cheapest tile size and the
# number of mappings then both grow with the square root of the array's size.
_BYTES_PER_MAPPING = 32 << 10
_MAX_TILE_BYTES = (memory_limit() or 8 << 30) // 32
# At the system's limit a process can no longer allocate, import or start a thread.
_MAPPING_BUDGET = _native.mapping_limit() // 3

# This is held from planning to mapping, so that two threads do not spend the same mappings.
_planning = threading.RLock()


def _forget_lock() -> None:
    global _planning  # noqa: PLW0603
    _planning = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_lock)


def full_lazy(shape: Shape, value: Array) -> Array:
    size = math.prod(shape) * value.itemsize
    if size < MIN_LAZY_BYTES:
        return full(shape, value)
    if value.dtype.hasobject:
        return _eager(shape, value, f"items of {value.dtype} are not a byte pattern")
    if is_zero(value):
        with _planning:
            _check_budget(size, 1)
            return _map(-1, size, shape, value)

    period = math.prod(period_shape(shape, value)) * value.itemsize
    # Every tile must start both on a page and at the start of the pattern.
    unit = math.lcm(period, _native.PAGE_BYTES)
    if unit > min(size // 2, _MAX_TILE_BYTES):
        return _eager(shape, value, f"the value's pages repeat only after {unit:,} bytes")
    try:
        with _planning:
            tile = _plan_tile(size, unit)
            return _from_tile(shape, value, tile, tile // period)
    except OSError as error:  # A sandbox, or a limit on file sizes or descriptors, can refuse it.
        return _eager(shape, value, f"the tile cannot be made ({error})")


def _divide_up(size: int, unit: int) -> int:
    return -(-size // unit)


def _plan_tile(size: int, unit: int) -> int:
    """Return the tile size for an array of `size` bytes, as a multiple of `unit`.

    Tiles grow as the budget of mappings is spent, so that later arrays still find some.
    """
    free = _MAPPING_BUDGET - _native.mapped_tiles()
    wanted = size // max(math.isqrt(size * _BYTES_PER_MAPPING), _MIN_TILE_BYTES)
    count = max(min(wanted * free // _MAPPING_BUDGET, free // 4), _MIN_TILES)
    tile = unit * min(_divide_up(size, count * unit), _MAX_TILE_BYTES // unit)
    _check_budget(size, _divide_up(size, tile))
    return tile


def _check_budget(size: int, count: int) -> None:
    if count > (free := _MAPPING_BUDGET - _native.mapped_tiles()):
        raise MemoryError(
            f"a lazy array of {size:,} bytes needs {count:,} mappings, and {free:,} of the "
            f"{_MAPPING_BUDGET:,} for lazy arrays are left; free some of them, raise "
            "vm.max_map_count on Linux, or use full_file"
        )


def _from_tile(shape: Shape, value: Array, tile: int, periods: int) -> Array:
    file = _native.open_memory_file()
    if file < 0:
        raise OSError("the system gives no unnamed file")
    try:
        for block in blocks((periods, *period_shape(shape, value)), value):
            write_all(file, block)
        return _map(file, tile, shape, value)
    finally:
        os.close(file)  # The mappings keep the tile alive.


def _map(file: int, tile: int, shape: Shape, value: Array) -> Array:
    result = _native.map_tiles(file, tile, shape, value.dtype)
    if result is None:
        raise MemoryError(
            f"the system refuses to map {math.prod(shape) * value.itemsize:,} bytes; it limits "
            "address space (ulimit -v), mappings (vm.max_map_count) or overcommit. Use full_file"
        )
    return result


def _eager(shape: Shape, value: Array, reason: str) -> Array:
    """Fill the whole array now. If memory runs out, give the `reason` that it could not be lazy."""
    try:
        return full(shape, value)
    except MemoryError as error:
        raise MemoryError(
            f"shape {shape} of {value.dtype} does not fit in memory, and cannot be lazy because "
            f"{reason}; use full_file or Dask"
        ) from error
