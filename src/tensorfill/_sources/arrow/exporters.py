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


def exports_arrow(kind: type) -> bool:
    """Return whether instances of `kind` are for the functions of `columns`."""
    if hasattr(kind, "__arrow_c_array__") or hasattr(kind, "__arrow_c_stream__"):
        # A Pillow image exports a flat run of pixels, and only NumPy's interface has its shape.
        return not hasattr(kind, "__array_interface__")
    return any(derives_from(kind, module, name) for module, name in _NAMED_TYPES)
