"""Making textures from tensors, and from the caller's own moderngl textures."""

from typing import Any

from tensorfill._arguments.integers import read_shape
from tensorfill._backends.gl import storage
from tensorfill._backends.gl.backend import TextureDevice
from tensorfill._backends.gl.contexts import find_context, is_released
from tensorfill._backends.gl.sources import check_indexable
from tensorfill._backends.gl.tensor import Texture
from tensorfill._dispatch.registry import load_kind
from tensorfill._errors import DeviceError, ShapeError, UnsupportedError
from tensorfill._frameworks.entry import untraced
from tensorfill._geometry.texture_layout import CHANNELS, Layout, check_layout
from tensorfill._imports import is_instance
from tensorfill._texture.coding import read_host_array


@untraced
def upload(x: Any, /, *, layout: Layout = "packed", device: Any = "gl") -> Texture:
    """Copy a tensor into a new OpenGL texture.

    Parameters
    ----------
    x : array_like
        A tensor of float32, float16, int32, uint8 or bool.
    layout : {"unpacked", "dense", "packed"}, default "packed"
        One element to a texel, four consecutive elements, or a 2x2 block of the last two axes.
    device : "gl" or moderngl.Context, default "gl"
        The context for the texture. "gl" is this thread's headless one.

    Returns
    -------
    Texture
        A texture of `x`'s shape and dtype.

    Raises
    ------
    ShapeError
        If `layout` is unknown, or `x` is ragged or too large for one texture.
    UnsupportedError
        If `x` cannot be read as an array, or has another dtype.
    DeviceError
        If `device` is not a GL device that this thread can use, or OpenGL cannot start.
    MemoryError
        If the device is out of memory.

    Examples
    --------
    >>> tensorfill.gl.upload(np.arange(3, dtype="int32"), layout="dense").numpy()
    array([0, 1, 2], dtype=int32)
    """
    check_layout(layout)
    array = read_host_array(x, "x")
    texture: Texture = load_kind("gl", DeviceError).backend.upload(
        array, TextureDevice(device, layout)
    )
    return texture


def wrap(texture: Any, /, shape: Any, *, layout: Layout) -> Texture:
    """View a moderngl texture as a tensor, without a copy. The texture stays the caller's.

    Parameters
    ----------
    texture : moderngl.Texture
        A texture of any size with enough texels. Its dtype is "f4", "f2", "i4", or "f1" for uint8.
    shape : int or sequence of int
        The shape of the tensor that it holds.
    layout : {"unpacked", "dense", "packed"}
        The layout that it is in. "unpacked" takes 1 channel, and the others take 4.

    Returns
    -------
    Texture
        A tensor that reads and writes `texture`, and never frees it.

    Raises
    ------
    ShapeError
        If `layout` or `shape` is invalid, the channels do not suit `layout`, or the texture is too
        small for `shape` or too large for a shader to index.
    UnsupportedError
        If `texture` is not a single-sample colour texture that is stored in one of those dtypes.
    DeviceError
        If the texture or its context was released, or belongs to another thread or process.

    Examples
    --------
    >>> dense = tensorfill.gl.upload(np.arange(6, dtype="float32"), layout="dense").texture
    >>> tensorfill.gl.wrap(dense, (2, 3), layout="dense").to("packed").numpy()
    array([[0., 1., 2.],
           [3., 4., 5.]], dtype=float32)
    """
    check_layout(layout)
    sizes = read_shape(shape)
    if not is_instance(texture, "moderngl:Texture"):
        raise UnsupportedError(
            f"a {type(texture).__name__} is not a moderngl.Texture", "gl.upload takes tensors"
        )
    if is_released(texture):
        raise DeviceError("the texture was released", "wrap a live one")
    if texture.dtype not in storage.FORMATS or texture.samples or texture.depth:
        kind = "depth" if texture.depth else "multisample" if texture.samples else texture.dtype
        raise UnsupportedError(
            f"the texture's format is {kind}",
            f"give a colour texture with one sample, of {', '.join(storage.FORMATS)}",
        )
    if texture.components != CHANNELS[layout]:
        raise ShapeError(
            f"the texture has {texture.components} channels, and the {layout} layout takes "
            f"{CHANNELS[layout]}"
        )
    check_indexable(texture.size, sizes, layout, "glsl330", "the texture")
    context = find_context(texture.ctx)
    if 0 in texture.size or not storage.is_as_declared(context, texture):
        raise UnsupportedError(
            f"the texture is not stored as the {texture.width} x {texture.height} texels of "
            f"{texture.dtype} that it declares",
            "make it with at least one, and no internal_format",
        )
    dtype = storage.FORMATS[texture.dtype].dtype
    return Texture(context, texture, sizes, dtype, layout, is_owner=False)
