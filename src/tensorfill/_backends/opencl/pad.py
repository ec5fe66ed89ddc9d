"""Padding on the device: fills of the borders, and a copy into the middle."""

from typing import Any

from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.fill import (
    broadcast_strides,
    dense_copy,
    place_value,
    write_commands,
)
from tensorfill._backends.opencl.programs import program_for
from tensorfill._backends.opencl.views import View, allocate, dense_strides, may_overlap
from tensorfill._core.regions import borders, interior, padded_shape
from tensorfill._core.types import Array, Widths

# Up to this size, writing the middle twice costs less than a launch for each border.
_MAX_OVERWRITTEN_BYTES = 1 << 20


def _is_fortran(view: View) -> bool:
    backwards = tuple(reversed(range(len(view.shape))))
    is_dense = view.strides == dense_strides(view.shape, view.dtype.itemsize, backwards)
    return is_dense and sum(size > 1 for size in view.shape) > 1


def pad(source: View, widths: Widths, value: Array, out: View | None, allocator: Any) -> View:
    queue, rank = source.queue, len(source.shape)
    program, shape, is_new = program_for(queue), padded_shape(source.shape, widths), out is None
    if out is None:
        axes = tuple(reversed(range(rank))) if _is_fortran(source) else None  # As np.pad does.
        out = allocate(queue, shape, source.dtype, axes, allocator)
    elif may_overlap(source, out):
        source = dense_copy(source)
    padding = place_value(queue, value)
    padding = padding._replace(shape=shape, strides=broadcast_strides(padding, rank))
    windows = list(borders(source.shape, widths))
    if len(windows) > 1 and out.nbytes <= _MAX_OVERWRITTEN_BYTES:
        windows = [()]
    parts = [(out.window(window), padding.window(window)) for window in windows]
    parts.append((out.window(interior(source.shape, widths)), source))
    commands = [each for part in parts for each in write_commands(program, *part, is_new=is_new)]
    if commands:
        submit(queue, commands, (out.events, source.events))
    return out
