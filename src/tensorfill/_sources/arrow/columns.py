"""Columns and tables of any library as NumPy arrays, with no Python object for a row of numbers.

Every function takes an instance of a type that `exporters.exports_arrow` accepts. The results
may share memory with it, and may be read-only.
"""

from typing import Any

import numpy as np

from tensorfill._dispatch.items import RAGGED_INSIDE, Runs
from tensorfill._dispatch.owner import stand_in
from tensorfill._dispatch.select import read_data
from tensorfill._errors import FillValueError, ShapeError, UnsupportedError, Where, a_type, quote
from tensorfill._geometry.placement import starts_of
from tensorfill._sources.arrow.buffers import Picks, as_indices
from tensorfill._sources.arrow.exporters import derives_from
from tensorfill._sources.arrow.leaves import BUFFER_DTYPES, text_array
from tensorfill._sources.arrow.levels import as_axes, even_size, join, rows_as_arrays
from tensorfill._sources.arrow.libraries import (
    Chunks,
    Content,
    Null,
    Table,
    is_known_column,
    open_content,
)
from tensorfill._sources.arrow.schemas import check_type, extension_of, holds_only_numbers
from tensorfill._sources.arrow.walk import (
    Nested,
    NullError,
    check_sizes,
    may_have_nulls,
    null_rows,
    python_rows,
    read_rows,
    read_windows,
    try_number_lists,
)
from tensorfill._types import Array
from tensorfill._values.conversion import convert
from tensorfill._values.inference import choose_dtype
from tensorfill._values.nested import Elements, read_nested, unbox_rows


def _read_chunks(column: Chunks) -> list[Nested]:
    """Return at least one chunk, so that an empty column still has its dtype."""
    check_type(column.schema)
    chunks, first_row = [], 0
    for array, picks in column.parts():
        try:
            chunks.append(read_rows(column.schema, array, picks))
        except NullError as null:
            raise NullError(first_row + null.args[0], *null.args[1:]) from None
        first_row += len(picks)
    return chunks or [read_rows(column.schema, None, range(0))]


def _null_in_row(row: int, *position: int) -> FillValueError:
    reason = f"has a null at position {position[0]}" if position else "is null"
    return FillValueError(
        reason, "replace it with fill_null", "drop the row", where=Where("row", (row,))
    )


def _open_column(column: Any) -> Content:
    content = open_content(column)
    if isinstance(content, Null):
        raise _null_in_row(content.row)
    if isinstance(content, Table):
        raise UnsupportedError(
            f"{a_type(column)} is a whole table", "pick a column, or give the table to Collator"
        )
    return content


def _read_lists(content: Any) -> list[Nested] | None:
    """Return chunks that each have a level of offsets, or None if the rows are Python objects."""
    try:
        if isinstance(content, list):
            return None
        if isinstance(content, np.ndarray) and content.dtype.kind == "O":
            for index, row in enumerate(content):
                if row is None:
                    raise NullError(index)
            return None
        chunks = _read_chunks(content) if isinstance(content, Chunks) else [(content, [])]
    except NullError as null:
        raise _null_in_row(*null.args) from None
    values, levels = chunks[0]
    if levels:
        for _, levels in chunks:
            check_sizes(np.diff(levels[0]))
        return chunks
    if values.ndim > 1:
        return [_with_first_level(values) for values, _ in chunks]
    if not any(len(values) for values, _ in chunks):
        return None
    raise UnsupportedError(f"a column of {values.dtype} has no rows to pad", "give a list array")


def _with_first_level(rows: Array) -> Nested:
    count, size, *inner = rows.shape
    return rows.reshape(count * size, *inner), [np.arange(count + 1, dtype=np.int64) * size]


def _number_runs(content: Chunks) -> list[Runs] | None:
    """Return None unless the fast path takes every chunk."""
    parts = []
    for array in content.arrays:
        if (part := try_number_lists(content.schema, array)) is None:
            return None
        parts.append(part)
    if content.order is not None:
        ((values, starts, stops, _),) = parts
        return [Runs(values, starts[content.order], stops[content.order])]
    return parts


def _read_windows(content: Content) -> list[tuple[Nested, Array, Array]] | None:
    """Return for each chunk its elements, and where each row starts and stops in them."""
    if isinstance(content, Chunks):
        check_type(content.schema)
        parts = [(array, picks) for array, picks in content.parts() if len(picks)]
        views = [found for each in parts if (found := read_windows(content.schema, *each))]
        if views and len(views) == len(parts):
            return views
    if (chunks := _read_lists(content)) is None:
        return None
    return [((values, inner), outer[:-1], outer[1:]) for values, (outer, *inner) in chunks]


def read_runs(column: Any) -> list[Runs] | list[Array] | None:
    """Return a list column's rows as parts of one dtype, or as arrays if their inner sizes differ.

    Each row must be rectangular. None means that the rows are Python objects, or hold nothing that
    has a type, and that `to_list` gives them.
    """
    content = _open_column(column)
    if isinstance(content, Chunks) and (parts := _number_runs(content)):
        return parts
    if (windows := _read_windows(content)) is None:
        return None
    chunks, starts, stops = map(list, zip(*windows, strict=True))
    if chunks[0][0].dtype.kind == "O" and not any(values.size for values, _ in chunks):
        return None
    if not chunks[0][1]:
        # Each chunk of text has its own width.
        dtype = np.result_type(*{values.dtype for values, _ in chunks})
        return [Runs(values.astype(dtype, copy=False), *ends) for (values, _), *ends in windows]  # type: ignore[arg-type]
    # A chunk without elements cannot show how long inner lists are, so all become one.
    shifts = starts_of(np.array([len(levels[0]) - 1 for _, levels in chunks]))
    firsts, ends = (np.concatenate(list(map(np.add, each, shifts))) for each in (starts, stops))
    if (flat := as_axes(*(nested := join(chunks)))) is not None:
        return [Runs(flat, firsts, ends)]
    if (rows := rows_as_arrays(nested, firsts, ends)) is None:
        raise UnsupportedError("the inner lists of a row differ in length", RAGGED_INSIDE)
    return rows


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
    is_array = not isinstance(part, np.generic) and hasattr(type(part), "__array__")
    return read_data(part) if is_array else None


def _stack_rows(rows: list[Any]) -> Array:
    found = read_nested(rows, _read_part, Where("the column"))
    return _converted(found, choose_dtype([found]) or np.dtype(float))


def _converted(values: Array | Elements, dtype: np.dtype[Any]) -> Array:
    return convert(values, dtype, "exact", _read_part, lambda at: Where("row", at[:1]))


def _join_columns(columns: list[tuple[Any, Any]], table: Any) -> Array:
    if not columns:
        return np.empty((len(table) if hasattr(table, "__len__") else 0, 0))
    arrays = [_read_array(column) for _, column in columns]
    for (name, _), array in zip(columns, arrays, strict=True):
        if array.ndim != 1:
            raise UnsupportedError(
                f"column {quote(name)} holds lists", "pick a column of the table"
            )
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
    content = open_content(x)
    if isinstance(content, Table):
        if content.columns is None:
            raise UnsupportedError(f"{a_type(x)} with a format has only rows", "pick a column")
        return _join_columns(content.columns, x)
    if isinstance(content, Null):
        raise NullError(content.row)
    if isinstance(content, list) and set(map(type, content)) == {str}:
        return text_array(content, str)
    if not isinstance(content, Chunks):
        rows = unbox_rows(content)
        return _stack_rows(rows) if isinstance(rows, list) else np.asarray(rows)
    if (array := as_axes(*join(_read_chunks(content)))) is None:
        raise ShapeError(f"the lists of the {type(x).__name__} differ in length", "use pad_batch")
    return array if array.size or array.dtype.kind != "O" else np.empty(array.shape)


def read_array(x: Any) -> Array:
    """Return a rectangular column as an array, or a table as a matrix with its columns."""
    try:
        return _read_array(x)
    except NullError:
        raise UnsupportedError(
            f"the {type(x).__name__} has nulls", "replace or drop them first"
        ) from None


def read_template(x: Any) -> Array:
    """Return an array with the shape and dtype of `read_array`, unread if the type tells both."""
    content = open_content(x) if is_known_column(type(x)) else None
    if isinstance(content, Chunks) and content.schema.dictionary is None:
        dtype = BUFFER_DTYPES.get(content.schema.format)
        if dtype is not None and extension_of(content.schema) is None:
            return stand_in((sum(len(picks) for _, picks in content.parts()),), dtype)
    return read_array(x)


def read_columns(x: Any) -> dict[Any, Any] | None:
    """Return a table's columns by name. None means that `x` is no table, or has only rows."""
    content = None if is_known_column(type(x)) else open_content(x)
    if not isinstance(content, Table) or content.columns is None:
        return None
    columns = dict(content.columns)
    if len(columns) < len(content.columns):
        names = [name for name, _ in content.columns]
        repeated = next(name for name in columns if names.count(name) > 1)
        raise ShapeError(f"the table has several columns named {quote(repeated)}", "rename them")
    return columns


def read_numbers(x: Any) -> Array | None:
    """Return a column as an array, or None if its rows are uneven, have nulls or are no numbers."""
    content = open_content(x)
    if not isinstance(content, Chunks):
        return content if isinstance(content, np.ndarray) else None
    if not holds_only_numbers(content.schema):
        return None
    if content.order is None and any(may_have_nulls(content.schema, x) for x in content.arrays):
        return None
    try:
        return as_axes(*join(_read_chunks(content)))
    except NullError:
        return None


def read_nulls(x: Any) -> Array | None:
    """Return for each row whether it is null, or None if the column is not Arrow data."""
    content = open_content(x)
    if not (isinstance(content, Chunks) and content.arrays):
        return None
    return np.concatenate([null_rows(content.schema, *each) for each in content.parts()])


def _python_rows(schema: Any, array: Any, picks: Picks) -> list[Any]:
    """Return the rows, with None for each null one."""
    is_null = null_rows(schema, array, picks)
    try:
        rows = iter(
            python_rows(read_rows(schema, array, as_indices(picks)[~is_null], is_boxed=True))
        )
    except NullError:
        raise UnsupportedError("a row of the column has nulls", "replace them first") from None
    return [None if each else next(rows) for each in is_null]


def to_list(column: Any) -> list[Any]:
    """Return a column's rows as Python values. Nulls stay, as the column's library shows them."""
    if is_known_column(type(column)):
        for method in ("to_pylist", "to_list", "tolist"):
            if hasattr(column, method):
                return list(map(unbox_rows, getattr(column, method)()))
        return list(column)
    content = open_content(column)
    if not isinstance(content, Chunks):
        raise UnsupportedError(f"{a_type(column)} is a whole table", "pick a column")
    check_type(content.schema)
    return [row for each in content.parts() for row in _python_rows(content.schema, *each)]
