"""Tensors to and from the texels of a texture, in host memory."""

from typing import Any

from tensorfill._errors import ShapeError, quote
from tensorfill._geometry.texture_layout import (
    CHANNELS,
    Layout,
    Size,
    check_holds,
    check_layout,
    texture_size,
)
from tensorfill._interop import adapter_for
from tensorfill._ops.arguments import as_tensor, read_shape, read_size, read_sizes
from tensorfill._registry import find_kernel
from tensorfill._types import Array


def read_host_array(x: Any, name: str) -> Array:
    x = as_tensor(x, name)
    return adapter_for(x).to_host(x)


def read_texture_size(given: Any, name: str) -> Size:
    sides = read_sizes(given)
    if len(sides) != 2 or min(sides) < 0:
        raise ShapeError(f"{name} is {quote(given)}; give (width, height), neither negative")
    return sides[0], sides[1]


def _read_max_size(given: Any) -> int:
    max_size = given if type(given) is int else read_size(given, "max_size")
    if max_size < 1:
        raise ShapeError(f"max_size is {quote(max_size)}; it must be 1 or more")
    return max_size


def size(shape: Any, *, layout: Layout = "packed", max_size: int = 16384) -> Size:
    """The (width, height) that TF.js gives a result of `shape`; (0, 0) if it is empty.

    `max_size` is the longest side that the device allows. A shape that would pass it is folded
    into a near square, and is a ShapeError if that passes it too.

    >>> tensorfill.texture.size((2, 3, 5))
    (3, 4)
    >>> tensorfill.texture.size(100, layout="unpacked", max_size=16)
    (10, 10)
    """
    check_layout(layout)
    return texture_size(read_shape(shape), layout, _read_max_size(max_size))


def encode(
    x: Any, /, *, layout: Layout = "packed", size: Size | None = None, max_size: int = 16384
) -> Array:
    """The texels that hold `x`, as a new [height, width, channels] array of its dtype.

    `size` is any (width, height) with enough texels. Unused lanes and texels are zero.

    >>> tensorfill.texture.encode([[1, 2, 3], [4, 5, 6]])
    array([[[1, 2, 4, 5],
            [3, 0, 6, 0]]])
    """
    check_layout(layout)
    max_size = _read_max_size(max_size)
    source = read_host_array(x, "x")
    kernel = find_kernel("encode", "cpu", source.dtype, layout)
    if size is None:
        size = texture_size(source.shape, layout, max_size)
    else:
        size = read_texture_size(size, "size")
        check_holds(size, source.shape, layout, "size")
    read_shape((*size, CHANNELS[layout]), source.itemsize)
    texels: Array = kernel(source, layout, size)
    return texels


def decode(texels: Any, /, shape: Any, *, layout: Layout = "packed") -> Array:
    """The tensor of `shape` in [height, width, channels] texels, as a new array of their dtype.

    >>> tensorfill.texture.decode([[[1, 2, 4, 5], [3, 0, 6, 0]]], (2, 3))
    array([[1, 2, 3],
           [4, 5, 6]])
    """
    check_layout(layout)
    source = read_host_array(texels, "texels")
    kernel = find_kernel("decode", "cpu", source.dtype, layout)
    sizes = read_shape(shape, source.itemsize)
    if source.shape[2:] != (CHANNELS[layout],):
        raise ShapeError(
            f"texels has shape {source.shape}; the {layout} layout takes "
            f"[height, width, {CHANNELS[layout]}]"
        )
    check_holds((source.shape[1], source.shape[0]), sizes, layout, "texels")
    result: Array = kernel(source, sizes, layout)
    return result
