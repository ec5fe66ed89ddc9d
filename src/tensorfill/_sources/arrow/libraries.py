"""What each library's columns and tables hold, by its public calls.

Most of it is Arrow data. The rest is in NumPy arrays or Python objects, and does not go through
Arrow, because that would need pyarrow, take NaN for a null, and round ints beside floats.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import nanoarrow as na
import numpy as np

from tensorfill._dispatch.meaning import check_plain
from tensorfill._errors import UnsupportedError, a_type
from tensorfill._geometry.placement import starts_of
from tensorfill._sources.arrow.buffers import Picks
from tensorfill._sources.arrow.exporters import derives_from
from tensorfill._sources.arrow.schemas import extension_of
from tensorfill._sources.arrow.walk import first_null
from tensorfill._types import Array

# `datasets` returns these features as they are stored. It decodes others, such as images.
_STORED_FEATURES = ("Value", "ClassLabel", "Array2D", "Array3D", "Array4D", "Array5D")
_STORED_FORMATS = (None, "arrow")
_MIN_CHUNK_ROWS = 16


class Chunks(NamedTuple):
    """A column of Arrow data: nanoarrow's CSchema, and a CArray for each chunk."""

    schema: Any
    arrays: list[Any]
    order: Array | None = None  # If given, there is one chunk, and the column is these rows of it.

    def parts(self) -> list[tuple[Any, Picks]]:
        """Return each chunk, with the rows of it that belong to the column."""
        return [(x, range(len(x)) if self.order is None else self.order) for x in self.arrays]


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


class _ReadStream:
    """The chunks of a stream, which can be read only once. It exports them anew each time."""

    def __init__(self, chunks: Chunks) -> None:
        self.chunks = chunks

    def __len__(self) -> int:
        return sum(map(len, self.chunks.arrays))

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        schema, arrays, _ = self.chunks
        return na.Array.from_chunks(arrays, None if arrays else schema).__arrow_c_stream__()


@lru_cache(maxsize=64)
def _read_stream_type(name: str) -> type[_ReadStream]:
    """Errors name the type of what they refuse, and that must be the caller's."""
    return type(name, (_ReadStream,), {})


def opened(x: Any) -> Any:
    """Return an exporter that can be read more than once."""
    kind: type = type(x)
    if _opener(kind) is not _open_unknown or issubclass(kind, _ReadStream):
        return x
    return _read_stream_type(kind.__name__)(_import_chunks(x))


def _has_tiny_chunks(count: int, rows: int) -> bool:
    """Python takes microseconds for each chunk, and joining them in C++ takes less."""
    return count > _MIN_CHUNK_ROWS and rows < count * _MIN_CHUNK_ROWS


def _joined(column: Any) -> list[Any]:
    """Return pyarrow's chunked array as one array, or a few if its offsets would overflow."""
    if column.num_chunks == 1:
        return [column.chunk(0)]
    try:
        return [column.combine_chunks()]
    except (ValueError, NotImplementedError, sys.modules["pyarrow"].ArrowCapacityError):
        chunks, half = column.chunks, column.num_chunks // 2
        halves = map(sys.modules["pyarrow"].chunked_array, (chunks[:half], chunks[half:]))
        return [array for each in halves for array in _joined(each)]


def _open_chunked_array(column: Any) -> Chunks:
    if _has_tiny_chunks(column.num_chunks, len(column)):
        column = sys.modules["pyarrow"].chunked_array(_joined(column))
    return _import_chunks(column)


def _open_unknown(x: Any) -> Content:
    """Arrow exports a table as a column of structs, so that is what an unknown one stands for."""
    schema, chunks, _ = x.chunks if isinstance(x, _ReadStream) else _import_chunks(x)
    if schema.format != "+s" or extension_of(schema) is not None:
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
    if series.dtype.is_object():
        return np.asarray(series)
    is_scattered = _has_tiny_chunks(series.n_chunks(), len(series))
    return _import_chunks(series.rechunk() if is_scattered else series)


def _open_pandas_column(column: Any) -> Content:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return np.asarray(column)
    array = getattr(column, "array", column)
    if hasattr(dtype, "pyarrow_dtype"):  # A Series takes 70 microseconds to export itself.
        return _open_chunked_array(array.__arrow_array__())
    if derives_from(type(array), "pandas.arrays", "NumpyExtensionArray"):
        return np.asarray(array)
    check_plain(array)
    if (missing := np.asarray(array.isna())).any():
        return Null(int(missing.argmax()))
    values = np.asarray(array, getattr(dtype, "numpy_dtype", None))
    if values.dtype.kind == "O" and set(map(type, values)) <= {str}:
        return values.tolist() or np.empty(0, str)  # Of one width, it could be far larger.
    return values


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
    if (chosen := _chosen_rows(dataset, column.column_name)) is not None:
        return chosen
    # Unlike `dataset.data`, this follows a shuffle or a selection.
    return _open_chunked_array(dataset.with_format("arrow")[column.column_name])


def _chosen_rows(dataset: Any, name: str) -> Chunks | None:
    """Return a shuffled or selected column as the stored rows and their order, or None.

    The public way slices the table in Python once for each row. This is the one use of the private
    `_indices`, and without it that way is taken.
    """
    indices = getattr(dataset, "_indices", None)
    if getattr(indices, "column_names", None) != ["indices"] or not len(dataset):
        return None
    assert indices is not None
    order, stored = indices.column(0).to_numpy().astype(np.int64), dataset.data.column(name)
    if stored.num_chunks > 1 and 2 * len(order) < len(stored):
        # Joining the chunks would copy more than is needed, so each gives only its chosen rows.
        rows, order = np.unique(order, return_inverse=True)
        starts = starts_of(np.fromiter(map(len, stored.chunks), np.int64))
        bounds = np.append(rows.searchsorted(starts), len(rows))
        stored = sys.modules["pyarrow"].chunked_array(
            stored.chunk(at).take(rows[bounds[at] : bounds[at + 1]] - starts[at])
            for at in np.flatnonzero(np.diff(bounds)).tolist()
        )
    arrays = _joined(stored)
    return _import_chunks(arrays[0])._replace(order=order) if len(arrays) == 1 else None


def _open_pyarrow_table(table: Any) -> Content:
    return Table(list(zip(table.column_names, table.columns, strict=True)))


_OPENERS: tuple[tuple[str, str, Callable[[Any], Content]], ...] = (
    ("pyarrow", "Array", _import_chunks),
    ("pyarrow", "ChunkedArray", _open_chunked_array),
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
_COLUMN_OPENERS = (
    _import_chunks,
    _open_chunked_array,
    _open_polars_column,
    _open_pandas_column,
    _open_dataset_column,
)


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
