"""Texture formats, and moving texels between a moderngl.Texture and host memory."""

import ctypes
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from tensorfill import _native
from tensorfill._backends.cpu.fill import full
from tensorfill._backends.gl import api
from tensorfill._backends.gl.api import ask, gl
from tensorfill._backends.gl.contexts import Context
from tensorfill._backends.gl.moderngl_internals import release_handle
from tensorfill._backends.gl.rectangles import Rectangle
from tensorfill._backends.gl.state import check_errors
from tensorfill._errors import DeviceError
from tensorfill._geometry.texture_layout import Size
from tensorfill._types import Array, DType


class Format(NamedTuple):
    dtype: DType
    gl_type: int
    internal: dict[int, int]  # This maps a number of channels to GL's internal format.


# The keys are moderngl's names for texture dtypes.
FORMATS = {
    "f4": Format(np.dtype(np.float32), api.FLOAT, {1: 0x822E, 4: 0x8814}),
    "f2": Format(np.dtype(np.float16), api.HALF_FLOAT, {1: 0x822D, 4: 0x881A}),
    "i4": Format(np.dtype(np.int32), api.INT, {1: 0x8235, 4: 0x8D82}),
    "f1": Format(np.dtype(np.uint8), api.UNSIGNED_BYTE, {1: 0x8229, 4: 0x8058}),
}
# New textures store each tensor dtype in this format.
FORMAT_OF = {"float32": "f4", "float16": "f2", "int32": "i4", "uint8": "f4", "bool": "f4"}

_BAND_BYTES = 1 << 20


def _pixels(texture: Any, texels: Array) -> tuple[int, int, ctypes.c_void_p]:
    names = (api.RED_INTEGER, api.RGBA_INTEGER) if texture.dtype == "i4" else (api.RED, api.RGBA)
    gl_type = FORMATS[texture.dtype].gl_type
    return names[texture.components == 4], gl_type, ctypes.c_void_p(texels.ctypes.data)


def allocate(
    context: Context, size: Size, channels: int, format: str, texels: Array | None = None
) -> Any:
    """Return a moderngl.Texture that is freed when it is collected. `texels` must be contiguous."""
    owner = context.moderngl
    with context.entered() as state:
        state.for_transfers()
        state.for_unit(owner.default_texture_unit)
        data = None if texels is None else texels.reshape(-1).view(np.uint8)
        texture = owner.texture(size, channels, data, dtype=format)
        weakref.finalize(texture, context.discard, release_handle(texture)).atexit = False
        texture.filter = api.NEAREST, api.NEAREST
        try:
            check_errors()
        except BaseException:
            texture.release()
            raise
    return texture


def free(context: Context, texture: Any) -> None:
    """Free a texture now. Unlike Context.discard, raise if this thread cannot use the context."""
    with context.entered():
        context.discard(texture)


@contextmanager
def _bound_for_writing(context: Context, texture: Any) -> Iterator[None]:
    with context.entered() as state:
        state.for_transfers()
        gl.BindTexture(api.TEXTURE_2D, texture.glo)
        check_errors()  # If the binding failed, the caller's own texture would be written.
        yield


def write(context: Context, texture: Any, texels: Array) -> None:
    with _bound_for_writing(context, texture):
        gl.TexSubImage2D(api.TEXTURE_2D, 0, 0, 0, *texture.size, *_pixels(texture, texels))


def write_rectangles(context: Context, texture: Any, value: Array, parts: list[Rectangle]) -> None:
    """Fill `parts` by transfers. `value` has the dtype in which the texture is stored.

    Each rectangle is written from one band of rows, small enough to stay in the CPU's cache.
    """
    channels = texture.components
    with _bound_for_writing(context, texture):
        for (x, y, across, down), lanes in parts:
            texel = np.where(lanes[:channels], value, value.dtype.type(0))
            rows = min(down, max(_BAND_BYTES // (across * texel.nbytes or 1), 1))
            band = full((rows, across, channels), texel)
            pixels = _pixels(texture, band)
            for top in range(y, y + down, rows):
                box = x, top, across, min(rows, y + down - top)
                gl.TexSubImage2D(api.TEXTURE_2D, 0, *box, *pixels)


def read(context: Context, texture: Any) -> Array:
    shape = texture.height, texture.width, texture.components
    texels = _native.empty(shape, FORMATS[texture.dtype].dtype)
    with context.entered() as state:
        state.for_transfers()
        # glGetTexImage takes no size, and writes all that the texture really has.
        if _describe(texture)[:2] != texture.size:
            raise DeviceError("the texture was deleted or resized behind moderngl", "wrap it again")
        gl.GetTexImage(api.TEXTURE_2D, 0, *_pixels(texture, texels))
    return texels


def _describe(texture: Any) -> tuple[int, ...]:
    gl.BindTexture(api.TEXTURE_2D, texture.glo)
    names = api.TEXTURE_WIDTH, api.TEXTURE_HEIGHT, api.TEXTURE_INTERNAL_FORMAT
    return tuple(ask(gl.GetTexLevelParameteriv, api.TEXTURE_2D, 0, name) for name in names)


def is_as_declared(context: Context, texture: Any) -> bool:
    """Return whether GL stores the texture with the size and dtype that moderngl reports.

    They can differ for an external texture, or one that was made with `internal_format`.
    """
    with context.entered():
        actual = _describe(texture)
    return actual == (*texture.size, FORMATS[texture.dtype].internal[texture.components])
