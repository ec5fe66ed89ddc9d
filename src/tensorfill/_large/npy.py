"""The header of a .npy file, for the dtypes that np.load gives back unchanged."""

import io
from typing import Any

import numpy as np
from numpy.lib import format as npy

from tensorfill._errors import UnsupportedError, quote
from tensorfill._types import Array, Shape
from tensorfill._values.dtypes import is_integer
from tensorfill._values.formats import format_of


class _Escaped:
    """A dtype description that prints as ASCII.

    NumPy's public header writers take Latin-1 only, but its reader understands escapes.
    """

    def __init__(self, description: Any) -> None:
        self._description = description

    def __repr__(self) -> str:
        return ascii(self._description)


def npy_header(shape: Shape, value: Array) -> bytes:
    """Return the header for a C-ordered array of `value`. Raise if np.load would misread it."""
    dtype = value.dtype
    if dtype.hasobject:
        raise UnsupportedError(
            f"{dtype} keeps its values outside the array, so a file of it cannot be mapped",
            "use a dtype of fixed size, such as 'float64' or 'U16'",
        )
    header = io.BytesIO()
    try:
        description = _Escaped(npy.dtype_to_descr(dtype))
        npy.write_array_header_1_0(
            header, {"descr": description, "fortran_order": False, "shape": shape}
        )
        header.seek(npy.MAGIC_LEN)
        if npy.read_array_header_1_0(header)[2] == dtype:
            return header.getvalue()
    except ValueError:
        pass
    name = dtype.name if dtype.names is None else quote(dtype)
    raise UnsupportedError(f"np.load cannot read {name} back from a .npy file", _advice(value))


def _advice(value: Array) -> str:
    """Return what to do instead, for a value whose dtype a .npy file cannot hold."""
    dtype = value.dtype
    if format_of(dtype) is None or dtype.itemsize not in (1, 2, 4, 8):
        return (
            "use a few fields of NumPy's own dtypes in memory order, or store the bytes as "
            f"'V{dtype.itemsize}' and view them after loading"
        )
    wider = "int8" if is_integer(dtype) else "complex64" if "complex" in dtype.name else "float32"
    unsigned = np.dtype(f"u{dtype.itemsize}")
    bits = "the bits" if value.ndim else f"its bits, {value.view(unsigned)},"
    return (
        f"use {wider}, or store {bits} as {unsigned} and call .view({dtype.name!r}) after loading"
    )
