"""The back end of OpenGL textures."""

from typing import Any, NamedTuple

import numpy as np

from tensorfill._backends.gl import DTYPES, kernels
from tensorfill._backends.gl.contexts import Context, find_context
from tensorfill._backends.gl.tensor import Texture, context_of, stored_of
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.kind import Destination, Kind, Launcher
from tensorfill._dispatch.primitives import check_dtype
from tensorfill._dispatch.select import host, read_tensor
from tensorfill._errors import DeviceError, FillValueError, UnsupportedError, Where, quote
from tensorfill._geometry.texture_layout import Layout
from tensorfill._imports import is_instance
from tensorfill._types import Array, DType, Shape
from tensorfill._values.dtypes import is_integer
from tensorfill._values.encoding import encode_item
from tensorfill._values.inference import GIVE_A_DTYPE, dtypes_of, split_by_dtype
from tensorfill._values.losses import find_changed
from tensorfill._values.nested import read_nested

_TEXT_KINDS = set("UST")


class TextureDevice(NamedTuple):
    device: Any  # A Context, or the caller's `device=`. Text needs no context, so it is read late.
    layout: Layout

    def context(self) -> Context:
        if isinstance(self.device, Context):
            return self.device
        if is_instance(self.device, "moderngl:Context"):
            return find_context(self.device)
        if not isinstance(self.device, str) or self.device != "gl":
            raise DeviceError(
                f"device {quote(self.device)} is no GL device", "give 'gl' or a moderngl.Context"
            )
        return find_context(None)


def _kinds_of(fill_value: Any) -> set[str]:
    values = read_nested(fill_value, read_tensor, Where("fill_value"))
    return {dtype.kind for dtype in dtypes_of(values)}


def _is_changed_integer(value: Any, dtype: DType) -> bool:
    if not isinstance(value, int | np.integer):
        return False
    try:
        encode_item(value, dtype, "exact")
    except FillValueError:
        return True
    return False


def _check_integers_fit(fill_value: Any, dtype: DType) -> None:
    """A float is rounded to a texture's precision, but an integer that changes is another one."""
    values = read_nested(fill_value, read_tensor, Where("fill_value"))
    for source, part in split_by_dtype(values):
        changed = None
        if source.kind == "O":  # Integers past 64 bits are objects.
            objects = part.flat if isinstance(part, np.ndarray) else part
            changed = next((each for each in objects if _is_changed_integer(each, dtype)), None)
        elif is_integer(source):
            changed = find_changed([part], dtype)
        if changed is not None:
            raise FillValueError(
                f"{quote(int(changed))} would change in {dtype}, a texture's default dtype",
                GIVE_A_DTYPE,
                where=Where("fill_value"),
            )


class GlBackend(Backend):
    name = "gl"
    dtypes = DTYPES

    def device(self, x: Texture) -> TextureDevice:
        return TextureDevice(context_of(x), x.layout)

    def to_numpy(self, x: Texture) -> Array:
        return x.numpy()

    def view(self, x: Texture, window: Any) -> Texture:
        raise UnsupportedError("a part of a texture is not a texture", "slice x.numpy()")

    def fill(self, target: Texture, value: Array) -> None:
        kernels.fill(stored_of(target), value)

    def full(
        self, shape: Shape, value: Array, axes: Shape | None, device: TextureDevice
    ) -> Texture:
        return Texture(*kernels.full(device.context(), shape, value, device.layout))

    def upload(self, array: Array, device: TextureDevice) -> Texture:
        if not array.dtype.isnative:
            array = array.byteswap().view(array.dtype.newbyteorder("="))
        return Texture(*kernels.upload(device.context(), array, device.layout))


class GlKind(Kind):
    is_remote = True

    def own_target(self, x: Texture) -> tuple[Shape, DType, Shape | None]:
        stored_of(x)
        return super().own_target(x)

    def prepare_fill(self, x: Texture, value: Array, compile_context: Any) -> Launcher | None:
        launcher = super().prepare_fill(x, value, compile_context)
        kernels.prepare(stored_of(x), value)
        return launcher

    def destination(self, device: Any, template: Texture | None) -> Destination:
        if device is None:
            return Destination(self, self.device(template))
        layout: Layout = "packed" if template is None else template.layout
        return Destination(self, TextureDevice(device, layout))

    def defaults_for_full(
        self, fill_value: Any, dtype: DType | None, destination: Destination
    ) -> tuple[Destination, DType | None]:
        """As in TF.js, numbers are float32 by default, and text stays on the host."""
        kinds = _kinds_of(fill_value) if dtype is None else {dtype.kind}
        if kinds & _TEXT_KINDS:
            return host(), dtype
        if dtype is None:
            dtype = np.dtype(bool if kinds == {"b"} else np.float32)
            _check_integers_fit(fill_value, dtype)
        check_dtype("full", self.name, dtype.base, DTYPES)
        return destination, dtype.newbyteorder("=")

    def stage(
        self, shape: Shape, dtype: DType, device: TextureDevice, axes: Shape | None = None
    ) -> Array:
        raise UnsupportedError(
            "there is no pad_batch kernel for gl",
            "pad on the host, and call gl.upload on the result",
        )

    def rows(self, x: Texture) -> Array:
        return x.numpy()


KIND = GlKind(GlBackend())
