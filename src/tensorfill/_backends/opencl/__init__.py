"""Kernels for OpenCL devices. A region is a `views.View` of a PyOpenCL array."""

from tensorfill._backends.opencl import forks
from tensorfill._registry import declare_devices, declare_kernels
from tensorfill._values.dtypes import FIXED_SIZE_FAMILIES, NUMERIC_FAMILIES

declare_kernels(
    "opencl",
    {
        "full": f"{__name__}.fill:full",
        "fill": f"{__name__}.fill:fill",
        "masked_fill": f"{__name__}.fill:fill",
        "pad": f"{__name__}.pad:pad",
    },
    dtypes=FIXED_SIZE_FAMILIES,
)
declare_kernels(
    "opencl", {"fill_number": f"{__name__}.direct:fill_number"}, dtypes=NUMERIC_FAMILIES
)
declare_devices(f"{__name__}.devices:list_devices")
forks.watch()
