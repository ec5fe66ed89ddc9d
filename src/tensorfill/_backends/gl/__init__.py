"""Kernels for OpenGL textures. A region's memory is a Texture."""

from tensorfill._backends.gl import fork  # noqa: F401  (must see forks that precede any GL call)
from tensorfill._geometry.texture_layout import LAYOUTS
from tensorfill._registry import declare_devices, declare_kernels

DTYPES = ("float32", "float16", "int32", "uint8", "bool")

declare_kernels(
    "gl",
    {
        "full": f"{__name__}.kernels:full",
        "fill": f"{__name__}.kernels:fill",
        "upload": f"{__name__}.kernels:upload",
        "download": f"{__name__}.kernels:download",
        "convert": f"{__name__}.kernels:convert",
    },
    dtypes=DTYPES,
    layouts=LAYOUTS,
)
declare_devices(f"{__name__}.contexts:list_devices")
