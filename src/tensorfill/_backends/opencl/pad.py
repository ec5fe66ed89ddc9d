"""Padding on the device: fills of the borders, and a copy into the middle."""

from typing import Any

from tensorfill._backends.opencl.commands import submit
from tensorfill._backends.opencl.fill import dense_copy, place_value, write_commands
from tensorfill._backends.opencl.layouts import Layout, dense_layout
from tensorfill._backends.opencl.programs import program_for
from tensorfill._backends.opencl.views import View, allocate, may_overlap
from tensorfill._geometry.regions import borders, interior, padded_shape
from tensorfill._types import Array, Shape, Widths

# Up to this size, writing the middle twice costs less than a launch for each border.
_MAX_OVERWRITTEN_BYTES = 1 << 20


def _result_axes(source: Layout) -> Shape | None:
    """Fortran order is kept, as by np.pad."""
    backwards = tuple(reversed(range(len(source.shape))))
    is_fortran = source.strides == dense_layout(source.shape, source.dtype, backwards).strides
    return backwards if is_fortran and sum(size > 1 for size in source.shape) > 1 else None


def pad(source: View, widths: Widths, value: Array, out: View | None, allocator: Any) -> View:
    queue, inner = source.queue, source.layout.shape
    program, shape, is_new = program_for(queue), padded_shape(inner, widths), out is None
    if out is None:
        out = allocate(queue, shape, value.dtype, _result_axes(source.layout), allocator)
    elif may_overlap(source, out):
        source = dense_copy(source)
    padding = place_value(queue, value)
    padding = padding._replace(layout=padding.layout.broadcast(shape))
    windows = list(borders(inner, widths))
    if len(windows) > 1 and out.layout.nbytes <= _MAX_OVERWRITTEN_BYTES:
        windows = [()]
    parts = [(out.window(window), padding.window(window)) for window in windows]
    if source.base is not None:
        parts.append((out.window(interior(inner, widths)), source))
    commands = [each for part in parts for each in write_commands(program, *part, is_new=is_new)]
    if commands:
        submit(queue, commands, (out.events, source.events))
    return out
