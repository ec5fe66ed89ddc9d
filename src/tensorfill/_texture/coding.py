"""Tensors to and from the texels of a texture, in host memory."""

from typing import Any

from tensorfill._arguments.integers import read_count, read_shape, read_sizes
from tensorfill._arguments.tensors import as_tensor
from tensorfill._backends.cpu import texture
from tensorfill._dispatch.primitives import check_dtype
from tensorfill._dispatch.select import owner_of
from tensorfill._errors import ShapeError, quote
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.texture_layout import (
    CHANNELS,
    Layout,
    Size,
    check_holds,
    check_layout,
    texture_size,
)
from tensorfill._types import Array
from tensorfill._values.dtypes import FIXED_SIZE_FAMILIES


def read_host_array(x: Any, name: str) -> Array:
    x = as_tensor(x, name)
    return owner_of(x).to_numpy(x)


def read_texture_size(given: Any, name: str) -> Size:
    sides = read_sizes(given)
    if len(sides) != 2 or min(sides) < 0:
        raise ShapeError(f"{name} is {quote(given)}", "give (width, height), neither negative")
    return sides[0], sides[1]


def size(shape: Any, *, layout: Layout = "packed", max_size: int = 16384) -> Size:
    """Return the texture size that TF.js gives a result of `shape`.

    Parameters
    ----------
    shape : int or sequence of int
        The tensor's shape.
    layout : {"unpacked", "dense", "packed"}, default "packed"
        One element to a texel, four consecutive elements, or a 2x2 block of the last two axes.
    max_size : int, default 16384
        The longest side that the device allows. A longer texture is folded into a near square.

    Returns
    -------
    tuple of int
        The width and height in texels, or (0, 0) for an empty tensor.

    Raises
    ------
    ShapeError
        If an argument is invalid, or even the near square has a side over `max_size`.

    Examples
    --------
    >>> tensorfill.texture.size((2, 3, 5))
    (3, 4)
    >>> tensorfill.texture.size(100, layout="unpacked", max_size=16)
    (10, 10)
    """
    check_layout(layout)
    return texture_size(read_shape(shape), layout, read_count(max_size, "max_size", 1))


@untraced
def encode(
    x: Any, /, *, layout: Layout = "packed", size: Size | None = None, max_size: int = 16384
) -> Array:
    """Arrange a tensor's elements as the texels of a texture, in host memory.

    Parameters
    ----------
    x : array_like
        A tensor with any strides and any dtype of a fixed size.
    layout : {"unpacked", "dense", "packed"}, default "packed"
        One element to a texel, four consecutive elements, or a 2x2 block of the last two axes.
    size : tuple of int, optional
        Any (width, height) with enough texels. By default `texture.size` chooses it.
    max_size : int, default 16384
        The longest side that the default `size` may have.

    Returns
    -------
    numpy.ndarray
        A new [height, width, channels] array of `x`'s dtype. Unused channels and texels are zero.

    Raises
    ------
    ShapeError
        If `layout`, `size` or `max_size` is invalid, or `x` is ragged or does not fit.
    UnsupportedError
        If `x` cannot be read as an array, or its dtype has no fixed size.

    Examples
    --------
    >>> tensorfill.texture.encode([[1, 2, 3], [4, 5, 6]])
    array([[[1, 2, 4, 5],
            [3, 0, 6, 0]]])
    """
    check_layout(layout)
    max_size = read_count(max_size, "max_size", 1)
    source = read_host_array(x, "x")
    check_dtype("encode", "cpu", source.dtype, FIXED_SIZE_FAMILIES)
    if size is None:
        size = texture_size(source.shape, layout, max_size)
    else:
        size = read_texture_size(size, "size")
        check_holds(size, source.shape, layout, "size")
    read_shape((*size, CHANNELS[layout]), source.itemsize)
    return texture.encode(source, layout, size)


@untraced
def decode(texels: Any, /, shape: Any, *, layout: Layout = "packed") -> Array:
    """Read a tensor out of the texels of a texture, in host memory.

    Parameters
    ----------
    texels : array_like
        A [height, width, channels] array, with 1 channel for "unpacked" and otherwise 4.
    shape : int or sequence of int
        The tensor's shape.
    layout : {"unpacked", "dense", "packed"}, default "packed"
        The layout that `texels` is in.

    Returns
    -------
    numpy.ndarray
        A new array of `shape`, with the dtype of `texels`.

    Raises
    ------
    ShapeError
        If `layout` or `shape` is invalid, or `texels` has the wrong axes or too few texels.
    UnsupportedError
        If `texels` cannot be read as an array, or its dtype has no fixed size.

    Examples
    --------
    >>> tensorfill.texture.decode([[[1, 2, 4, 5], [3, 0, 6, 0]]], (2, 3))
    array([[1, 2, 3],
           [4, 5, 6]])
    """
    check_layout(layout)
    source = read_host_array(texels, "texels")
    check_dtype("decode", "cpu", source.dtype, FIXED_SIZE_FAMILIES)
    sizes = read_shape(shape, source.itemsize)
    if source.shape[2:] != (CHANNELS[layout],):
        raise ShapeError(
            f"texels has shape {source.shape}",
            f"the {layout} layout takes [height, width, {CHANNELS[layout]}]",
        )
    check_holds((source.shape[1], source.shape[0]), sizes, layout, "texels")
    return texture.decode(source, sizes, layout)
