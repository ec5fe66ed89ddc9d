"""The kernels. Importing a back end only declares them, and must not import its framework."""

from tensorfill._backends import cpu, dask, gl, opencl, torch

__all__ = ["cpu", "dask", "gl", "opencl", "torch"]
