"""Fills of NumPy's masked arrays, with the meaning of `x[...] = value`."""

from typing import Any

import numpy as np

from tensorfill._backends.cpu.backend import CPU
from tensorfill._dispatch.backend import Backend
from tensorfill._dispatch.kind import Kind
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Spans
from tensorfill._types import Array


class MaskedBackend(Backend):
    """A fill unmasks what it writes, and leaves the data under a hard mask alone."""

    name = "numpy.ma"

    def fill(self, target: Any, value: Array) -> None:
        _assign(target, value, None)

    def masked_fill(self, target: Any, value: Array, mask: Array) -> None:
        _assign(target, value, mask)

    def fill_spans(self, target: Any, value: Array, spans: Spans) -> None:
        if value is np.ma.masked and np.ma.getmask(target) is np.ma.nomask:
            target.mask = False  # Otherwise each view would make a mask of its own.
        super().fill_spans(target, value, spans)


KIND = Kind(MaskedBackend())


def _write(target: Array, value: Array, mask: Array | None) -> None:
    CPU.fill(target, value) if mask is None else CPU.masked_fill(target, value, mask)


def _assign(target: Any, value: Array, mask: Array | None) -> None:
    hidden = np.ma.getmask(target)
    if value is np.ma.masked:
        target[np.broadcast_to(True if mask is None else mask, target.shape)] = value
    elif hidden is np.ma.nomask:
        _write(target.data, value, mask)
    elif target.hardmask:
        if target.dtype.names is not None:
            raise UnsupportedError(
                "NumPy cannot assign to hard-masked records", "call soften_mask()"
            )
        _write(target.data, value, np.asarray(~hidden if mask is None else ~hidden & mask))
    else:
        if not hidden.flags.writeable:
            raise TargetError("the masked array's mask is read-only", "fill a copy")
        mask = None if mask is None else mask.copy()  # It may be a view of `hidden`.
        _write(target.data, value, mask)
        _write(np.asarray(hidden), np.zeros((), hidden.dtype), mask)
