"""Kernels for host memory. A region is a NumPy array, whichever framework owns the bytes."""

from tensorfill._core.dtypes import ALL_FAMILIES
from tensorfill._registry import declare_devices, declare_kernels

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
declare_devices(f"{__name__}.runtime:list_devices")
declare_kernels(
    "numpy.ma",
    {"fill": f"{__name__}.masked:fill", "masked_fill": f"{__name__}.masked:fill"},
    dtypes=ALL_FAMILIES,
)
