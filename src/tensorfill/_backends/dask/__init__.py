"""Kernels that build Dask graphs, whose tasks run the CPU kernels."""

from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance

declare(
    Declaration(
        "dask",
        f"{__name__}.backend:KIND",
        owns=lambda x: is_instance(x, "dask.array:Array"),
        primitives=("full", "pad", "pad_edges", "mask"),
        layouts=("chunked",),
        requires=("dask.array", "tensorfill[dask]"),
        like="dask",
    )
)
