"""Kernels that build Dask graphs, whose tasks run the CPU kernels."""

from tensorfill._core.dtypes import ALL_FAMILIES
from tensorfill._registry import declare_kernels

declare_kernels(
    "dask",
    {"full": f"{__name__}.graphs:full", "pad": f"{__name__}.graphs:pad"},
    dtypes=ALL_FAMILIES,
    layouts=("chunked",),
)
