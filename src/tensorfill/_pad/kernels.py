"""The second half of `pad`: crop, choose whose kernels run, and decide where they write."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tensorfill._arguments.targets import announce_write, write
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.composite import allocate_padded
from tensorfill._dispatch.select import backend_of, host
from tensorfill._errors import ShapeError, UnsupportedError, a_type
from tensorfill._geometry.regions import padded_shape, split_crops
from tensorfill._types import Operand, Shape, Tensor, Widths

# What the padding is made of: a copying mode, a value, or a pair of values for each axis.
Filler: TypeAlias = str | Operand | tuple[tuple[Operand, Operand], ...]


def run_pad(
    backend: Backend, x: Tensor, shape: Shape, widths: Widths, filler: Filler, out: Tensor | None
) -> Tensor:
    """Pad `x`, which had `shape` when the widths were read and `out` was checked.

    This takes pointers, so call it once all arguments are read.
    """
    if not widths:
        filler = "edge"  # Without an axis there is nothing to fill, and every mode is a copy.
    source = backend._host_view(x) if _is_on_host(filler) else None
    kernels = backend if source is None else host().backend
    is_on_host = source is not None
    if source is None:
        backend._check_readable(source := x)
    elif source.shape != shape:
        raise ShapeError("x changed its shape while the arguments were being read")
    padding, is_cropped = widths, False
    for before, after in widths:
        is_cropped = is_cropped or before < 0 or after < 0
    if is_cropped:
        window, padding = split_crops(shape, widths)
        source = kernels.view(source, window)
    if isinstance(filler, str):
        _check_extensible(kernels.shape(source), padding, filler)
    run = _kernel_for(kernels, filler)
    if out is not None:
        _pad_into(out, kernels, run, source, padding, filler)
        return out
    if kernels is not backend:
        device, axes = backend.device(x), backend._padded_axes(x)
        staged = backend._stage(padded_shape(shape, widths), source.dtype, device, axes)
        return backend.upload(run(source, padding, filler, staged), device)
    if is_on_host:  # A cropped view no longer shows the memory order of x.
        target = allocate_padded(backend, x, widths) if is_cropped else None
        return run(source, padding, filler, target)
    return _in_order_of(backend, x, widths, run(source, padding, filler, None))


def _kernel_for(kernels: Backend, filler: Filler) -> Callable[..., Tensor]:
    if isinstance(filler, str):
        return kernels.pad_edges
    return kernels._pad_sides if type(filler) is tuple else kernels.pad


def _is_on_host(filler: Filler) -> bool:
    """Return False if a value is traced or needs a gradient, which the CPU's kernels would lose."""
    if type(filler) is tuple:
        return all(type(value) is np.ndarray for pair in filler for value in pair)
    return type(filler) is np.ndarray or isinstance(filler, str)


def _check_extensible(shape: Shape, widths: Widths, mode: str) -> None:
    for axis, (size, pair) in enumerate(zip(shape, widths, strict=True)):
        if size == 0 and any(pair):
            raise ShapeError(
                f"axis {axis} has no element for mode={mode!r} to copy; use mode='constant'"
            )


def _in_order_of(backend: Backend, x: Tensor, widths: Widths, result: Tensor) -> Tensor:
    """A framework's operators may drop the memory order. Under a tracer it is the compiler's."""
    axes = None if backend._is_intercepted() else backend._padded_axes(x)
    if axes is None or axes == backend._padded_axes(result):
        return result
    ordered = allocate_padded(backend, x, widths)
    backend.copy(ordered, result)
    return ordered


def _pad_into(
    out: Tensor,
    kernels: Backend,
    run: Callable[..., Tensor],
    source: Tensor,
    widths: Widths,
    filler: Filler,
) -> None:
    """Write straight into `out` if the kernels can reach it and it holds none of their input."""
    owner = backend_of(out)
    region = owner._writable(out)
    is_on_host = kernels is host().backend
    if not is_on_host and owner is not kernels:
        raise UnsupportedError(f"out is {a_type(out)}, and {kernels._advice_on_out}")
    target = region.memory if is_on_host else out
    inputs = [source]
    if is_on_host and not isinstance(filler, str):
        inputs += [each for pair in filler for each in pair] if type(filler) is tuple else [filler]
    if is_on_host and region.backend is not kernels:
        write(owner, out, run(source, widths, filler, None))
    elif any(kernels._may_overlap(target, each) for each in inputs):
        result = run(source, widths, filler, None)
        write(owner, out, result) if is_on_host else kernels.copy(out, result)
    else:
        announce_write(owner, out, region)
        run(source, widths, filler, target)
