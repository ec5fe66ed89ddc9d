"""What runs on a worker. Every chunk is new memory, so it may be written."""

import math
import os
import sys
from functools import cache
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._dispatch.select import destination_of, host
from tensorfill._dispatch.selections import Masked, Selection
from tensorfill._errors import UnsupportedError, Where
from tensorfill._runtime.limits import default_cache_limit
from tensorfill._types import Array, DType, Shape
from tensorfill._values.conversion import convert


def _fit_cache_to_worker() -> None:
    """A worker counts cached blocks against its own memory limit, which no cgroup shows."""
    try:
        limit = sys.modules["distributed"].get_worker().memory_manager.memory_limit
    except (KeyError, ValueError, AttributeError):  # Not on a worker.
        return
    if limit and "TENSORFILL_CACHE_BYTES" not in os.environ:
        _native.set_cache_limit(_cache_limit_within(int(limit)))


@cache
def _cache_limit_within(memory_bytes: int) -> int:
    return min(default_cache_limit(), memory_bytes // 8)


def _new_chunk(shape: Shape, value: Array) -> Array:
    if math.prod(shape) * value.itemsize >= _native.LARGE_BYTES:
        _fit_cache_to_worker()
    chunk: Array = host().kind.backend.full(shape, value, None, None)
    return chunk


class Constant:
    """The array-like that dask.array.from_array slices. It fills each window that is asked for."""

    def __init__(self, shape: Shape, value: Array) -> None:
        self.shape, self.ndim, self.dtype = shape, len(shape), value.dtype
        self._value_shape = value.shape
        # A copy, since the caller may change the value before the graph runs. Bytes, since
        # pickling an array can change its byte order.
        self._content = value.copy() if value.dtype.hasobject else value.tobytes()

    def __getitem__(self, key: Any) -> Array:
        value = self._content
        if isinstance(value, bytes):
            value = np.ndarray(self._value_shape, self.dtype, value)
        indices = key if isinstance(key, tuple) else (key,)
        window = np.broadcast_to(value, self.shape)[(*indices, ...)]
        distinct = (slice(None if step else 1) for step in window.strides)
        return _new_chunk(window.shape, window[(*distinct, ...)])


def check_chunk_type(chunk: Any) -> None:
    if not isinstance(chunk, np.ndarray | np.generic) or np.ma.isMaskedArray(chunk):
        raise UnsupportedError(
            f"the Dask array's chunks are of type {type(chunk).__name__}",
            "make them plain NumPy arrays first, with dask.array.ma.filled or map_blocks",
        )
    if isinstance(chunk, np.ndarray):
        destination_of(chunk)  # It refuses a subclass that means more than its bytes, as by a unit.


def _read_chunk(dtype: DType, chunk: Any) -> Array:
    # An element of an object array arrives bare once it is indexed out.
    if dtype.kind == "O" and not isinstance(chunk, np.ndarray):
        chunk = np.fromiter([chunk], object, 1).reshape(())
    check_chunk_type(chunk)
    # Dask does not hold a chunk to the dtype that its array declares.
    return convert(
        np.asarray(chunk), dtype, "checked", lambda _: None, lambda _: Where("x's element")
    )


def copy_chunk(dtype: DType, chunk: Any) -> Array:
    source = _read_chunk(dtype, chunk)
    return _new_chunk(source.shape, source)


def fill_chunk(
    dtype: DType,
    selection: Selection,
    chunk: Any,
    value: Any,
    mask: Any = None,
    *,
    block_info: Any = None,
) -> Array:
    """Return a copy of the chunk, filled by its own `mask` or else its part of `selection`."""
    source, kind = _read_chunk(dtype, chunk), host().kind
    if mask is None:
        origin = tuple(start for start, _ in block_info[None]["array-location"])
        mask = selection.host_mask(source.shape, origin)
    check_chunk_type(mask)
    if source.nbytes >= _native.LARGE_BYTES:
        _fit_cache_to_worker()
    result = kind.stage(source.shape, dtype, None)
    kind.write_copy(result, source, _read_chunk(dtype, value), Masked(np.asarray(mask, bool)))
    return result


def take_from_chunks(dtype: DType, axis: int, indices: Array, *chunks: Any) -> Array:
    """Return the elements at `indices` of chunks that are joined along an axis."""
    parts = [copy_chunk(dtype, chunk) for chunk in chunks]
    joined = parts[0] if len(parts) == 1 else np.concatenate(parts, axis, dtype=dtype)
    return np.take(joined, indices, axis)
