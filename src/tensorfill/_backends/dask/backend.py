"""The back end of Dask arrays, which are graphs and not memory. Its results stay lazy.

A device here is the chunks of an array to imitate, or None.
"""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from tensorfill._backends.dask import graphs
from tensorfill._backends.dask.tasks import check_chunk_type
from tensorfill._backends.operators.backend import OperatorBackend
from tensorfill._dispatch.kind import Destination, Kind
from tensorfill._dispatch.select import destination_of
from tensorfill._dispatch.selections import EVERYTHING, Selection
from tensorfill._dispatch.tracing import Tracing
from tensorfill._errors import Advice, ShapeError, TargetError, UnsupportedError
from tensorfill._geometry.borders import EdgeMode
from tensorfill._geometry.placement import Placement
from tensorfill._geometry.shapes import inverse_permutation
from tensorfill._types import Array, DType, Shape, Tensor, Widths

_MAX_INDEX_CHUNK = 4096


class DaskBackend(OperatorBackend):
    name = "dask"

    def shape(self, x: Tensor) -> Shape:
        if any(map(math.isnan, x.shape)):
            raise ShapeError(
                f"the Dask array's shape {x.shape} is not known",
                "call .compute_chunk_sizes() first",
            )
        return super().shape(x)

    def device(self, x: Tensor) -> Any:
        return x.chunks

    def to_numpy(self, x: Tensor) -> Array:
        """Only a size or a single value is computed unasked: more may not fit in memory."""
        if x.size != 1:
            raise UnsupportedError(
                f"a Dask array of shape {x.shape} has no values yet", "call .compute() on it first"
            )
        computed = x.compute()
        if x.dtype.kind != "O":
            check_chunk_type(computed)
        return np.asarray(computed)

    def full(self, shape: Shape, value: Array, axes: Shape | None, device: Any) -> Tensor:
        # The chunks to imitate suit only an axis of the same size.
        offered = device if device and len(device) == len(shape) else ((),) * len(shape)
        chunks = tuple(
            sizes if sizes and sum(sizes) == size else "auto"
            for sizes, size in zip(offered, shape, strict=True)
        )
        if axes is None:
            return graphs.full(shape, value, chunks)
        value = np.expand_dims(value, tuple(range(len(shape) - value.ndim))).transpose(axes)
        stored = graphs.full(tuple(shape[a] for a in axes), value, tuple(chunks[a] for a in axes))
        return stored.transpose(inverse_permutation(axes))

    def pad(self, source: Tensor, widths: Widths, value: Array, out: Tensor | None) -> Tensor:
        return graphs.pad(source, widths, value)

    def pad_edges(
        self, source: Tensor, widths: Widths, mode: EdgeMode, out: Tensor | None
    ) -> Tensor:
        """Dask's own `take` makes a chunk for each repeated index, and loses the byte order."""
        return graphs.pad_edges(source, widths, mode)

    def mask(
        self, shape: Shape, placement: Placement, keep: Array, pad: Array, device: Any
    ) -> Tensor:
        # Dask warns when rows and columns broadcast to many more chunks, which is the intent.
        with warnings.catch_warnings(action="ignore", category=da.PerformanceWarning):
            return super().mask(shape, placement, keep, pad, device)


class DaskTracing(Tracing):
    has_operators = True

    def namespace(self, device: Any) -> Any:
        return da

    def constant(self, value: Array, device: Any) -> Tensor:
        return graphs.full(value.shape, value, ("auto",) * value.ndim)

    def arange(self, size: Any, device: Any) -> Tensor:
        # A mask has a chunk for each pair of these.
        return da.arange(size, dtype=np.int64, chunks=_MAX_INDEX_CHUNK)

    def take(self, x: Tensor, indices: Array, axis: int) -> Tensor:
        return da.take(x, indices, axis)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return da.concatenate(parts, axis)

    def expanded_copy(self, x: Tensor, shape: Shape) -> Tensor:
        return da.broadcast_to(x, shape).copy()


class DaskKind(Kind):
    def host_target(self, x: Tensor) -> Array | None:
        raise TargetError(
            "a Dask array has no memory to write",
            Advice("pass copy=True for a filled copy", "copy", otherwise="compute it first"),
        )

    def filled_copy(self, x: Tensor, shape: Shape, value: Array, selection: Selection) -> Tensor:
        check_chunk_type(x._meta)
        if selection is EVERYTHING or 0 in shape:
            return self.backend.full(shape, value, None, x.chunks)
        return graphs.filled_copy(x, shape, value, selection)

    def destination(self, device: Any, template: Tensor | None) -> Destination:
        if template is not None and isinstance(template._meta, np.ndarray):
            destination_of(template._meta)  # It refuses chunks with a unit.
        return Destination(self, None if template is None else template.chunks)

    def stage(self, shape: Shape, dtype: DType, device: Any, axes: Shape | None = None) -> Array:
        raise UnsupportedError(
            "a batch is built at once, and cannot be a Dask array",
            "build it from computed arrays, and wrap it with dask.array.from_array",
        )


_TRACING = DaskTracing()
KIND = DaskKind(DaskBackend(_TRACING), _TRACING)
