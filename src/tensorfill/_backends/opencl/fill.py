"""Fills and copies of device memory. Both are one walk, over a pattern or over a buffer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from tensorfill import _native
from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.commands import Command, flush_queues_of, read_events, submit
from tensorfill._backends.opencl.errors import translated
from tensorfill._backends.opencl.programs import Program, program_for
from tensorfill._backends.opencl.tiling import PATTERN_BYTES, WIDEST_CELL, plan
from tensorfill._backends.opencl.views import View, allocate, dense_strides, may_overlap, upload
from tensorfill._core.dtypes import live_spans
from tensorfill._core.types import Array, Shape

_NO_PATTERN = bytes(PATTERN_BYTES)


def without_repeats(array: Array) -> Array:
    """Undoes a broadcast, which the kernel can do itself."""
    if 0 not in array.strides:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def place_value(queue: Any, value: Array) -> View:
    """A value as the kernels read it. If it fits in their arguments, `base` is its bytes."""
    if not value.ndim and value.itemsize <= PATTERN_BYTES:
        return View(queue, value.tobytes(), 0, 0, (), (), value.dtype, [])
    value = without_repeats(value)
    if value.nbytes > PATTERN_BYTES:
        return upload(queue, value)
    strides = dense_strides(value.shape, value.itemsize)
    return View(queue, value.tobytes(), 0, 0, value.shape, strides, value.dtype, [])


def broadcast_strides(view: View | None, rank: int) -> tuple[int, ...]:
    if view is None or not view.shape:
        return (0,) * rank
    strides = [step * (size > 1) for size, step in zip(view.shape, view.strides, strict=True)]
    return (0,) * (rank - len(strides)) + tuple(strides)


def write_commands(
    program: Program, target: View, source: View, mask: View | None = None, *, is_new: bool = False
) -> list[Command]:
    """`source` and `mask` broadcast to `target`. Gaps between fields are kept unless `is_new`."""
    if not (size := target.nbytes):
        return []
    rank, style = len(target.shape), program.style
    strides = target.strides, broadcast_strides(source, rank), broadcast_strides(mask, rank)
    axes = tuple(zip(target.shape, *strides, strict=True))
    if isinstance(source.base, bytes):
        buffer, period = None, len(source.base)
        pattern = (source.base * -(-PATTERN_BYTES // period))[:PATTERN_BYTES]
    else:
        buffer, period, pattern = source.base, 0, _NO_PATTERN
    mask_buffer, mask_offset = (None, 0) if mask is None else (mask.base, mask.offset)
    return [
        Command(
            program.kernels[kernel],
            (groups * style.group_size,),
            (style.group_size,),
            (target.base, buffer, mask_buffer, pattern, walk),
        )
        for start, stop in ([(0, target.dtype.itemsize)] if is_new else live_spans(target.dtype))
        if stop > start
        for kernel, groups, walk in plan(
            style,
            ((stop - start, 1, 1, 0), *axes),
            (target.offset + start, source.offset + start, mask_offset),
            math.gcd(WIDEST_CELL, target.address, source.address),
            period,
            mask is not None,
            size >= _native.streaming_threshold(),
        )
    ]


def dense_copy(source: View) -> View:
    copy = allocate(source.queue, source.shape, source.dtype)
    commands = write_commands(program_for(source.queue), copy, source, is_new=True)
    submit(source.queue, commands, (copy.events, source.events))
    return copy


def download(view: View) -> Array:
    """The one operation that waits."""
    result = _native.empty(view.shape, view.dtype)
    if not result.nbytes:
        return result
    hidden = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY
    is_readable = isinstance(view.base, cl.MemoryObjectHolder) and not view.base.flags & hidden
    if not is_readable or view.strides != result.strides:
        view = dense_copy(view)
    pending, data = list(view.events), result.reshape(-1).view(np.uint8)
    try:
        flush_queues_of(pending)
        cl.enqueue_copy(view.queue, data, view.base, src_offset=view.offset, wait_for=pending)
    except cl.Error as error:
        raise translated(error, f"read {result.nbytes} bytes") from error
    return result


def fill(target: View, value: Array, mask: View | None = None) -> None:
    queue, histories = target.queue, [target.events]
    if mask is not None:
        if may_overlap(mask, target):  # It would change while it is being read.
            mask = dense_copy(mask)
        histories.append(mask.events)
    commands = write_commands(program_for(queue), target, place_value(queue, value), mask)
    if commands:
        submit(queue, commands, histories)


def prepare(target: View, value: Array, compile_context: Any) -> Callable[[Any], Any]:
    queue, histories = target.queue, (target.events,)
    program = program_for(queue, compile_context)
    commands = write_commands(program, target, place_value(queue, value))

    def run(wait_for: Any) -> Any:
        forks.check()
        events = () if wait_for is None else read_events(wait_for, queue)
        return submit(queue, commands, histories, events)

    return run


def full(queue: Any, shape: Shape, value: Array, axes: Shape | None, allocator: Any) -> View:
    program = program_for(queue)
    result = allocate(queue, shape, value.dtype, axes, allocator)
    if commands := write_commands(program, result, place_value(queue, value), is_new=True):
        submit(queue, commands, (result.events,))
    return result
