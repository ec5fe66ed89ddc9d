"""Fills and copies of device memory. One set of kernels does both, from a pattern or a buffer."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from tensorfill import _native
from tensorfill._backends.opencl import forks
from tensorfill._backends.opencl.commands import Command, Copy, read_events, submit, unfinished
from tensorfill._backends.opencl.errors import translated
from tensorfill._backends.opencl.geometry import dense_geometry
from tensorfill._backends.opencl.programs import Program, program_for
from tensorfill._backends.opencl.tiling import PATTERN_BYTES, WIDEST_CELL, as_pattern, plan_launches
from tensorfill._backends.opencl.views import View, allocate, is_write_only, may_overlap, upload
from tensorfill._geometry.regions import without_repeats
from tensorfill._types import Array, Shape

_NO_PATTERN = bytes(PATTERN_BYTES)
_NOT_SVM = (cl.MemoryObjectHolder, type(None))


def place_value(queue: Any, value: Array) -> View:
    """Return `value` as the kernels read it. If it fits in their arguments, `base` is its bytes."""
    if value.ndim:
        value = without_repeats(value)
    if value.nbytes > PATTERN_BYTES:
        return upload(queue, value)
    return View(queue, value.tobytes(), 0, dense_geometry(value.shape, value.dtype), [])


def _readable(view: View, commands: list[Command]) -> View:
    """Return a view of the same elements that a kernel may read.

    Reading a WRITE_ONLY buffer is undefined in a kernel but not in the driver's own copy, so for
    such a buffer this appends a copy to `commands`.
    """
    if not is_write_only(view.base):
        return view
    start, stop = view.geometry.extent()
    start -= start % WIDEST_CELL  # The elements keep their alignment, and so their wide loads.
    copy = allocate(view.queue, (stop - start,), np.dtype(np.uint8))
    commands.append(Copy(copy.base, view.base, start))
    return copy._replace(geometry=view.geometry._replace(offset=view.geometry.offset - start))


def write_commands(
    program: Program, target: View, source: View, mask: View | None = None, *, is_new: bool = False
) -> list[Command]:
    """Return the commands that write `source` over `target`, where `mask` selects.

    Both broadcast to `target`. The gaps between a record's fields are kept unless `is_new`.
    """
    if target.base is None:
        return []
    copies: list[Command] = []
    mask = mask and _readable(mask, copies)
    if isinstance(source.base, bytes):
        buffer, period = None, len(source.base)
        pattern = as_pattern(source.base)
    else:
        source = _readable(source, copies)
        buffer, period, pattern = source.base, 0, _NO_PATTERN
    memories = target.base, buffer, mask and mask.base
    # Only memory with an address can be SVM, and it is rare.
    has_address = target.address or source.address or (mask and mask.address)
    is_svm = tuple(not isinstance(each, _NOT_SVM) for each in memories) if has_address else ()
    launches = plan_launches(
        program.style,
        target.geometry,
        source.geometry,
        mask and mask.geometry,
        math.gcd(WIDEST_CELL, target.address, source.address),
        period,
        not is_new,
        _native.streaming_threshold(),
    )
    return copies + program.commands(launches, (*memories, pattern), is_svm)


def dense_copy(source: View) -> View:
    copy = allocate(source.queue, source.geometry.shape, source.geometry.dtype)
    commands = write_commands(program_for(source.queue), copy, source, is_new=True)
    submit(source.queue, commands, (copy.events, source.events))
    return copy


def download(view: View) -> Array:
    """Return a copy in host memory. Unlike the other operations, this waits for the device."""
    result = _native.empty(view.geometry.shape, view.geometry.dtype)
    if view.base is None:
        return result
    hidden = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY
    is_readable = isinstance(view.base, cl.MemoryObjectHolder) and not view.base.flags & hidden
    if not is_readable or view.geometry.strides != result.strides:
        view = dense_copy(view)
    data, offset = result.reshape(-1).view(np.uint8), view.geometry.offset
    try:
        pending = unfinished(view.events)
        cl.enqueue_copy(view.queue, data, view.base, src_offset=offset, wait_for=pending)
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


def copy(target: View, source: View) -> None:
    if may_overlap(source, target):  # Two views of one buffer can interleave.
        source = dense_copy(source)
    if commands := write_commands(program_for(target.queue), target, source):
        submit(target.queue, commands, (target.events, source.events))


def prepare(target: View, value: Array, compile_context: Any) -> Callable[[Any], Any]:
    """Return a function that enqueues the fill after the given events, and returns its event."""
    queue, histories = target.queue, (target.events,)
    program = program_for(queue, compile_context)
    if isinstance(target.base, cl.Buffer):
        # A handle of our own keeps the buffer alive if the caller releases theirs.
        target = target._replace(base=cl.Buffer.from_int_ptr(target.base.int_ptr, retain=True))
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
