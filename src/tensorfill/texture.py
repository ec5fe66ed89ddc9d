"""TF.js's texture layouts on the CPU, and shaders that fill and convert them. No GPU is needed.

"unpacked" has one element to a texel, "dense" four in a row, and "packed" a 2x2 block.
"""

from tensorfill._texture.coding import decode, encode, size
from tensorfill._texture.shaders import Shader, shader

__all__ = ["Shader", "decode", "encode", "shader", "size"]
