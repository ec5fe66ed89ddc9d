"""Arrays of any library that follows the array API standard, such as CuPy."""

import sys
from typing import Any

import numpy as np

from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import load

DTYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float32", "float64", "complex64", "complex128"),
)


def _owns(x: Any) -> bool:
    is_candidate = hasattr(type(x), "__dlpack__") and not isinstance(x, np.generic)
    return is_candidate and bool(load("array_api_compat:is_array_api_obj")(x))


def library_of(dtype: Any) -> Any:
    """The namespace that has the class of `dtype`: its own module, or else its top package."""
    name = type(dtype).__module__
    module = sys.modules.get(name)
    return (
        module
        if hasattr(module, "float32") and hasattr(module, "asarray")
        else sys.modules.get(name.partition(".")[0])
    )


def _is_dtype(dtype: Any) -> bool:
    """Many libraries use NumPy's dtypes, and those need no help."""
    xp = library_of(dtype)
    is_other_library = xp is not np and hasattr(xp, "__array_api_version__")
    return is_other_library and isinstance(getattr(xp, "float32", None), type(dtype))


declare(
    Declaration(
        "array_api",
        f"{__name__}.backend:KIND",
        _owns,
        tuple(PRIMITIVES),
        DTYPES,
        generic_rank=3,
        is_dtype=_is_dtype,
    )
)
