"""Clears and draws into moderngl textures, and checks that a driver keeps special values in them.

GL lets a driver flush subnormals and alter NaN. Transfers are exact, and are the fallback.
"""

from typing import Any

import numpy as np

from tensorfill._backends.gl import storage
from tensorfill._backends.gl.contexts import Context
from tensorfill._backends.gl.rectangles import rectangles
from tensorfill._backends.gl.sources import Program, geometry_uniforms
from tensorfill._geometry.texture_layout import Layout
from tensorfill._types import Array, Shape

_MAX_PROBES_KEPT = 256


def _fill_program(texture: Any, layout: Layout) -> Program:
    return Program(None, layout, is_integer=texture.dtype == "i4")


def _as_output(value: Array, format: str) -> Array:
    """Return what a shader writes for the texture to store `value`. Widening a half is exact."""
    if format == "f1":
        return np.asarray(value.astype(np.float32) / np.float32(255))
    with np.errstate(invalid="ignore"):
        return value if format == "i4" else value.astype(np.float32)


def _draw_fill(context: Context, texture: Any, shape: Shape, layout: Layout, value: Array) -> None:
    program = _fill_program(texture, layout)
    uniforms = geometry_uniforms(program, shape, texture.size)
    with context.entered() as state:
        output = _as_output(value, texture.dtype)
        context.renderer(state).draw(state, program, texture, uniforms, output)


def fill(context: Context, texture: Any, shape: Shape, layout: Layout, value: Array) -> None:
    if (parts := rectangles(shape, layout, texture.size)) is None:
        _draw_fill(context, texture, shape, layout, value)
        return
    with context.entered() as state:
        context.renderer(state).clear(state, texture, _as_output(value, texture.dtype), parts)


def compile_fill(context: Context, texture: Any, shape: Shape, layout: Layout) -> None:
    if rectangles(shape, layout, texture.size) is None:
        with context.entered() as state:
            context.renderer(state).compiled(_fill_program(texture, layout))


def convert(
    context: Context, source: Any, old: Layout, target: Any, new: Layout, shape: Shape
) -> None:
    program = Program(old, new, reads_bytes=source.dtype == "f1", is_integer=source.dtype == "i4")
    uniforms = geometry_uniforms(program, shape, target.size, source.size)
    with context.entered() as state:
        context.renderer(state).draw(state, program, target, uniforms, source)


def _is_always_kept(value: Array) -> bool:
    """Return whether `value` is an integer, +0.0 or a normal float, which no driver alters."""
    if value.dtype.kind != "f":
        return True
    limits = np.finfo(value.dtype)
    return not any(value.tobytes()) or float(limits.tiny) <= abs(float(value)) <= float(limits.max)


def _survives_fills(context: Context, format: str, channels: int, value: Array) -> bool:
    """Return whether `value` keeps its bits in a whole clear, a partial clear and a draw.

    Drivers treat those three differently.
    """
    layout: Layout = "packed" if channels == 4 else "unpacked"
    for width, method in ((1, fill), (2, fill), (1, _draw_fill)):
        probe = storage.allocate(context, (width, 1), channels, format)
        method(context, probe, (2, 2) if channels == 4 else (), layout, value)
        if storage.read(context, probe)[0, 0, 0].tobytes() != value.tobytes():
            return False
    return True


def fill_is_exact(context: Context, texture: Any, value: Array) -> bool:
    """Return whether `fill` would store the value's bits. A special one is tried on one texel."""
    if _is_always_kept(value):
        return True
    key = texture.dtype, texture.components, value.tobytes()
    if key not in context.probed:
        if len(context.probed) >= _MAX_PROBES_KEPT:
            context.probed.clear()
        context.probed[key] = _survives_fills(context, texture.dtype, texture.components, value)
    return context.probed[key]


def convert_is_exact(context: Context, format: str) -> bool:
    """Return whether `convert` keeps -0.0, subnormals and infinities, and leaves NaN a NaN."""
    dtype = storage.FORMATS[format].dtype
    if dtype.kind != "f":
        return True
    if format not in context.probed:
        # The least subnormal is made from bits: the CPU may be set to flush it too.
        texels = np.array([[[-0.0, 0, -np.inf, np.nan]]], dtype)
        texels.view(f"u{dtype.itemsize}")[0, 0, 1] = 1
        source = storage.allocate(context, (1, 1), 4, format, texels)
        target = storage.allocate(context, (1, 1), 4, format)
        convert(context, source, "dense", target, "packed", (2, 2))
        result = storage.read(context, target)[0, 0]
        keeps_bits = result[:3].tobytes() == texels[0, 0, :3].tobytes()
        context.probed[format] = keeps_bits and bool(np.isnan(result[3]))
    return context.probed[format]
