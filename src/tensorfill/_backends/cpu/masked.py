"""Fills of NumPy's masked arrays, with the meaning of `x[...] = value`."""

from typing import Any

import numpy as np

from tensorfill._backends.cpu import fill as plain
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._types import Array


def fill(target: Any, value: Array, mask: Array | None = None) -> None:
    hidden = np.ma.getmask(target)
    if hidden is np.ma.nomask:
        plain.fill(target.data, value, mask)
    elif target.hardmask:
        if target.dtype.names is not None:
            raise UnsupportedError("NumPy cannot assign to hard-masked records; call soften_mask()")
        plain.fill(target.data, value, np.asarray(~hidden if mask is None else ~hidden & mask))
    else:
        if not hidden.flags.writeable:
            raise TargetError("the masked array's mask is read-only; fill a copy")
        mask = None if mask is None else mask.copy()  # It may be a view of `hidden`.
        plain.fill(target.data, value, mask)
        plain.fill(np.asarray(hidden), np.zeros((), hidden.dtype), mask)
