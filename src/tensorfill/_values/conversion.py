"""From values to an array of the target's dtype. Past this point there are only bytes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._errors import Advice, FillValueError, UnsupportedError, Where, a_type, about, quote
from tensorfill._geometry.regions import without_repeats
from tensorfill._geometry.shapes import check_broadcast
from tensorfill._types import Array, Cast, DType, Shape
from tensorfill._values.bulk import convert_in_bulk
from tensorfill._values.dtypes import has_holes
from tensorfill._values.encoding import encode_item
from tensorfill._values.formats import ComplexFormat, FloatFormat, IntegerFormat, format_of
from tensorfill._values.inference import choose_dtype, close_dtype, is_open
from tensorfill._values.nested import Elements, ReadTensor, read_nested
from tensorfill._values.rounding import check_cast
from tensorfill._values.symbols import Scaled

# Given an element's position, a namer says where an error about that element lies.
Namer = Callable[[Shape], Where]


def in_argument(name: str) -> Namer:
    return lambda position: Where(name, position=position)


def encode(
    value: Any,
    dtype: DType | None,
    cast: Cast,
    read_tensor: ReadTensor,
    name: str = "fill_value",
    *,
    shape: Shape | None = None,
) -> Array:
    """Return the value as an array of `dtype`, or of the dtype that its elements choose.

    One element gives a 0-d array. The result may share memory with `value`. A value that does not
    broadcast to `shape` is refused before its elements are read.
    """
    check_cast(cast)
    return _encode(value, dtype, cast, read_tensor, name, shape)


def _encode(
    value: Any,
    dtype: DType | None,
    cast: Cast,
    read_tensor: ReadTensor,
    name: str,
    shape: Shape | None = None,
) -> Array:
    if dtype is not None and dtype.kind == "O":
        return Elements((), [value]).as_objects()
    values = read_nested(
        value.value if isinstance(value, Scaled) else value,
        read_tensor,
        Where(name),
        tuples_are_elements=dtype is not None and dtype.names is not None,
        broadcast_to=shape,
    )
    if isinstance(value, Scaled):
        values = Elements(values.shape, [value._with_value(each) for each in values.flat])
    if dtype is None:
        dtype = choose_dtype([values]) or np.dtype(float)
        if dtype.kind == "O" and isinstance(values, Elements):
            _refuse_unread_arrays(values, name)
    elif is_open(dtype):
        dtype = close_dtype(dtype, [values])
    if not isinstance(values, Elements) and values.size == 1:
        values = Elements(values.shape, [values.reshape(())[()]])
    encoded = convert(values, dtype, cast, read_tensor, in_argument(name))
    return encoded.reshape(()) if encoded.size == 1 else encoded


def _refuse_unread_arrays(values: Elements, name: str) -> None:
    """An array that has no way to be read, as a sparse one, is hardly meant as one element."""
    for each in {type(each): each for each in values.flat}.values():
        if hasattr(type(each), "shape") and not isinstance(each, np.generic):
            raise UnsupportedError(
                f"holds {a_type(each)}, which cannot be read as an array",
                "make it a dense NumPy array",
                Advice("pass dtype=object to store it as one element", "dtype"),
                where=Where(name),
            )


def fit_value(value: Array, shape: Shape, name: str = "fill_value") -> Array:
    """Check that the value broadcasts to `shape`, and drop its leading axes of one element."""
    while value.ndim and value.shape[0] == 1:
        value = value[0, ...]
    check_broadcast(value.shape, shape, name)
    return value


def convert(
    values: Array | Elements, dtype: DType, cast: Cast, read_tensor: ReadTensor, name: Namer
) -> Array:
    """Convert every element as `cast` allows. An array of `dtype` is returned as it is."""
    if isinstance(values, Elements):
        if dtype.kind == "O":
            return values.as_objects()
        return _convert_each(values.flat, values.shape, dtype, cast, read_tensor, name)

    source = values.dtype
    if source == dtype and not has_holes(dtype):
        return values
    if (own := without_repeats(values)).size < values.size:
        return np.broadcast_to(convert(own, dtype, cast, read_tensor, name), values.shape)
    if dtype.kind == "O":
        return _times_as_objects(values) if source.kind in "mM" else values.astype(dtype)
    if source.names is None and source.kind != "T" and not source.isnative:
        values = values.byteswap().view(source.newbyteorder("="))
        return convert(values, dtype, cast, read_tensor, name)
    if dtype.names is not None and source.names is not None and source.names == dtype.names:
        records = np.zeros(values.shape, dtype)
        if all(source[field].shape == dtype[field].shape for field in dtype.names):
            for field in dtype.names:
                records[field] = convert(values[field], dtype[field].base, cast, read_tensor, name)
            return records
    match format_of(source), format_of(dtype):
        case ComplexFormat(from_part), ComplexFormat(to_part) if dtype.isnative:
            pairs = values.copy()[..., None].view(from_part)
            parts = convert(pairs, to_part, cast, read_tensor, lambda at: name(at[:-1]))
            return parts.view(dtype).reshape(values.shape)
        case ComplexFormat(from_part), IntegerFormat() | FloatFormat():
            pairs = values.copy()[..., None].view(from_part)
            if not pairs[..., 1:].view(np.uint8).any():
                return convert(pairs[..., 0], dtype, cast, read_tensor, name)
    flat = values.ravel().tolist() if source.kind == "O" else values.reshape(-1)
    return _convert_each(flat, values.shape, dtype, cast, read_tensor, name)


def _times_as_objects(times: Array) -> Array:
    """Return Python's dates and durations, and NumPy's scalars for those that Python cannot hold.

    NumPy's own cast makes bare ints of nanoseconds, of months, and of dates past the year 9999.
    """
    objects = times.astype(object, order="C")
    flat, scalars = objects.reshape(-1), times.reshape(-1)
    for index, each in enumerate(flat):
        if type(each) is int:
            flat[index] = scalars[index]
    return objects


def _convert_each(
    flat: Array | list[Any],
    shape: Shape,
    dtype: DType,
    cast: Cast,
    read_tensor: ReadTensor,
    name: Namer,
) -> Array:
    if (converted := convert_in_bulk(flat, dtype, cast)) is not None:
        return converted.reshape(shape)
    is_swapped_number = not dtype.isnative and format_of(dtype) is not None
    result = np.zeros(len(flat), dtype.newbyteorder("=") if is_swapped_number else dtype)
    index = -1
    while (index := _native.convert(result, flat, cast, index + 1)) < len(flat):
        element = flat[index]
        try:
            if dtype.names is None:
                result[index, ...] = encode_item(element, result.dtype, cast)
            else:
                _store_record(result[index, ...], element, cast, read_tensor)
        except FillValueError as error:
            position = tuple(map(int, np.unravel_index(index, shape))) if shape else ()
            about(error, name(position)._replace(element=quote(element)))
            raise
    return (result.byteswap().view(dtype) if is_swapped_number else result).reshape(shape)


def _store_record(record: Array, value: Any, cast: Cast, read_tensor: ReadTensor) -> None:
    """A tuple or a record gives the fields in order; anything else goes into every field."""
    names = record.dtype.names or ()
    if isinstance(value, np.void) and value.dtype.names is not None:
        if value.dtype.names != names and set(value.dtype.names) == set(names):
            raise FillValueError(f"has the fields {names} in another order", "reorder them first")
        value = tuple(value[field] for field in value.dtype.names)
    fields = value if isinstance(value, tuple) else (value,) * len(names)
    if len(fields) != len(names):
        raise FillValueError(f"has {len(fields)} fields, and the dtype {len(names)}: {names}")
    for field, given in zip(names, fields, strict=True):
        target = record[field]
        encoded = _encode(given, target.dtype, cast, read_tensor, f"fails in field {field!r}:")
        if encoded.dtype != target.dtype and is_open(target.dtype):
            raise FillValueError(
                f"fails in field {field!r}: {target.dtype} has no size or unit",
                f"use {encoded.dtype}",
            )
        target[...] = fit_value(encoded, target.shape, f"field {field!r}")
