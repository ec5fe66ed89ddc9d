"""The back ends, one folder each. Importing a folder declares it and imports no framework."""

from tensorfill._backends import array_api, cpu, dask, gl, jax, opencl, paddle, torch  # noqa: F401
