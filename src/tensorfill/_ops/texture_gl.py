"""Making textures from tensors, and from the caller's own moderngl textures."""

from typing import Any

from tensorfill._backends.gl import storage
from tensorfill._backends.gl.contexts import find_context, is_released
from tensorfill._backends.gl.sources import check_indexable
from tensorfill._backends.gl.tensor import Texture
from tensorfill._errors import DeviceError, ShapeError, UnsupportedError
from tensorfill._geometry.texture_layout import CHANNELS, Layout, check_layout
from tensorfill._interop import is_instance
from tensorfill._interop.gl import TextureDestination
from tensorfill._ops.arguments import read_shape
from tensorfill._ops.texture import read_host_array


def upload(x: Any, /, *, layout: Layout = "packed", device: Any = "gl") -> Texture:
    """A new texture that holds `x`, on "gl" or a moderngl.Context.

    `x` is of float32, float16, int32, uint8 or bool.

    >>> tensorfill.gl.upload(np.arange(3, dtype="int32"), layout="dense").numpy()
    array([0, 1, 2], dtype=int32)
    """
    check_layout(layout)
    texture: Texture = TextureDestination(device, layout).publish(read_host_array(x, "x"))
    return texture


def wrap(texture: Any, /, shape: Any, *, layout: Layout) -> Texture:
    """The tensor of `shape` that a moderngl.Texture holds. The texture stays the caller's.

    It may have any size with enough texels. Its dtype is "f4", "f2", "i4", or "f1" for uint8.

    >>> dense = tensorfill.gl.upload(np.arange(6, dtype="float32"), layout="dense").texture
    >>> tensorfill.gl.wrap(dense, (2, 3), layout="dense").to("packed").numpy()
    array([[0., 1., 2.],
           [3., 4., 5.]], dtype=float32)
    """
    check_layout(layout)
    sizes = read_shape(shape)
    if not is_instance(texture, "moderngl", "Texture"):
        raise UnsupportedError(
            f"a {type(texture).__name__} is not a moderngl.Texture; gl.upload takes tensors"
        )
    if is_released(texture):
        raise DeviceError("the texture was released; wrap a live one")
    if texture.dtype not in storage.FORMATS or texture.samples or texture.depth:
        kind = "depth" if texture.depth else "multisample" if texture.samples else texture.dtype
        raise UnsupportedError(
            f"the texture's format is {kind}; give a colour texture with one sample, "
            f"of {', '.join(storage.FORMATS)}"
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
            f"{texture.dtype} that it declares; make it with at least one, and no internal_format"
        )
    dtype = storage.FORMATS[texture.dtype].dtype
    return Texture(context, texture, sizes, dtype, layout, is_owner=False)
