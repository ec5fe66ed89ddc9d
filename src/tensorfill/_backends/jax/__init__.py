"""JAX arrays, which are immutable: they can be read, and results can be made like them."""

from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance
from tensorfill._values.dtypes import NUMERIC_FAMILIES

_LACKING = ("float6_", "float8_e5m3", "float128", "complex32", "bcomplex32", "complex256")
DTYPES = tuple(
    name
    for name in NUMERIC_FAMILIES
    if not name.startswith(_LACKING) and name not in ("int1", "uint1")
)

declare(
    Declaration(
        "jax",
        f"{__name__}.backend:KIND",
        owns=lambda x: is_instance(x, "jax:Array") or is_instance(x, "jax.core:Tracer"),
        primitives=("full", "upload", "pad", "pad_edges", "pad_batch", "mask", "positions"),
        dtypes=DTYPES,
        requires=("jax", "jax"),
        like="jax",
    )
)
