"""Dask arrays, which are graphs and not memory: results can be like them, and stay lazy."""

import math
from typing import Any, NoReturn

import numpy as np

from tensorfill._backends.dask.tasks import check_chunk_type
from tensorfill._errors import ShapeError, TargetError, UnsupportedError
from tensorfill._geometry.regions import Region
from tensorfill._geometry.shapes import inverse_permutation
from tensorfill._interop.base import Adapter, Destination
from tensorfill._registry import find_kernel
from tensorfill._types import Array, DType, Shape, Widths


class DaskDestination(Destination):
    def __init__(self, model: Any) -> None:
        self._chunks: tuple[Shape, ...] = () if model is None else model.chunks

    def check_takes_batches(self) -> NoReturn:
        raise UnsupportedError(
            "a batch or its mask is built at once, and cannot be a Dask array; build it from "
            "computed arrays, and wrap it with dask.array.from_array"
        )

    def stage(self, shape: Shape, dtype: DType) -> Array:
        self.check_takes_batches()

    def publish(self, array: Array) -> Any:
        self.check_takes_batches()

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        # The model's chunks suit only an axis of the same size.
        offered = self._chunks if len(self._chunks) == len(shape) else ((),) * len(shape)
        chunks = tuple(
            sizes if sizes and sum(sizes) == size else "auto"
            for sizes, size in zip(offered, shape, strict=True)
        )
        kernel = find_kernel("full", "dask", value.dtype)
        if axes is None:
            return kernel(shape, value, chunks)
        value = np.expand_dims(value, tuple(range(len(shape) - value.ndim))).transpose(axes)
        stored = kernel(tuple(shape[a] for a in axes), value, tuple(chunks[a] for a in axes))
        return stored.transpose(inverse_permutation(axes))


class DaskAdapter(Adapter):
    name = "dask"

    def to_host(self, x: Any) -> Array:
        """Only a size or a single value is computed unasked: more may not fit in memory."""
        if x.size != 1:
            raise UnsupportedError(
                f"a Dask array of shape {x.shape} has no values yet; call .compute() on it first"
            )
        computed = x.compute()
        if x.dtype.kind != "O":
            check_chunk_type(computed)
        return np.asarray(computed)

    def shape(self, x: Any) -> Shape:
        if any(map(math.isnan, x.shape)):
            raise ShapeError(
                f"the Dask array's shape {x.shape} is not known; call .compute_chunk_sizes() first"
            )
        return tuple(map(int, x.shape))

    def dtype(self, x: Any) -> DType:
        dtype: DType = x.dtype
        return dtype

    def strides(self, x: Any) -> None:
        return None

    def destination(self, x: Any, device: Any) -> Destination:
        return DaskDestination(x)

    def writable(self, x: Any) -> Region:
        raise TargetError(
            "a Dask array has no memory to write; use full_like for a filled one, "
            "and dask.array.where for a mask"
        )

    def pad_source(self, x: Any) -> None:
        return None

    def pad(self, x: Any, widths: Widths, value: Array, out: Any) -> Any:
        if out is not None:
            raise UnsupportedError(
                "padding a Dask array computes nothing, so it cannot write to out; "
                "call .store(out) on the result"
            )
        return find_kernel("pad", "dask", value.dtype)(x, widths, value)


ADAPTER = DaskAdapter()
