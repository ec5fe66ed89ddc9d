"""Columns and tables of any library as NumPy arrays, with no Python object for a row of numbers.

Every function takes an instance of a type that `exporters.exports_arrow` accepts. The results
may share memory with it, and may be read-only.
"""

from typing import Any

import numpy as np

from tensorfill._dispatch.items import RAGGED_INSIDE
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, a_type, quote
from tensorfill._sources.arrow.exporters import derives_from
from tensorfill._sources.arrow.levels import as_axes, even_size, join, rows_as_arrays
from tensorfill._sources.arrow.libraries import Chunks, Source, Table, is_known_column, open_source
from tensorfill._sources.arrow.walk import (
    Nested,
    NullError,
    check_sizes,
    python_rows,
    read_rows,
    try_number_lists,
)
from tensorfill._types import Array
from tensorfill._values.conversion import convert
from tensorfill._values.inference import choose_dtype
from tensorfill._values.nested import Elements, read_nested, unbox_rows

# Flat values, and where each row starts and stops in them.
Segment = tuple[Array, Array, Array]


def _read_chunks(column: Chunks) -> list[Nested]:
    """Return at least one chunk, so that an empty column still has its dtype."""
    chunks, first_row = [], 0
    for array in column.arrays:
        try:
            chunks.append(read_rows(column.schema, array, range(len(array))))
        except NullError as null:
            raise NullError(first_row + null.args[0], *null.args[1:]) from None
        first_row += len(array)
    return chunks or [read_rows(column.schema, None, range(0))]


def _null_in_row(null: NullError) -> FillValueError:
    row, *position = null.args
    where = f"has a null at position {position[0]}" if position else "is null"
    return FillValueError(f"row {row} {where}; replace it with fill_null, or drop the row")


def _open_column(column: Any) -> Source:
    try:
        source = open_source(column)
    except NullError as null:
        raise _null_in_row(null) from None
    if isinstance(source, Table):
        raise UnsupportedError(
            f"{a_type(column)} is a whole table; pick a column, or give the table to Collator"
        )
    return source


def _read_lists(source: Any) -> list[Nested] | None:
    """Return chunks that each have a level of offsets, or None if the rows are Python objects."""
    try:
        if isinstance(source, list):
            return None
        if isinstance(source, np.ndarray) and source.dtype.kind == "O":
            for index, row in enumerate(source):
                if row is None:
                    raise NullError(index)
            return None
        chunks = _read_chunks(source) if isinstance(source, Chunks) else [(source, [])]
    except NullError as null:
        raise _null_in_row(null) from None
    values, levels = chunks[0]
    if levels:
        for _, levels in chunks:
            check_sizes(np.diff(levels[0]))
        return chunks
    if values.ndim > 1:
        return [_with_first_level(values) for values, _ in chunks]
    if not any(len(values) for values, _ in chunks):
        return None
    raise UnsupportedError(f"a column of {values.dtype} has no rows to pad; give a list array")


def _with_first_level(rows: Array) -> Nested:
    count, size, *inner = rows.shape
    return rows.reshape(count * size, *inner), [np.arange(count + 1, dtype=np.int64) * size]


def _segments_of(chunk: Nested) -> list[Segment]:
    values, (outer, *inner) = chunk
    if (flat := as_axes(values, inner)) is not None:
        return [(flat, outer[:-1], outer[1:])]
    if (rows := rows_as_arrays(chunk)) is None:
        raise UnsupportedError(f"the inner lists of a row differ in length; {RAGGED_INSIDE}")
    return [(row, np.zeros(1, np.int64), np.full(1, len(row), np.int64)) for row in rows]


def read_segments(column: Any) -> list[Segment] | None:
    """Return a list column's rows as one or more segments of one dtype.

    Each row must be rectangular. None means that the rows are Python objects, or hold nothing that
    has a type, and that `to_list` gives them.
    """
    source = _open_column(column)
    if isinstance(source, Chunks):
        segments = []
        for array in source.arrays:
            if (segment := try_number_lists(source.schema, array)) is None:
                break
            segments.append(segment)
        if 0 < len(segments) == len(source.arrays):
            return segments
    if (chunks := _read_lists(source)) is None:
        return None
    if chunks[0][0].dtype.kind == "O" and not any(values.size for values, _ in chunks):
        return None
    if len(chunks) == 1:
        return _segments_of(chunks[0])
    # Each chunk of text has its own width.
    dtype = np.result_type(*{values.dtype for values, _ in chunks})
    chunks = [(values.astype(dtype, copy=False), levels) for values, levels in chunks]
    if len(chunks[0][1]) > 1:  # A chunk without elements cannot show how long inner lists are.
        chunks = [join(chunks)]
    return [segment for chunk in chunks for segment in _segments_of(chunk)]


def read_levels(column: Any) -> tuple[Array, list[Array]] | None:
    """Return the flat values and the offsets of each level of lists, outermost first.

    None means that no inner lists differ in length, or that the rows are Python objects. Innermost
    lists of a fixed-size type are axes of the values.
    """
    chunks = _read_lists(_open_column(column))
    if chunks is None or len(chunks[0][1]) == 1:
        return None
    values, levels = join(chunks)
    return None if all(even_size(each) is not None for each in levels[1:]) else (values, levels)


def _read_part(part: Any) -> Array | None:
    if not isinstance(part, np.generic) and hasattr(type(part), "__array__"):
        try:
            return np.asarray(part)
        except (TypeError, ValueError, RuntimeError) as error:
            raise UnsupportedError(f"a row is {a_type(part)} that NumPy cannot read") from error
    return None


def _stack_rows(rows: list[Any]) -> Array:
    try:
        found = read_nested(rows, _read_part)
    except ShapeError as error:
        raise ShapeError(f"the column {error}") from None
    return _converted(found, choose_dtype([found]) or np.dtype(float))


def _converted(values: Array | Elements, dtype: np.dtype[Any]) -> Array:
    return convert(values, dtype, "exact", _read_part, lambda at, text: f"row {at[0]}: {text}")


def _join_columns(columns: list[tuple[Any, Any]], table: Any) -> Array:
    if not columns:
        return np.empty((len(table) if hasattr(table, "__len__") else 0, 0))
    arrays = [_read_array(column) for _, column in columns]
    for (name, _), array in zip(columns, arrays, strict=True):
        if array.ndim != 1:
            raise UnsupportedError(f"column {quote(name)} holds lists; pick a column of the table")
    dtype = choose_dtype(arrays)
    assert dtype is not None
    return np.stack([_converted(array, dtype) for array in arrays], axis=1)


def _read_array(x: Any) -> Array:
    if derives_from(type(x), "polars", "Series") and hasattr(x.dtype, "fields"):
        x = x.struct.unnest()  # Polars shows a struct's fields to NumPy as columns.
    if derives_from(type(x), "pandas", "DataFrame"):
        dtypes = set(x.dtypes)
        if len(dtypes) == 1 and isinstance(dtypes.pop(), np.dtype):
            return np.asarray(x)  # This needs no copy, and no call for each column.
    source = open_source(x)
    if isinstance(source, Table):
        if source.columns is None:
            raise UnsupportedError(f"{a_type(x)} with a format has only rows; pick a column")
        return _join_columns(source.columns, x)
    if not isinstance(source, Chunks):
        rows = unbox_rows(source)
        return _stack_rows(rows) if isinstance(rows, list) else np.asarray(rows)
    if (array := as_axes(*join(_read_chunks(source)))) is None:
        raise ShapeError(f"the lists of the {type(x).__name__} differ in length; use pad_batch")
    return array if array.size or array.dtype.kind != "O" else np.empty(array.shape)


def read_array(x: Any) -> Array:
    """Return a rectangular column as an array, or a table as a matrix with its columns."""
    try:
        return _read_array(x)
    except NullError:
        raise UnsupportedError(
            f"the {type(x).__name__} has nulls; replace or drop them first"
        ) from None


def read_columns(x: Any) -> dict[Any, Any] | None:
    """Return a table's columns by name. None means that `x` is no table, or has only rows."""
    source = None if is_known_column(type(x)) else open_source(x)
    if not isinstance(source, Table) or source.columns is None:
        return None
    columns = dict(source.columns)
    if len(columns) < len(source.columns):
        names = [name for name, _ in source.columns]
        repeated = next(name for name in columns if names.count(name) > 1)
        raise ShapeError(f"the table has several columns named {quote(repeated)}; rename them")
    return columns


def _python_rows(schema: Any, array: Any, rows: range) -> list[Any]:
    """Return the rows with None for each null one, which halving the range finds."""
    try:
        return python_rows(read_rows(schema, array, rows))
    except NullError as null:
        if len(null.args) > 1:
            raise UnsupportedError("a list in the column has nulls; replace them first") from None
    if len(rows) == 1:
        return [None]
    half = len(rows) // 2
    return _python_rows(schema, array, rows[:half]) + _python_rows(schema, array, rows[half:])


def to_list(column: Any) -> list[Any]:
    """Return a column's rows as Python values. Nulls stay, as the column's library shows them."""
    if is_known_column(type(column)):
        for method in ("to_pylist", "to_list", "tolist"):
            if hasattr(column, method):
                return list(map(unbox_rows, getattr(column, method)()))
        return list(column)
    source = open_source(column)
    if not isinstance(source, Chunks):
        raise UnsupportedError(f"{a_type(column)} is a whole table; pick a column")
    return [
        row
        for array in source.arrays
        for row in _python_rows(source.schema, array, range(len(array)))
    ]
