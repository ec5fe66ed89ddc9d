"""One field of all samples: reading its values, and combining them into a tensor."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tensorfill._batch import (
    DEFAULT_PAD,
    Batch,
    Items,
    Ragged,
    choose_batch_dtype,
    has_number_dtype,
    join_items,
    pad_items,
    read_flat_items,
    read_items,
    read_rows_of,
    stack_items,
)
from tensorfill._collate.field import Rule
from tensorfill._collate.samples import as_list, without_missing
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.owner import Source
from tensorfill._dispatch.select import find_owner
from tensorfill._errors import FieldPath, ShapeError, UnsupportedError, Where, a_type
from tensorfill._types import DType
from tensorfill._values.formats import format_of
from tensorfill._values.nested import first_element

# Given the dtype that a field's elements choose, the one that it gets if none was asked for.
DTypePolicy = Callable[[DType], DType]


class Column:
    """One field of all samples.

    All columns are read before any is written, because one tensor decides the kind of all.
    """

    __slots__ = ("_dropped", "batch", "items", "path", "rows", "rule")
    batch: Batch[Any]  # Of a padded field, once it is written.

    def __init__(self, given: Any, rule: Rule, path: FieldPath, is_optional: bool = False) -> None:
        self.rule, self.path, self._dropped = rule, path, 0
        self.rows: list[Any] = []
        self.items: Items | None = None
        if type(given) is not list and isinstance(given, Mapping):
            raise UnsupportedError("it is a mapping of columns", "give it a mapping in fill_values")
        if rule.combine == "pad":
            self.items = read_items(given, rule.dtype, rule.padding)
        elif rule.combine == "concatenate":
            present = without_missing(given) if is_optional else given
            self._dropped = 0 if present is given else len(given) - len(present)
            self.items = read_flat_items(present, rule.dtype)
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
        return len(self.rows) if self.items is None else self.items.item_count() + self._dropped

    def add_rows(self, rows: int) -> None:
        """Give the field empty rows up to this count, if it is padded or stacked."""
        rule = self.rule
        if self.items is None or rule.combine == "concatenate":
            return
        if rule.combine is None or (rule.combine == "stack" and rule.fill_value is DEFAULT_PAD):
            raise ShapeError(
                "rows adds empty rows, and there is no pad value for them",
                "name it in fill_values with one, as in Field(-100, combine='stack')",
            )
        self.rule = rule._replace(padding=rule.padding._replace(rows=rows))

    def write(self, destination: Destination, policy: DTypePolicy | None) -> Any:
        rule, items = self.rule, self.items
        if items is None:
            return self.rows
        dtype = rule.dtype
        is_adjusted = dtype is None and (policy is not None or rule.combine != "pad")
        if is_adjusted and (found := choose_batch_dtype(items)) is not None:
            # Python's numbers are 64 bits wide, which JAX may not take.
            wanted = destination.kind.dtype_for(policy(found) if policy else found)
            dtype = None if wanted == found else wanted
        if rule.combine == "pad":
            value = rule.fill_value
            self.batch = pad_items(items, rule.padding, value, dtype, rule.cast, destination)
            return self.batch.values
        if rule.combine == "concatenate":
            return join_items(items, dtype, rule.cast, destination)
        advice = "add one to fill_values, or if it is a mask, name it in masks"
        rows = rule.padding.rows
        assert not isinstance(rows, tuple)
        return stack_items(items, dtype, rule.cast, destination, advice, rows, rule.fill_value)


def holds_scalars(column: Any) -> bool:
    """Whether the first sample's value is a number, or a tensor without an axis."""
    if isinstance(column, Mapping | Ragged):
        return False
    if isinstance(owner := find_owner(column), Source) and (typed := _read_typed(column)):
        return len(typed.largest or ()) == 1
    first = next(iter(column if owner is None else owner.rows(column)), None)
    return isinstance(first, int | float | complex) or getattr(first, "ndim", None) == 0


def _with_axis(value: Any) -> Any:
    """With a leading axis of one, numbers and tensors stack alike."""
    owner = None if isinstance(value, np.ndarray) else find_owner(value)
    return value[None, ...] if owner is not None and owner.tracing.has_symbolic_sizes else [value]


def _starts_with_text(value: Any) -> bool:
    first = first_element(value)
    return first is not None and isinstance(first[0], str | bytes | bytearray | Mapping)


def _read_typed(column: Any) -> Items | None:
    """Read an even column of numbers whole, since Python's rows of an Arrow one lose its dtype."""
    array = owner.numbers(column) if isinstance(owner := find_owner(column), Source) else None
    is_numbers = array is not None and array.size and array.ndim and format_of(array.dtype)
    return read_rows_of(array) if array is not None and is_numbers else None


def _read_numbers(rows: list[Any]) -> Items | None:
    """None unless the rows hold numbers and nothing else."""
    if any(map(_starts_with_text, rows)):  # Such lists need not be rectangular.
        return None
    items = read_flat_items(list(map(_with_axis, rows)))
    return items if has_number_dtype(items) else None


def _refuse_stacking(rows: list[Any]) -> Items:
    """Raise for the first row that is not of numbers. Rows without elements can be stacked."""
    for index, row in enumerate(rows):
        if _read_numbers([row]) is None and not (isinstance(row, list | tuple) and not row):
            raise UnsupportedError(
                f"is {a_type(row)}, and only numbers are stacked",
                "combine='list' passes it on",
                where=Where("item", (index,)),
            )
    return read_flat_items([[row] for row in rows])
