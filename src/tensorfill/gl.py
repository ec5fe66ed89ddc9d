"""Tensors in OpenGL textures. Using them needs moderngl: install tensorfill[gl]."""

from tensorfill._backends.gl.tensor import Texture
from tensorfill._texture.uploads import upload, wrap

__all__ = ["Texture", "upload", "wrap"]
