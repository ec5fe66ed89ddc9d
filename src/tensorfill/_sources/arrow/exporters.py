"""Which types hold columns or tables. This file imports none of their libraries."""

import sys

# These types are read as columns or tables even where they lack Arrow's PyCapsule interface.
_NAMED_TYPES = (
    ("pandas", "DataFrame"),
    ("pandas", "Series"),
    ("pandas", "Index"),
    ("pandas.api.extensions", "ExtensionArray"),
    ("datasets", "Column"),
    ("datasets", "Dataset"),
)


def derives_from(kind: type, module: str, name: str) -> bool:
    """Return whether `kind` is a library's type. It cannot be if the library is not imported."""
    base = getattr(sys.modules.get(module), name, None)
    return isinstance(base, type) and issubclass(kind, base)


def _is_array(kind: type) -> bool:
    """An array's export loses its shape: Pillow's is flat, and xarray's a table of coordinates.

    Columns and tables may have a shape too, but they also have columns or can tell their nulls.
    """
    has_shape = hasattr(kind, "shape") and hasattr(kind, "__array__")
    is_tabular = any(hasattr(kind, name) for name in ("columns", "null_count", "isna"))
    return hasattr(kind, "__array_interface__") or (has_shape and not is_tabular)


def exports_arrow(kind: type) -> bool:
    """Return whether instances of `kind` are for the functions of `columns`."""
    if hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__"):
        return not _is_array(kind)
    return any(derives_from(kind, module, name) for module, name in _NAMED_TYPES)
