"""Kernels that build Dask graphs, whose tasks run the CPU kernels."""

from tensorfill._registry import declare_kernels
from tensorfill._values.dtypes import ALL_FAMILIES

declare_kernels(
    "dask",
    {"full": f"{__name__}.graphs:full", "pad": f"{__name__}.graphs:pad"},
    dtypes=ALL_FAMILIES,
    layouts=("chunked",),
)
