"""A context of the test's own, and ways to look at GL that do not go through tensorfill."""

import ctypes
from contextlib import contextmanager

import moderngl
import numpy as np

GL = ctypes.CDLL("libGL.so.1")
EGL = ctypes.CDLL("libEGL.so.1")
EGL.eglGetCurrentContext.restype = ctypes.c_void_p
STORED_AS = {"f4": "float32", "f2": "float16", "i4": "int32", "f1": "uint8"}


@contextmanager
def own_context():
    """Current inside, and gone afterwards."""
    context = moderngl.create_context(standalone=True, backend="egl")
    try:
        yield context
    finally:
        context.__exit__(None, None, None)
        context.release()


def make_texture(context, texels):
    height, width, channels = texels.shape
    format = next(name for name, dtype in STORED_AS.items() if dtype == texels.dtype)
    return context.texture((width, height), channels, texels.tobytes(), dtype=format)


def read_texels(texture):
    texels = np.frombuffer(texture.read(), STORED_AS[texture.dtype])
    return texels.reshape(texture.height, texture.width, texture.components)


def live_objects():
    """How many of each kind the current context has. Drivers count names up from 1."""
    kinds = ("Texture", "Framebuffer", "Program", "Shader", "Buffer", "VertexArray", "Sampler")
    return {
        kind: sum(bool(getattr(GL, f"glIs{kind}")(name) & 0xFF) for name in range(1, 3000))
        for kind in kinds
    }
