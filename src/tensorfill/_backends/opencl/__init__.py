"""Kernels for PyOpenCL arrays."""

from tensorfill._backends.opencl import forks
from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance
from tensorfill._values.dtypes import FIXED_SIZE_FAMILIES

DTYPES = FIXED_SIZE_FAMILIES

declare(
    Declaration(
        "opencl",
        f"{__name__}.backend:KIND",
        owns=lambda x: is_instance(x, "pyopencl.array:Array"),
        primitives=tuple(PRIMITIVES),
        dtypes=DTYPES,
        requires=("pyopencl", "tensorfill[opencl]"),
        device_names=("opencl",),
        is_device=lambda device: is_instance(device, "pyopencl:CommandQueue"),
        list_devices=f"{__name__}.devices:list_devices",
    )
)
forks.watch()
