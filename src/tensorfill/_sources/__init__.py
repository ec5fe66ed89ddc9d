"""Containers, which are read and have no kernels. Importing this declares them."""

from typing import Any

import numpy as np

from tensorfill._dispatch.registry import Declaration, declare
from tensorfill._imports import is_instance
from tensorfill._sources.arrow.exporters import exports_arrow


def _has_buffer(x: Any) -> bool:
    try:
        memoryview(x).release()
    except TypeError:
        return False
    except (ValueError, BufferError):
        pass  # It has the protocol, and reading it will report what is wrong.
    # A scalar's buffer holds its bytes, which are not elements.
    return not (isinstance(x, np.generic) or is_instance(x, "pyarrow:Scalar"))


def _is_foreign(x: Any) -> bool:
    """Only a framework's tensor says what device it is on."""
    kind = type(x)
    is_placed = hasattr(kind, "device") or hasattr(kind, "place")
    is_tensor = is_placed and hasattr(kind, "shape") and hasattr(kind, "dtype")
    return is_tensor and _is_array_like(x) and not isinstance(x, np.generic)


def _is_array_like(x: Any) -> bool:
    return hasattr(type(x), "__array__") or hasattr(type(x), "__array_interface__")


# Rank 3 is the back end of the array API.
for _rank, _name, _source, _owns in (
    (0, "masked_array", "exports:MASKED", lambda x: is_instance(x, "numpy.ma:MaskedArray")),
    (1, "numpy_subclass", "exports:SUBCLASS", lambda x: isinstance(x, np.ndarray)),
    (2, "arrow", "arrow.source:ARROW", lambda x: exports_arrow(type(x))),
    (4, "foreign", "exports:FOREIGN", _is_foreign),
    (5, "buffer", "exports:BUFFER", _has_buffer),
    (6, "dlpack", "exports:DLPACK", lambda x: hasattr(type(x), "__dlpack__")),
    (7, "array_like", "exports:ARRAY_LIKE", _is_array_like),
):
    declare(Declaration(_name, f"{__name__}.{_source}", _owns, generic_rank=_rank))
