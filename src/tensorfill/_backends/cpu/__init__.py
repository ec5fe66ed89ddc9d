"""Kernels for host memory. A region is a NumPy array, whichever framework owns the bytes."""

from tensorfill._geometry.texture_layout import LAYOUTS
from tensorfill._registry import declare_devices, declare_kernels
from tensorfill._values.dtypes import ALL_FAMILIES, FIXED_SIZE_FAMILIES, NUMERIC_FAMILIES

declare_kernels(
    "cpu",
    {
        "full": f"{__name__}.fill:full",
        "fill": f"{__name__}.fill:fill",
        "masked_fill": f"{__name__}.fill:fill",
        "pad": f"{__name__}.pad:pad",
        "pad_batch": f"{__name__}.pad:pad_batch",
    },
    dtypes=ALL_FAMILIES,
)
# Each is a whole call for plain arguments and a plain number, and declines anything else.
declare_kernels(
    "cpu",
    {
        f"{name}_number": f"tensorfill._native:{name}_number"
        for name in ("fill", "full", "full_like", "pad", "pad_batch", "mask", "sequence_mask")
    },
    dtypes=NUMERIC_FAMILIES,
)
declare_kernels(
    "cpu",
    {"encode": f"{__name__}.texture:encode", "decode": f"{__name__}.texture:decode"},
    dtypes=FIXED_SIZE_FAMILIES,
    layouts=LAYOUTS,
)
declare_devices(f"{__name__}.runtime:list_devices")
declare_kernels(
    "numpy.ma",
    {"fill": f"{__name__}.masked:fill", "masked_fill": f"{__name__}.masked:fill"},
    dtypes=ALL_FAMILIES,
)
