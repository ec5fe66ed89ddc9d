"""The back ends, one folder each. Importing a folder declares it and imports no framework."""

from tensorfill._backends import array_api, arrow, cpu, dask, gl, jax, opencl, torch  # noqa: F401
from tensorfill._backends.torch.entry import is_eager, traceable, traceable_record, untraced

__all__ = ["is_eager", "traceable", "traceable_record", "untraced"]
