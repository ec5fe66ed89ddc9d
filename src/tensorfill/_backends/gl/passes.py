"""Passes over moderngl textures, and probes of what a driver does to special values in them.

GL lets a driver flush subnormals and alter NaN. Transfers are exact, and are the fallback.
"""

import math
from typing import Any

import numpy as np

from tensorfill._backends.gl import storage
from tensorfill._backends.gl.contexts import Context
from tensorfill._backends.gl.sources import Program, geometry_uniforms
from tensorfill._core.texture_layout import Layout
from tensorfill._core.types import Array, Shape

_MAX_PROBES_KEPT = 256


def fill_program(texture: Any, layout: Layout) -> Program:
    return Program(None, layout, is_integer=texture.dtype == "i4")


def _as_output(value: Array, format: str) -> Array:
    """What a shader writes for the texture to store `value`. Widening a half is exact."""
    if format == "f1":
        return np.asarray(value.astype(np.float32) / np.float32(255))
    with np.errstate(invalid="ignore"):
        return value if format == "i4" else value.astype(np.float32)


def _is_full(texture: Any, shape: Shape) -> bool:
    return bool(math.prod(shape) == texture.width * texture.height * texture.components)


def fill(context: Context, texture: Any, shape: Shape, layout: Layout, value: Array) -> None:
    output = _as_output(value, texture.dtype)
    with context.entered() as state:
        renderer = context.renderer(state)
        if _is_full(texture, shape):
            renderer.clear(state, texture, output)
        else:
            program = fill_program(texture, layout)
            uniforms = geometry_uniforms(program, shape, texture.size)
            renderer.draw(state, program, texture, uniforms, output)


def compile_fill(context: Context, texture: Any, layout: Layout) -> None:
    with context.entered() as state:
        context.renderer(state).compiled(fill_program(texture, layout))


def convert(
    context: Context, source: Any, old: Layout, target: Any, new: Layout, shape: Shape
) -> None:
    program = Program(old, new, reads_bytes=source.dtype == "f1", is_integer=source.dtype == "i4")
    uniforms = geometry_uniforms(program, shape, target.size, source.size)
    with context.entered() as state:
        context.renderer(state).draw(state, program, target, uniforms, source)


def _is_ordinary(value: Array) -> bool:
    if value.dtype.kind != "f":
        return True
    limits = np.finfo(value.dtype)
    return not any(value.tobytes()) or float(limits.tiny) <= abs(float(value)) <= float(limits.max)


def fill_is_exact(context: Context, texture: Any, shape: Shape, value: Array) -> bool:
    """Whether `fill` would store the value's bits. An unusual one is tried on one texel first."""
    if _is_ordinary(value):
        return True
    is_full = _is_full(texture, shape)
    key = texture.dtype, texture.components, is_full, value.tobytes()
    if key not in context.probed:
        if len(context.probed) >= _MAX_PROBES_KEPT:
            context.probed.clear()
        probe = storage.allocate(context, (1 if is_full else 2, 1), key[1], texture.dtype)
        fill(context, probe, (key[1],), "dense" if key[1] == 4 else "unpacked", value)
        context.probed[key] = storage.read(context, probe)[0, 0, 0].tobytes() == key[-1]
    return context.probed[key]


def convert_is_exact(context: Context, format: str) -> bool:
    """Whether -0.0, subnormals and infinities keep their bits, and NaN stays NaN."""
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
