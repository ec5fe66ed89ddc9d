"""One field of all samples: reading its values, and combining them into a tensor."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from tensorfill._batch.converting import choose_batch_dtype
from tensorfill._batch.nested_padding import pad_nested
from tensorfill._batch.nesting import NestedItems, read_items, reshaped
from tensorfill._batch.options import PadOptions
from tensorfill._batch.planning import plan_packing, plan_padding
from tensorfill._batch.reading import BatchItems
from tensorfill._batch.result import Batch
from tensorfill._batch.writing import assemble
from tensorfill._collate.field import Rule
from tensorfill._collate.samples import Path, as_list
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.items import Runs
from tensorfill._dispatch.select import find_backend
from tensorfill._errors import ShapeError, TensorfillError, UnsupportedError, a_type
from tensorfill._geometry.shapes import MAX_RANK
from tensorfill._types import Cast, DType
from tensorfill._values.formats import format_of

# Given the dtype that a field's elements choose, the one that it gets if none was asked for.
DTypePolicy = Callable[[DType], DType]


def pad_items(
    items: BatchItems | NestedItems,
    layout: PadOptions,
    value: Any,
    dtype: DType | None,
    cast: Cast,
    destination: Destination,
) -> Batch[Any]:
    if isinstance(items, NestedItems):
        return pad_nested(items, layout, value, dtype, cast, destination)
    placement = plan_padding(items, layout)
    values = assemble(items, placement, value, dtype, cast, destination)
    return Batch(values, placement, layout.has_columns, destination)


class Column:
    """One field of all samples.

    All columns are read before any is written, because one tensor decides the kind of all.
    """

    __slots__ = ("batch", "items", "path", "rows", "rule")
    batch: Batch[Any]  # Of a padded field, once it is written.

    def __init__(self, given: Any, rule: Rule, path: Path) -> None:
        self.rule, self.path = rule, path
        self.rows: list[Any] = []
        self.items: BatchItems | NestedItems | None = None
        if type(given) is not list and isinstance(given, Mapping):
            raise UnsupportedError("it is a mapping of columns; give it a mapping in fill_values")
        if rule.combine == "pad":
            self.items = read_items(given, rule.dtype, rule.layout)
        elif rule.combine == "concatenate":
            self.items = BatchItems(given, rule.dtype)
        elif rule.combine == "list":
            self.rows = as_list(given)
        else:
            self.items = _read_typed(given)
            if self.items is None:
                self.rows = as_list(given)
                self.items = _read_numbers(self.rows)
            if self.items is None and rule.combine == "stack":
                self.items = _refuse_stacking(self.rows)

    def __len__(self) -> int:
        if isinstance(self.items, NestedItems):
            return len(self.items.levels[0])
        return len(self.rows if self.items is None else self.items)

    def write(self, destination: Destination, policy: DTypePolicy | None) -> Any:
        rule, items = self.rule, self.items
        if items is None:
            return self.rows
        dtype = rule.dtype
        if dtype is None and (policy is not None or rule.combine != "pad"):
            flat = items.leaves if isinstance(items, NestedItems) else items
            found = choose_batch_dtype(flat, rule.fill_value if rule.combine == "pad" else None)
            if found is not None:
                # Python's numbers are 64 bits wide, which JAX may not take.
                wanted = destination.backend._dtype_for(policy(found) if policy else found)
                dtype = None if wanted == found else wanted
        if rule.combine == "pad":
            self.batch = pad_items(
                items, rule.layout, rule.fill_value, dtype, rule.cast, destination
            )
            return self.batch.values
        assert isinstance(items, BatchItems)
        if rule.combine == "concatenate":
            placement = plan_packing(items, None, 1, 1, "in_order", "raise")
            shape = placement.shape[1:]
        else:
            shape = _stacked_shape(items)
            placement = plan_padding(items, rule.layout)
        # No padding is written, and every number format has a 1.
        return reshaped(assemble(items, placement, 1, dtype, rule.cast, destination), shape)


def _with_axis(value: Any) -> Any:
    """With a leading axis of one, numbers and tensors stack alike."""
    backend = None if isinstance(value, np.ndarray) else find_backend(value)
    return value[None, ...] if backend is not None and backend._takes_symbolic_sizes else [value]


def _starts_with_text(value: Any) -> bool:
    for _ in range(MAX_RANK):
        if not (isinstance(value, list | tuple) and value):
            break
        value = value[0]
    return isinstance(value, str | bytes | bytearray | Mapping)


def _read_typed(column: Any) -> BatchItems | None:
    """Read an even column of numbers whole, since Python's rows of an Arrow one lose its dtype."""
    backend = find_backend(column)
    if backend is None or backend._has_own_result_type:
        return None
    try:
        array = backend.to_numpy(column)
    except TensorfillError:  # Its rows are passed on, or show which sample is wrong.
        return None
    if not (array.size and format_of(array.dtype)):
        return None
    # A column of structs may be read as a matrix, but its rows are mappings.
    if array.ndim == 2 and isinstance(column, Iterable) and _starts_with_text(next(iter(column))):
        return None
    bounds = np.arange(len(array) + 1)
    return BatchItems([Runs(array, bounds[:-1], bounds[1:])])


def _read_numbers(rows: list[Any]) -> BatchItems | None:
    """None unless the rows hold numbers and nothing else."""
    if any(map(_starts_with_text, rows)):  # Such lists need not be rectangular.
        return None
    items = BatchItems(list(map(_with_axis, rows)), None)
    try:
        dtype = choose_batch_dtype(items, None)
    except UnsupportedError:  # Numbers and text have no dtype in common.
        return None
    return items if dtype is not None and format_of(dtype) else None


def _refuse_stacking(rows: list[Any]) -> BatchItems:
    """Raise for the first row that is not of numbers. Rows without elements can be stacked."""
    for index, row in enumerate(rows):
        if _read_numbers([row]) is None and not (isinstance(row, list | tuple) and not row):
            raise UnsupportedError(
                f"item {index} is {a_type(row)}, and only numbers are stacked; "
                "combine='list' passes it on"
            )
    return BatchItems([[row] for row in rows])


def _stacked_shape(items: BatchItems) -> tuple[int, ...]:
    shapes = [shape[1:] for shape in items.shapes()]
    for index, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ShapeError(
                f"sample {index} has shape {shape} and sample 0 has {shapes[0]}, and there is no "
                "pad value for it; add one to fill_values, or if it is a mask, name it in masks"
            )
    return (len(shapes), *shapes[0]) if shapes else (0,)
