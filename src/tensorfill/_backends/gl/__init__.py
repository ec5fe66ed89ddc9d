"""Kernels for OpenGL textures."""

from tensorfill._backends.gl import fork  # noqa: F401  (must see forks that precede any GL call)
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._geometry.texture_layout import LAYOUTS
from tensorfill._imports import is_instance

DTYPES = ("float32", "float16", "int32", "uint8", "bool")

declare(
    Declaration(
        "gl",
        f"{__name__}.backend:KIND",
        owns=lambda x: is_instance(x, f"{__name__}.tensor:Texture"),
        # A window of a texture is not a texture, so there is no copy and nothing composed from it.
        primitives=("full", "fill", "upload"),
        dtypes=DTYPES,
        layouts=LAYOUTS,
        requires=("moderngl", "tensorfill[gl]"),
        device_names=("gl",),
        is_device=lambda device: is_instance(device, "moderngl:Context"),
        list_devices=f"{__name__}.contexts:list_devices",
    )
)
