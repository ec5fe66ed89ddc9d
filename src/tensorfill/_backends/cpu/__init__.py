"""Kernels for host memory. They see NumPy arrays, whichever framework owns the bytes."""

import numpy as np

from tensorfill._dispatch.primitives import PRIMITIVES
from tensorfill._dispatch.registry import Declaration, declare

declare(
    Declaration(
        "cpu",
        f"{__name__}.backend:KIND",
        owns=lambda x: type(x) is np.ndarray,
        primitives=tuple(PRIMITIVES),
        like="numpy",
        list_devices="tensorfill._runtime.settings:list_devices",
    )
)
declare(
    Declaration(
        "numpy.ma",
        f"{__name__}.masked:KIND",
        # A masked array is read as a container, and the route sends only its writes here.
        owns=lambda x: False,
        primitives=("fill", "masked_fill", "fill_spans", "fill_at"),
    )
)
