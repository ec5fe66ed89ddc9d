"""Kernels for host memory. They see NumPy arrays, whichever framework owns the bytes."""

from typing import Any

import numpy as np

from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance


def _has_buffer(x: Any) -> bool:
    try:
        memoryview(x).release()
    except TypeError:
        return False
    except (ValueError, BufferError):
        pass  # It has the protocol, and reading it will report what is wrong.
    return not isinstance(x, np.generic)


def _is_array_like(x: Any) -> bool:
    return hasattr(type(x), "__array__") or hasattr(type(x), "__array_interface__")


declare(
    Declaration(
        "cpu",
        f"{__name__}.backend:CPU",
        owns=lambda x: type(x) is np.ndarray,
        primitives=tuple(PRIMITIVES),
        like="numpy",
        list_devices="tensorfill._runtime.settings:list_devices",
    )
)
declare(
    Declaration(
        "numpy.ma",
        f"{__name__}.masked:BACKEND",
        owns=lambda x: is_instance(x, "numpy.ma:MaskedArray"),
        primitives=("fill", "masked_fill", "fill_spans", "fill_at"),
    )
)
for _rank, _name, _backend, _owns in (
    (1, "numpy_subclass", "SUBCLASS", lambda x: isinstance(x, np.ndarray)),
    (4, "buffer", "BUFFER", _has_buffer),
    (5, "dlpack", "DLPACK", lambda x: hasattr(type(x), "__dlpack__")),
    (6, "array_like", "ARRAY_LIKE", _is_array_like),
):
    declare(
        Declaration(_name, f"tensorfill._sources.exports:{_backend}", _owns, generic_rank=_rank)
    )
