"""The texture layouts in host memory. Only packing reorders; the others are threaded copies."""

import math

import numpy as np

from tensorfill import _native
from tensorfill._geometry.texture_layout import CHANNELS, Layout, Size, texel_count
from tensorfill._types import Array, Shape

_ZERO_BYTE = np.zeros((), np.uint8)


def _copy(target: Array, source: Array) -> None:
    if not _native.fill(target, source, None):  # Records go whole, with their gaps.
        opaque = np.dtype((np.void, source.itemsize))
        _native.fill(target.view(opaque), source.view(opaque), None)


def encode(source: Array, layout: Layout, size: Size) -> Array:
    """`size` holds the source. The result is [height, width, channels]."""
    texels = _native.empty((size[1], size[0], CHANNELS[layout]), source.dtype)
    lanes = texels.reshape(-1)
    if layout == "packed":
        used = 4 * texel_count(source.shape, layout)
        _native.pack_blocks(texels, source)
    else:
        used = source.size
        _copy(lanes[:used].reshape(source.shape), source)
    if used < lanes.size and lanes.itemsize:
        _native.fill(lanes[used:].view(np.uint8), _ZERO_BYTE, None)
    return texels


def decode(texels: Array, shape: Shape, layout: Layout) -> Array:
    """`texels` is [height, width, channels], and holds `shape`."""
    if not texels.flags.c_contiguous:
        strided, texels = texels, _native.empty(texels.shape, texels.dtype)
        _copy(texels, strided)
    result = _native.empty(shape, texels.dtype)
    if layout == "packed":
        _native.unpack_blocks(result, texels)
    else:
        _copy(result, texels.reshape(-1)[: math.prod(shape)].reshape(shape))
    return result
