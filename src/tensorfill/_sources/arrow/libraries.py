"""What each library's columns and tables hold, by its public calls.

Most of it is Arrow data. The rest is in NumPy arrays or Python objects, and does not go through
Arrow, because that would need pyarrow, take NaN for a null, and round ints beside floats.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import nanoarrow as na
import numpy as np

from tensorfill._errors import UnsupportedError, a_type
from tensorfill._sources.arrow.exporters import derives_from
from tensorfill._sources.arrow.leaves import text_array
from tensorfill._sources.arrow.walk import first_null
from tensorfill._types import Array

# `datasets` returns these features as they are stored. It decodes others, such as images.
_STORED_FEATURES = ("Value", "ClassLabel", "Array2D", "Array3D", "Array4D", "Array5D")
_STORED_FORMATS = (None, "arrow")


class Chunks(NamedTuple):
    """A column of Arrow data: nanoarrow's CSchema, and a CArray for each chunk."""

    schema: Any
    arrays: list[Any]


class Table(NamedTuple):
    """Pairs of a name and a column. They are None if only the rows can be read."""

    columns: list[tuple[Any, Any]] | None


class Null(NamedTuple):
    """Stands for a column that has a null and no Arrow data."""

    row: int


# A list holds the rows of a column that exists only as Python objects.
Content = Chunks | Table | Null | Array | list[Any]


def _import_chunks(x: Any) -> Chunks:
    try:
        if not hasattr(x, "__arrow_c_stream__"):
            array = na.c_array(x)
            return Chunks(array.schema, [array])
        stream = na.c_array_stream(x)
        arrays = list(stream)
        return Chunks(arrays[0].schema if arrays else stream.get_schema(), arrays)
    except (RuntimeError, ValueError, TypeError) as error:
        raise UnsupportedError(f"{a_type(x)} gives no readable Arrow data: {error}") from error


def _open_unknown(x: Any) -> Content:
    """Arrow exports a table as a column of structs, so that is what an unknown one stands for."""
    schema, chunks = _import_chunks(x)
    if schema.format != "+s":
        return Chunks(schema, chunks)
    if any(first_null(schema, each, range(len(each))) is not None for each in chunks):
        raise UnsupportedError(f"the {type(x).__name__} has nulls", "replace or drop them first")
    columns = []
    for index, field in enumerate(schema.children):
        # A field's own offset and length ignore any slicing of the struct.
        parts = [each.child(index)[each.offset : each.offset + len(each)] for each in chunks]
        columns.append((field.name, na.Array.from_chunks(parts, None if parts else field)))
    return Table(columns)


def _open_polars_column(series: Any) -> Content:
    # Polars would export Python objects as their addresses, and leak a reference to each.
    return np.asarray(series) if series.dtype.is_object() else _import_chunks(series)


def _open_pandas_column(column: Any) -> Content:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(column)
    array = getattr(column, "array", column)
    if hasattr(dtype, "pyarrow_dtype"):  # A Series takes 70 microseconds to export itself.
        return _import_chunks(array.__arrow_array__())
    if derives_from(type(array), "pandas.arrays", "NumpyExtensionArray"):
        return np.asarray(array)
    if (missing := np.asarray(array.isna())).any():
        return Null(int(missing.argmax()))
    values = np.asarray(array, getattr(dtype, "numpy_dtype", None))
    is_text = values.dtype.kind == "O" and set(map(type, values)) <= {str}
    return text_array(values.tolist(), str) if is_text else values


def _open_dataset(dataset: Any) -> Content:
    format = dataset.format
    if format["type"] not in _STORED_FORMATS:
        return Table(None)
    names = dataset.column_names if format["output_all_columns"] else format["columns"]
    return Table([(name, dataset[name]) for name in names])


def _open_dataset_column(column: Any) -> Content:
    dataset, feature = column.source, column.features
    while hasattr(feature, "feature"):
        feature = feature.feature
    is_stored = (
        derives_from(type(dataset), "datasets", "Dataset")
        and dataset.format["type"] in _STORED_FORMATS
        and type(feature).__name__ in _STORED_FEATURES
    )
    if not is_stored:
        return list(column)
    # Unlike `dataset.data`, this follows a shuffle or a selection.
    return _import_chunks(dataset.with_format("arrow")[column.column_name])


def _open_pyarrow_table(table: Any) -> Content:
    return Table(list(zip(table.column_names, table.columns, strict=True)))


_OPENERS: tuple[tuple[str, str, Callable[[Any], Content]], ...] = (
    ("pyarrow", "Array", _import_chunks),
    ("pyarrow", "ChunkedArray", _import_chunks),
    ("pyarrow", "Table", _open_pyarrow_table),
    ("pyarrow", "RecordBatch", _open_pyarrow_table),
    ("polars", "Series", _open_polars_column),
    ("polars", "DataFrame", lambda frame: Table([(each.name, each) for each in frame])),
    ("pandas", "Series", _open_pandas_column),
    ("pandas", "Index", _open_pandas_column),
    ("pandas.api.extensions", "ExtensionArray", _open_pandas_column),
    ("pandas", "DataFrame", lambda frame: Table(list(frame.items()))),
    ("datasets", "Column", _open_dataset_column),
    ("datasets", "Dataset", _open_dataset),
)
_COLUMN_OPENERS = (_import_chunks, _open_polars_column, _open_pandas_column, _open_dataset_column)


@lru_cache(maxsize=64)
def _opener(kind: type) -> Callable[[Any], Content]:
    known = (opener for module, name, opener in _OPENERS if derives_from(kind, module, name))
    return next(known, _open_unknown)


def is_known_column(kind: type) -> bool:
    return _opener(kind) in _COLUMN_OPENERS


def open_content(x: Any) -> Content:
    """Return what an exporter holds."""
    kind: type = type(x)
    return _opener(kind)(x)
