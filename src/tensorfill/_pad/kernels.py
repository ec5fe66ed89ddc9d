"""The second half of `pad`: crop, call the kernel for the filler, and decide where it writes."""

from collections.abc import Sequence
from typing import TypeAlias

from tensorfill._arguments.targets import announce_write, region_of, write
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import host, owner_of
from tensorfill._errors import ShapeError, UnsupportedError, a_type
from tensorfill._geometry.regions import padded_shape, split_crops
from tensorfill._types import Operand, Shape, Tensor, Widths

# What the padding is made of: a copying mode, a value, or a pair of values for each axis.
Filler: TypeAlias = str | Operand | tuple[tuple[Operand, Operand], ...]


def run_pad(
    owner: Kind, x: Tensor, shape: Shape, widths: Widths, filler: Filler, out: Tensor | None
) -> Tensor:
    """Pad `x`, which had `shape` when the widths were read and `out` was checked.

    This takes pointers, so call it once all arguments are read.
    """
    if not widths:
        filler = "edge"  # Without an axis there is nothing to fill, and every mode is a copy.
    values = _values_of(filler)
    kind, source = route_input(owner, x, *values)
    is_on_host = kind is host().kind
    if is_on_host and source.shape != shape:
        raise ShapeError("x changed its shape while the arguments were being read")
    padding, is_cropped = widths, False
    for before, after in widths:
        is_cropped = is_cropped or before < 0 or after < 0
    if is_cropped:
        window, padding = split_crops(shape, widths)
        source = kind.view(source, window)
    if isinstance(filler, str):
        _check_extensible(kind.shape(source), padding, filler)
    if out is not None:
        _pad_into(out, kind, source, padding, filler)
        return out
    # Under a tracer the memory order is the compiler's to choose.
    axes = None if not is_on_host and owner.tracing.is_intercepted() else owner.padded_axes(x)
    if axes is None and not is_on_host:
        return _run(kind, source, padding, filler, None)
    padded, dtype, device = padded_shape(shape, widths), kind.dtype(source), owner.device(x)
    if is_on_host:
        staged = owner.stage(padded, dtype, device, axes)
        return owner.backend.upload(_run(kind, source, padding, filler, staged), device)
    if not owner.tracing.has_operators:
        ordered = owner.allocate_defined(padded, dtype, device, axes)
        return _run(kind, source, padding, filler, ordered)
    # Operators make their own result, which mostly has the order of their input.
    result = _run(kind, source, padding, filler, None)
    if owner.padded_axes(result) == axes:
        return result
    owner.backend.copy(ordered := owner.allocate(padded, dtype, device, axes), result)
    return ordered


def _values_of(filler: Filler) -> list[Operand]:
    if type(filler) is tuple:
        return [value for pair in filler for value in pair]
    return [] if isinstance(filler, str) else [filler]


def _run(kind: Kind, source: Tensor, widths: Widths, filler: Filler, out: Tensor | None) -> Tensor:
    if isinstance(filler, str):
        return kind.backend.pad_edges(source, widths, filler, out)  # type: ignore[arg-type]
    if type(filler) is tuple:
        return _pad_sides(kind, source, widths, filler, out)
    return kind.backend.pad(source, widths, filler, out)


def _pad_sides(
    kind: Kind,
    source: Tensor,
    widths: Widths,
    values: Sequence[tuple[Operand, Operand]],
    out: Tensor | None,
) -> Tensor:
    """Pad with a value before and after each axis. Later axes decide the corners, as in NumPy."""
    backend, rank = kind.backend, len(widths)
    sides = [
        (axis, pair, value)
        for axis, (before, after) in enumerate(widths)
        for pair, value in zip(((before, 0), (0, after)), values[axis], strict=True)
        if pair != (0, 0)
    ]
    if sides and kind.tracing.has_operators:  # Their results may be immutable.
        for number, (axis, pair, value) in enumerate(sides, 1):
            only = tuple(pair if at == axis else (0, 0) for at in range(rank))
            source = backend.pad(source, only, value, out if number == len(sides) else None)
        return source
    result = backend.pad(source, widths, values[0][0], out)
    for axis, (before, after), value in sides:
        side = slice(0, before) if before else slice(kind.shape(result)[axis] - after, None)
        backend.fill(kind.view(result, (*[slice(None)] * axis, side)), value)
    return result


def _check_extensible(shape: Shape, widths: Widths, mode: str) -> None:
    for axis, (size, pair) in enumerate(zip(shape, widths, strict=True)):
        if size == 0 and any(pair):
            raise ShapeError(
                f"axis {axis} has no element for mode={mode!r} to copy", "use mode='constant'"
            )


def _pad_into(out: Tensor, kind: Kind, source: Tensor, widths: Widths, filler: Filler) -> None:
    """Write straight into `out` if the kernels can reach it and it holds none of their input."""
    owner, is_on_host = owner_of(out), kind is host().kind
    region = region_of(owner, out)
    if not is_on_host and owner is not kind:
        raise UnsupportedError(
            f"out is {a_type(out)}, and x is padded where it lives, on {kind.name}",
            "give an out of the same kind",
            "pad without it and then copy, as with Dask's .store(out) or PyOpenCL's .get()",
        )
    target = region.memory if is_on_host else out
    inputs = [source, *_values_of(filler)] if is_on_host else [source]
    if is_on_host and region.kind is not kind:
        write(owner, out, _run(kind, source, widths, filler, None))
    elif any(kind.may_overlap(target, each) for each in inputs):
        result = _run(kind, source, widths, filler, None)
        write(owner, out, result) if is_on_host else kind.backend.copy(out, result)
    else:
        announce_write(owner, out, region)
        _run(kind, source, widths, filler, target)
