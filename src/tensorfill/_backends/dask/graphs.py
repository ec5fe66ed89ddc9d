"""The graphs of constant, filled and padded Dask arrays, and how they are chunked."""

import itertools
import math
import uuid
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from tensorfill._backends.dask.tasks import (
    Constant,
    check_chunk_type,
    copy_chunk,
    fill_chunk,
    take_from_chunks,
)
from tensorfill._dispatch.selections import EVERYTHING, Masked, Selection
from tensorfill._geometry.borders import EdgeMode, source_indices
from tensorfill._geometry.placement import starts_of
from tensorfill._geometry.regions import padded_shape
from tensorfill._types import Array, Shape, Widths

# A larger value is one node of the graph, not a part of every task.
_MAX_INLINE_BYTES = 4096
# Padding that would take more chunks than this on one side gets larger ones.
_MAX_BORDER_CHUNKS = 64


def _meta(rank: int, value: Array) -> Array:
    return np.zeros((0,) * rank, value.dtype)


def full(shape: Shape, value: Array, chunks: tuple[Any, ...]) -> Any:
    """Each of `chunks` is an axis's chunk sizes, or "auto"."""
    if 0 in shape:
        chunks = tuple(-1 if each == "auto" else each for each in chunks)
    # Dask will not size chunks of objects or of empty items, so it is shown plain ones.
    sized = np.dtype((np.void, max(value.itemsize, 1)))
    chunks = da.core.normalize_chunks(chunks, shape, dtype=sized)
    # Equal bits get equal keys, which tells -0.0 from 0.0. An object's bits are only its address.
    content = uuid.uuid4().hex if value.dtype.hasobject else value.tobytes()
    return da.from_array(
        Constant(shape, value),
        chunks,
        name=f"tensorfill-full-{tokenize(content, value.shape, repr(value.dtype), chunks)}",
        asarray=False,
        fancy=False,
        meta=_meta(len(shape), value),
        inline_array=value.nbytes <= _MAX_INLINE_BYTES,
    )


def filled_copy(x: Any, shape: Shape, value: Array, selection: Selection) -> Any:
    """One task for each chunk of `x`. An axis that only the mask has gets the mask's chunks."""
    masks = []
    if isinstance(selection, Masked):
        mask = selection.mask
        if x.shape != shape:
            offered = (
                full(mask.shape, mask, ("auto",) * mask.ndim) if selection.is_on_host else mask
            ).chunks
            own = [*[()] * (len(shape) - x.ndim), *x.chunks]
            chunks = [
                sizes if sizes and sum(sizes) == shape[axis] else offered[axis]
                for axis, sizes in enumerate(own, -len(shape))
            ]
            x = da.broadcast_to(x, shape, tuple(chunks))
        masks, selection = [_chunked_as(x, mask)], EVERYTHING
    task = partial(fill_chunk, value.dtype, selection)
    operands = [x, _chunked_as(x, value), *masks]
    name = f"tensorfill-fill-{tokenize(selection, *(each.name for each in operands))}"
    return da.map_blocks(task, *operands, name=name, chunks=x.chunks, meta=_meta(x.ndim, value))


def _chunked_as(x: Any, operand: Any) -> Any:
    """A NumPy or Dask array that broadcasts to `x`, with chunks that line up with those of `x`."""
    sizes = enumerate(operand.shape, x.ndim - operand.ndim)
    chunks = tuple(x.chunks[axis] if size == x.shape[axis] else (1,) for axis, size in sizes)
    if isinstance(operand, np.ndarray):
        return full(operand.shape, operand, chunks)
    check_chunk_type(operand._meta)
    return operand.rechunk(chunks)


def _split(width: int, step: int, growth: float) -> Shape:
    step = max(step, min(-(-width // _MAX_BORDER_CHUNKS), int(step * growth)))
    return (step,) * (width // step) + ((width % step,) if width % step else ())


def _border_chunks(x: Any, widths: Widths) -> list[tuple[Shape, Shape]]:
    """The chunks before and after each axis: as large as x's, or within Dask's chunk size."""
    steps = [max(1, *sizes) for sizes in x.chunks]
    room = parse_bytes(dask.config.get("array.chunk-size")) / math.prod(
        steps, start=x.itemsize or 1
    )
    growth = room ** (1 / max(sum(map(any, widths)), 1))
    return [
        (_split(before, step, growth), _split(after, step, growth))
        for step, (before, after) in zip(steps, widths, strict=True)
    ]


def pad(x: Any, widths: Widths, value: Array) -> Any:
    """x's chunks keep their bounds, and the padding gets chunks of its own."""
    check_chunk_type(x._meta)
    shape, borders = padded_shape(x.shape, widths), _border_chunks(x, widths)
    chunks = tuple(
        (*before, *own, *after) for own, (before, after) in zip(x.chunks, borders, strict=True)
    )
    if 0 in x.shape:
        return full(shape, value, tuple(tuple(filter(None, sizes)) or (0,) for sizes in chunks))
    # Dask culls the chunks of this that x takes the place of.
    padding = full(shape, value, chunks)
    name = f"tensorfill-pad-{tokenize(x.name, padding.name, widths)}"
    tasks: dict[Any, Any] = {
        (name, *at): (padding.name, *at) for at in itertools.product(*map(range, padding.numblocks))
    }
    copy = partial(copy_chunk, value.dtype)
    for source in itertools.product(*map(range, x.numblocks)):
        at = tuple(len(before) + index for index, (before, _) in zip(source, borders, strict=True))
        tasks[(name, *at)] = (copy, (x.name, *source))
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x, padding])
    return da.Array(graph, name, chunks, meta=_meta(len(shape), value))


def pad_edges(x: Any, widths: Widths, mode: EdgeMode) -> Any:
    """Chunked as by `pad`. A chunk of the padding depends only on the chunks that it copies."""
    check_chunk_type(x._meta)
    if 0 in x.shape:
        return full(padded_shape(x.shape, widths), np.zeros((), x.dtype), ("auto",) * x.ndim)
    result = x.copy()
    for axis, (before, after) in enumerate(_border_chunks(x, widths)):
        if before or after:
            result = _extend(result, axis, before, after, mode)
    return result


def _extend(x: Any, axis: int, before: Shape, after: Shape, mode: EdgeMode) -> Any:
    """Add chunks of the given sizes before and after one axis."""
    name, own = f"tensorfill-{mode}-{tokenize(x.name, axis, before, after)}", x.chunks[axis]
    bounds, sizes = np.cumsum((0, *own)), (*before, *own, *after)
    others = [range(count) for at, count in enumerate(x.numblocks) if at != axis]
    tasks: dict[Any, Any] = {}
    for index, end in enumerate(itertools.accumulate(sizes)):
        task, needed = None, [index - len(before)]
        if not 0 <= needed[0] < len(own):
            positions = np.arange(end - sizes[index], end) - sum(before)
            needed, indices = _locate(source_indices(positions, x.shape[axis], mode), bounds)
            task = partial(take_from_chunks, x.dtype, axis, indices)
        for at in itertools.product(*others):
            keys = [(x.name, *at[:axis], chunk, *at[axis:]) for chunk in needed]
            tasks[(name, *at[:axis], index, *at[axis:])] = (task, *keys) if task else keys[0]
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=[x])
    return da.Array(graph, name, (*x.chunks[:axis], sizes, *x.chunks[axis + 1 :]), meta=x._meta)


def _locate(indices: Array, bounds: Array) -> tuple[list[int], Array]:
    """Return the chunks that hold the indices, and the indices into those chunks once joined."""
    holders = np.searchsorted(bounds, indices, side="right") - 1
    needed, numbers = np.unique(holders, return_inverse=True)
    sizes = np.diff(bounds)[needed]
    return needed.tolist(), indices - bounds[holders] + starts_of(sizes)[numbers]
