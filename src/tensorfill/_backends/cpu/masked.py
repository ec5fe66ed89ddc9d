"""Fills of NumPy's masked arrays, with the meaning of `x[...] = value`."""

from typing import Any

import numpy as np

from tensorfill._backends.cpu.backend import CPU, host_region
from tensorfill._dispatch.backend import Region
from tensorfill._errors import TargetError, UnsupportedError
from tensorfill._geometry.regions import Spans
from tensorfill._sources.exports import HostExport
from tensorfill._types import Array, DType, Shape


class MaskedBackend(HostExport):
    """A fill unmasks what it writes, and leaves the data under a hard mask alone."""

    name = "numpy.ma"

    def shape(self, x: Any) -> Shape:
        return tuple(x.shape)

    def dtype(self, x: Any) -> DType:
        return np.asarray(x).dtype

    def _strides(self, x: Any) -> Shape:
        return np.asarray(x).strides

    def to_numpy(self, x: Any) -> Array:
        if any(x.mask.tobytes()):
            raise UnsupportedError("masked elements have no value to copy; pass x.filled(...)")
        return np.asarray(x)

    def _writable(self, x: Any) -> Region:
        return host_region(np.asarray(x))._replace(backend=self, memory=x)

    def _is_own_value(self, value: Any) -> bool:
        return value is np.ma.masked

    def fill(self, target: Any, value: Array) -> None:
        _assign(target, value, None)

    def masked_fill(self, target: Any, value: Array, mask: Array) -> None:
        _assign(target, value, mask)

    def fill_spans(self, target: Any, value: Array, spans: Spans) -> None:
        if value is np.ma.masked and np.ma.getmask(target) is np.ma.nomask:
            target.mask = False  # Otherwise each view would make a mask of its own.
        super().fill_spans(target, value, spans)


BACKEND = MaskedBackend()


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
            raise UnsupportedError("NumPy cannot assign to hard-masked records; call soften_mask()")
        _write(target.data, value, np.asarray(~hidden if mask is None else ~hidden & mask))
    else:
        if not hidden.flags.writeable:
            raise TargetError("the masked array's mask is read-only; fill a copy")
        mask = None if mask is None else mask.copy()  # It may be a view of `hidden`.
        _write(target.data, value, mask)
        _write(np.asarray(hidden), np.zeros((), hidden.dtype), mask)
