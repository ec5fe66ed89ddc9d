"""OpenGL textures."""

from typing import Any

import numpy as np

from tensorfill._backends.gl import kernels
from tensorfill._backends.gl.contexts import Context, find_context
from tensorfill._backends.gl.tensor import Texture, context_of, parts_of
from tensorfill._errors import DeviceError, ShapeError, quote
from tensorfill._geometry.regions import Region
from tensorfill._geometry.texture_layout import Layout
from tensorfill._interop import is_instance, read_tensor
from tensorfill._interop.base import HOST, Adapter, Destination, Launcher
from tensorfill._registry import find_kernel
from tensorfill._types import Array, DType, Shape
from tensorfill._values.inference import dtypes_of
from tensorfill._values.nested import read_nested

_TEXT_KINDS = set("UST")
_FLOAT32 = np.dtype(np.float32)


def read_device(device: Any) -> Context:
    if is_instance(device, "moderngl", "Context"):
        return find_context(device)
    if not isinstance(device, str) or device != "gl":
        raise DeviceError(
            f"device {quote(device)} is no GL device; give 'gl' or a moderngl.Context"
        )
    return find_context(None)


def _kinds_of(fill_value: Any) -> set[str]:
    try:
        return {dtype.kind for dtype in dtypes_of(read_nested(fill_value, read_tensor))}
    except ShapeError:
        return set()  # Reading the value words the error.


class TextureDestination(Destination):
    def __init__(self, device: Any, layout: Layout) -> None:
        # Looked up late, as a string needs no context.
        self._device, self._layout = device, layout

    def _context(self) -> Context:
        return self._device if isinstance(self._device, Context) else read_device(self._device)

    def check_takes_batches(self) -> None:
        find_kernel("pad_batch", "gl", _FLOAT32)

    def choose(self, fill_value: Any, dtype: DType | None) -> tuple[Destination, DType | None]:
        kinds = _kinds_of(fill_value) if dtype is None else {dtype.kind}
        if kinds & _TEXT_KINDS:
            return HOST, dtype
        if dtype is None:
            dtype = np.dtype(bool) if kinds == {"b"} else _FLOAT32
        find_kernel("full", "gl", dtype)
        return self, dtype.newbyteorder("=")

    def full(self, shape: Shape, value: Array, axes: Shape | None) -> Any:
        kernel = find_kernel("full", "gl", value.dtype, self._layout)
        return kernel(self._context(), shape, value, self._layout)

    def publish(self, array: Array) -> Any:
        kernel = find_kernel("upload", "gl", array.dtype, self._layout)
        if not array.dtype.isnative:
            array = array.byteswap().view(array.dtype.newbyteorder("="))
        return kernel(self._context(), array, self._layout)


class TextureAdapter(Adapter):
    name = "gl"

    def to_host(self, x: Texture) -> Array:
        return x.numpy()

    def shape(self, x: Texture) -> Shape:
        return x.shape

    def dtype(self, x: Texture) -> DType:
        return x.dtype

    def strides(self, x: Texture) -> None:
        return None

    def destination(self, x: Texture | None, device: Any) -> TextureDestination:
        if x is None:
            return TextureDestination(device, "packed")
        return TextureDestination(context_of(x) if device is None else device, x.layout)

    def writable(self, x: Texture) -> Region:
        parts_of(x)
        return Region("gl", x, x.shape, x.dtype, None, x.layout)

    def prepare(self, x: Texture, value: Array, compile_context: Any) -> Launcher | None:
        launcher = super().prepare(x, value, compile_context)
        kernels.prepare(x, value)
        return launcher

    def pad_source(self, x: Texture) -> None:
        find_kernel("pad", "gl", x.dtype)  # There is none, and the error says where there is.


ADAPTER = TextureAdapter()
