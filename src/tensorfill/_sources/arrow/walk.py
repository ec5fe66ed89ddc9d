"""One walk down an Arrow array of any encoding, which gathers its values and refuses its nulls.

Each layer passes on only the positions that its chosen rows use, so a null outside a slice, or in
an unused entry of a dictionary, does no harm. `schema` is nanoarrow's CSchema, and `array` its
CArray.
"""

from itertools import pairwise
from operator import methodcaller
from typing import Any, TypeAlias

import numpy as np

from tensorfill._dispatch.fast_paths import enabled
from tensorfill._dispatch.items import Runs
from tensorfill._errors import ShapeError, UnsupportedError
from tensorfill._sources.arrow.buffers import (
    INT32,
    INT64,
    Picks,
    as_indices,
    pick_bits,
    pick_numbers,
    read_buffer,
    shifted,
)
from tensorfill._sources.arrow.leaves import BUFFER_DTYPES, object_array, read_leaf
from tensorfill._sources.arrow.schemas import (
    BOOL8,
    FIXED_TENSOR,
    VARIABLE_TENSOR,
    Extension,
    extension_of,
)
from tensorfill._types import Array

# Flat values, and int64 offsets from 0 for each level of lists, outermost first. Innermost lists
# of a fixed size are axes of the values instead.
Nested: TypeAlias = tuple[Array, list[Array]]

_OFFSET_DTYPES = {"+l": INT32, "+L": INT64, "+m": INT32}
_VIEW_DTYPES = {"+vl": INT32, "+vL": INT64}
_DECREASING = "the offsets of an Arrow list array decrease"


class NullError(Exception):
    """A null was found. The arguments are its row, and its position in each enclosing list."""


def _child(array: Any, index: int = 0) -> Any:
    return None if array is None else array.child(index)


def check_sizes(sizes: Array) -> None:
    if sizes.min(initial=0) < 0:
        raise ShapeError(_DECREASING)


def _offsets_of(sizes: Array) -> Array:
    check_sizes(sizes)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def _gather(starts: Array, sizes: Array) -> tuple[Array, Picks]:
    """Return the offsets of the lists once joined, and the positions of their elements."""
    offsets = _offsets_of(sizes)
    gaps = starts - offsets[:-1]
    if len(gaps) and (gaps == gaps[0]).all():
        return offsets, shifted(range(offsets[-1]), int(gaps[0]))
    return offsets, np.repeat(gaps, sizes) + np.arange(offsets[-1])


def _list_elements(format: str, array: Any, picks: Picks) -> tuple[Array, Picks]:
    if format in _VIEW_DTYPES:
        dtype = _VIEW_DTYPES[format]
        return _gather(pick_numbers(array, 1, dtype, picks), pick_numbers(array, 2, dtype, picks))
    dtype = _OFFSET_DTYPES[format]
    if isinstance(picks, range) and picks:
        offsets = pick_numbers(array, 1, dtype, range(picks.start, picks.stop + 1)).astype(INT64)
        first, last = offsets.item(0), offsets.item(-1)
        if last < first:
            raise ShapeError(_DECREASING)
        return offsets - first if first else offsets, range(first, last)
    starts = pick_numbers(array, 1, dtype, picks)
    return _gather(starts, pick_numbers(array, 1, dtype, shifted(picks, 1)) - starts)


def _read_elements(schema: Any, array: Any, offsets: Array, picks: Picks, is_boxed: bool) -> Nested:
    """Read the child of a list array, and report a null by the row that holds it."""
    try:
        values, levels = read_rows(schema.child(0), _child(array), picks, is_boxed)
    except NullError as null:
        element, *inner = null.args
        row = int(np.searchsorted(offsets, element, "right")) - 1
        raise NullError(row, element - int(offsets[row]), *inner) from None
    if levels:  # Outermost offsets are checked where they are used, and inner ones here.
        check_sizes(np.diff(levels[0]))
    return values, levels


def _read_fixed_lists(schema: Any, array: Any, picks: Picks, size: int, is_boxed: bool) -> Nested:
    offsets = np.arange(len(picks) + 1, dtype=np.int64) * size
    rows = shifted(picks, array.offset) if len(picks) else range(0)
    if isinstance(rows, range):
        elements: Picks = range(rows.start * size, rows.stop * size)
    else:
        elements = (rows[:, None] * size + np.arange(size)).ravel()
    values, levels = _read_elements(schema, array, offsets, elements, is_boxed)
    if levels:
        return values, [offsets, *levels]
    return values.reshape(len(picks), size, *values.shape[1:]), []


def _runs_at(schema: Any, array: Any, picks: Picks) -> Picks:
    """Return which run each of the chosen rows of a run-end encoded array is in."""
    if not len(picks):
        return range(0)
    ends = array.child(0)
    run_ends = read_leaf(schema.child(0).format, ends, range(len(ends)))
    runs: Array = np.searchsorted(run_ends, as_indices(picks) + array.offset, "right")
    return runs


def _read_structs(schema: Any, array: Any, picks: Picks) -> Array:
    rows = shifted(picks, array.offset) if len(picks) else picks
    fields = {
        field.name: python_rows(read_rows(field, _child(array, index), rows, is_boxed=True))
        for index, field in enumerate(schema.children)
    }
    return object_array([{name: fields[name][i] for name in fields} for i in range(len(picks))])


def _read_storage(schema: Any, array: Any, picks: Picks, is_boxed: bool) -> Nested:
    format = schema.format
    if format in _OFFSET_DTYPES or format in _VIEW_DTYPES:
        offsets, elements = _list_elements(format, array, picks)
        values, levels = _read_elements(schema, array, offsets, elements, is_boxed)
        return values, [offsets, *levels]
    if schema.dictionary is not None:
        entries = pick_numbers(array, 1, BUFFER_DTYPES[format], picks).astype(INT64)
        dictionary = None if array is None else array.dictionary
        return read_rows(schema.dictionary, dictionary, entries, is_boxed)
    if format[0] != "+":
        return read_leaf(format, array, picks, is_boxed), []
    if format.startswith("+w:"):
        return _read_fixed_lists(schema, array, picks, int(format[3:]), is_boxed)
    if format == "+r":
        return read_rows(
            schema.child(1), _child(array, 1), _runs_at(schema, array, picks), is_boxed
        )
    if format == "+s":
        return _read_structs(schema, array, picks), []
    raise UnsupportedError("an Arrow union has no one dtype", "pick one of its members")


def _apply_extension(extension: Extension, values: Array) -> Array:
    """Return the values as their extension type means them. Some mean just what they store."""
    if extension.name == BOOL8:
        return values.astype(bool)
    if extension.name == FIXED_TENSOR:
        parameters = extension.parameters()
        order = parameters.get("permutation") or range(len(parameters["shape"]))
        tensors = values.reshape(len(values), *parameters["shape"])
        return tensors.transpose(0, *(axis + 1 for axis in order))
    return values


def _read_variable_tensors(schema: Any, array: Any, picks: Picks, extension: Extension) -> Nested:
    """Each row is a struct of flat data and a shape. An axis becomes a level of lists."""
    rows = shifted(picks, array.offset) if len(picks) else picks
    fields = {
        field.name: read_rows(field, _child(array, index), rows)
        for index, field in enumerate(schema.children)
    }
    (values, (bounds,)), shapes = fields["data"], fields["shape"][0].astype(INT64)
    if shapes.min(initial=0) < 0 or (shapes.prod(1, dtype=float) != np.diff(bounds)).any():
        raise ShapeError("the shape of an Arrow tensor does not match its data")
    if (order := extension.parameters().get("permutation")) and len(values):
        tensors = views_of(values, bounds[:-1], bounds[1:], shapes)
        values = np.concatenate(list(map(methodcaller("transpose", order), tensors)), axis=None)
    levels, counts = [], np.ones(len(shapes), INT64)
    for sizes in shapes.T[order or slice(None)]:
        levels.append(_offsets_of(sizes.repeat(counts)))
        counts = counts * sizes
    return values, levels


def views_of(values: Array, starts: Array, stops: Array, shapes: Array) -> list[Array]:
    """Return slices of the values, each in its own shape. The loops are `map`'s, and so in C."""
    parts = map(values.__getitem__, map(slice, starts.tolist(), stops.tolist()))
    return list(map(np.ndarray.reshape, parts, shapes.tolist()))


def _check_picks(array: Any, picks: Picks) -> None:
    """Refuse offsets and indices that would read outside the array's buffers."""
    ends = (picks.start, picks.stop - 1) if isinstance(picks, range) else (picks.min(), picks.max())
    if ends[0] < 0 or ends[1] >= len(array):
        raise ShapeError(f"Arrow offsets or indices point outside their {len(array)} values")


def first_null(schema: Any, array: Any, picks: Picks) -> int | None:
    """Return which of the chosen rows is the first that is null itself, or None."""
    if schema.format == "n":
        return 0
    # A count of -1 means unknown. Runs and unions keep their nulls in their children.
    if not array.null_count or schema.format.startswith(("+r", "+u")) or not array.buffers[0]:
        return None
    is_valid = pick_bits(array, 0, picks)
    return None if is_valid.all() else int(is_valid.argmin())


def null_rows(schema: Any, array: Any, picks: Picks) -> Array:
    """Return for each of the chosen rows whether it is null itself, whatever it encloses."""
    is_null = np.full(len(picks), schema.format == "n")
    if not len(picks) or schema.format == "n":
        return is_null
    _check_picks(array, picks)
    if schema.format == "+r":
        return null_rows(schema.child(1), array.child(1), _runs_at(schema, array, picks))
    if first_null(schema, array, picks) is not None:
        is_null = pick_bits(array, 0, picks) == 0
    if schema.dictionary is not None:
        entries = pick_numbers(array, 1, BUFFER_DTYPES[schema.format], picks)[~is_null]
        is_null[~is_null] = null_rows(schema.dictionary, array.dictionary, entries.astype(INT64))
    return is_null


def may_have_nulls(schema: Any, array: Any) -> bool:
    """Return whether there is a null at any depth, in the array's slice or outside it."""
    if len(array) and first_null(schema, array, range(len(array))) is not None:
        return True
    if schema.dictionary is not None:
        return may_have_nulls(schema.dictionary, array.dictionary)
    return any(map(may_have_nulls, schema.children, array.children))


def read_rows(schema: Any, array: Any, picks: Picks, is_boxed: bool = False) -> Nested:
    """Return the chosen rows, or raise NullError if any has a null at any depth.

    The caller has passed the type through `check_type`. With `is_boxed`, text comes as objects.
    """
    if len(picks):
        _check_picks(array, picks)
        if (null := first_null(schema, array, picks)) is not None:
            raise NullError(null)
    extension = extension_of(schema)
    if extension is not None and extension.name == VARIABLE_TENSOR:
        return _read_variable_tensors(schema, array, picks, extension)
    values, levels = _read_storage(schema, array, picks, is_boxed)
    return values if extension is None else _apply_extension(extension, values), levels


def read_windows(schema: Any, array: Any, picks: Picks) -> tuple[Nested, Array, Array] | None:
    """Return a list view's elements, each once, and where the chosen rows start and stop in them.

    Its rows may overlap, so end to end they can be far larger than the column. None means that the
    type is no list view, or that there is a null, which `read_rows` will place.
    """
    if schema.format not in _VIEW_DTYPES or not len(picks):
        return None
    _check_picks(array, picks)
    if first_null(schema, array, picks) is not None:
        return None
    dtype = _VIEW_DTYPES[schema.format]
    starts, sizes = (pick_numbers(array, at, dtype, picks).astype(INT64) for at in (1, 2))
    check_sizes(sizes)
    starts[sizes == 0] = 0
    # In the order of their starts, each row adds what no earlier one has reached.
    order = starts.argsort(kind="stable")
    reached = np.maximum.accumulate((starts + sizes)[order])
    firsts = np.maximum(starts[order], np.concatenate([starts[order[:1]], reached[:-1]]))
    offsets, elements = _gather(firsts, reached - firsts)
    starts[order] += offsets[:-1] - firsts
    try:
        nested = read_rows(schema.child(0), array.child(0), elements)
    except NullError:
        return None
    return nested, starts, starts + sizes


def try_number_lists(schema: Any, array: Any) -> Runs | None:
    """Return lists of numbers without nulls, or else None.

    Token ids come in this form, and `read_rows` would add a tenth to the time of padding them.
    The caller checks the starts and stops.
    """
    offset_dtype = _OFFSET_DTYPES.get(schema.format)
    if offset_dtype is None or array.null_count or not array.length or "read" not in enabled:
        return None
    if schema.metadata and extension_of(schema) is not None:
        return None
    element, child = schema.child(0), array.child(0)
    dtype = BUFFER_DTYPES.get(element.format)
    if dtype is None or child.null_count or element.dictionary is not None or element.metadata:
        return None
    first, start = array.offset, child.offset
    offsets = read_buffer(array, 1, offset_dtype, first, first + array.length + 1).astype(INT64)
    values = read_buffer(child, 1, dtype, start, start + child.length)
    return Runs(values, offsets[:-1], offsets[1:])


def python_rows(nested: Nested) -> list[Any]:
    values, levels = nested
    # `tolist` would turn a time in nanoseconds into a bare int.
    rows: list[Any] = list(values) if values.dtype.name.endswith("[ns]") else values.tolist()
    for offsets in reversed(levels):
        rows = [rows[start:stop] for start, stop in pairwise(offsets.tolist())]
    return rows
