"""The GL kernels. Values are of the tensor's dtype, and shapes and layouts are checked."""

from typing import Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.texture import decode, encode
from tensorfill._backends.gl import passes, storage
from tensorfill._backends.gl.contexts import Context
from tensorfill._backends.gl.rectangles import rectangles
from tensorfill._backends.gl.sources import check_indexable
from tensorfill._geometry.texture_layout import CHANNELS, Layout, Size, texture_size
from tensorfill._types import Array, DType, Shape
from tensorfill._values import conversion


class Stored(NamedTuple):
    """A tensor in a texture that this thread may use."""

    context: Context
    texture: Any  # A moderngl.Texture.
    shape: Shape
    dtype: DType
    layout: Layout


def _size_for(context: Context, shape: Shape, layout: Layout) -> Size:
    width, height = texture_size(shape, layout, context.max_size)
    size = width or 1, height or 1  # GL cannot draw to an empty texture.
    check_indexable(size, shape, layout, "glsl330", "the texture")
    return size


def _allocate(context: Context, shape: Shape, dtype: DType, layout: Layout) -> Any:
    size = _size_for(context, shape, layout)
    return storage.allocate(context, size, CHANNELS[layout], storage.FORMAT_OF[dtype.name])


def _encode(array: Array, layout: Layout, size: Size, format: str) -> Array:
    return _as_stored(encode(array, layout, size), format)


def _as_stored(texels: Array, format: str) -> Array:
    if texels.dtype.kind == "b":  # Any non-zero byte is true.
        texels = np.minimum(texels.view(np.uint8), 1)
    if texels.dtype == (stored := storage.FORMATS[format].dtype):
        return texels
    widened = _native.empty(texels.shape, stored)  # Recycled pages, unlike astype's.
    np.copyto(widened, texels)
    return widened


def full(context: Context, shape: Shape, value: Array, layout: Layout) -> Stored:
    with context.current():
        texture = _allocate(context, shape, value.dtype, layout)
        result = Stored(context, texture, shape, value.dtype, layout)
        fill(result, value)
    return result


def fill(target: Stored, value: Array) -> None:
    context, texture = target.context, target.texture
    # A software renderer clears more slowly than it copies.
    is_copied = value.ndim == 0 and context.is_software
    if is_copied and (parts := rectangles(target.shape, target.layout, texture.size)):
        storage.write_rectangles(context, texture, _as_stored(value[None], texture.dtype), parts)
    elif value.ndim == 0 and passes.fill_is_exact(context, texture, value):
        passes.fill(context, texture, target.shape, target.layout, value)
    else:
        spread = np.broadcast_to(value, target.shape)
        storage.write(context, texture, _encode(spread, target.layout, texture.size, texture.dtype))


def prepare(target: Stored, value: Array) -> None:
    """Try a special value on the driver and build the shader now, so that `fill` need not."""
    context, texture = target.context, target.texture
    if value.ndim == 0 and passes.fill_is_exact(context, texture, value):
        passes.compile_fill(context, texture, target.shape, target.layout)


def upload(context: Context, array: Array, layout: Layout) -> Stored:
    size, format = _size_for(context, array.shape, layout), storage.FORMAT_OF[array.dtype.name]
    if array.itemsize > 1 or context.is_software:
        # Encoding on the CPU is quicker than a second texture and a pass, and keeps every bit.
        texels = _encode(array, layout, size, format)
        texture = storage.allocate(context, size, CHANNELS[layout], format, texels)
        return Stored(context, texture, array.shape, array.dtype, layout)
    # Bytes cross the bus as they are, a quarter of their size as floats.
    staged_size = _size_for(context, array.shape, "dense")
    texels = _encode(array, "dense", staged_size, "f1")
    with context.current():
        staged = storage.allocate(context, staged_size, 4, "f1", texels)
        try:
            return convert(Stored(context, staged, array.shape, array.dtype, "dense"), layout)
        finally:
            storage.free(context, staged)


def download(source: Stored) -> Array:
    texels = storage.read(source.context, source.texture)
    array = decode(texels, source.shape, source.layout)
    if array.dtype == source.dtype:
        return array
    with np.errstate(invalid="ignore"):
        narrowed = array.astype(source.dtype)
    if np.array_equal(narrowed, array):
        return narrowed
    name = conversion.in_argument("the texture was overwritten: its element")
    return conversion.convert(array, source.dtype, "exact", lambda _: None, name)


def convert(source: Stored, layout: Layout) -> Stored:
    context, texture = source.context, source.texture
    with context.current():
        if not passes.convert_is_exact(context, texture.dtype):
            return upload(context, download(source), layout)
        target = _allocate(context, source.shape, source.dtype, layout)
        passes.convert(context, texture, source.layout, target, layout, source.shape)
    return Stored(context, target, source.shape, source.dtype, layout)
