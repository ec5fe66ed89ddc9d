"""The items of a batch, in whichever form they come, as one native table."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorfill._errors import ShapeError, UnsupportedError, quote
from tensorfill._geometry.regions import repeated
from tensorfill._interop import adapter_for, find_adapter, interop_module, is_instance, read_tensor
from tensorfill._interop.base import Adapter
from tensorfill._native import ItemTable
from tensorfill._ops.ragged import Ragged
from tensorfill._types import Array, DType
from tensorfill._values.nested import Elements, read_nested

# The dtype of a placeholder for a list whose elements the native reader does not know.
LOOSE = np.dtype([("loose", "u1")])


def _placeholder(adapter: Adapter, tensor: Any) -> Array:
    """Gives the table a shape and a dtype, for elements that no CPU kernel will read."""
    return repeated(np.empty((), adapter.dtype(tensor)), adapter.shape(tensor))


def shapes_of(table: ItemTable, rank: int) -> Array:
    """A row for each item. An empty list's is zeros."""
    return table.lengths(tuple((axis, 2**62, 0, False) for axis in range(rank)))


class BatchItems:
    """`table` has every item. Those that the CPU kernel cannot read stand there as placeholders."""

    # The first tensor that is not a NumPy array; it decides the kind of the result.
    model: Any = None
    # Flat storage, as ItemTable.from_runs takes it; or else the items, as they were at the start.
    segments: Sequence[tuple[Array, Array, Array]] = ()
    run_axis = 0
    _items: Sequence[Any] = ()
    # Flat storage that only torch can read: the tensor, its ragged axis, and the items' starts.
    torch_runs: tuple[Any, int, Array] | None = None

    # Whether every item is in torch_items, with one dtype on one device.
    are_alike = False

    def __init__(self, items: Any, dtype: DType | None) -> None:
        self.loose: dict[int, Elements] = {}  # Lists that need the Python rule.
        self.torch_items: dict[int, Any] = {}
        self._has_records = dtype is not None and dtype.names is not None
        self.table = self._read(items)
        if self.model is None:
            self.model = self.table.first_tensor()

    @property
    def needs_torch(self) -> bool:
        return bool(self.torch_items or self.torch_runs)

    def _read(self, items: Any) -> ItemTable:
        if type(items) not in (list, tuple) and (table := self._read_storage(items)) is not None:
            return table
        if type(items) in (list, tuple) and items and type(items[0]) not in (list, np.ndarray):
            table = self._read_alike_tensors(items)
            if table is not None:
                return table
        self._items = tuple(items)
        return self._table_of(self._items)

    def _table_of(self, items: Sequence[Any]) -> ItemTable:
        if self._has_records:  # The native reader would take a record's tuple for an axis.
            items = [self._to_array(item, index) for index, item in enumerate(items)]
        return ItemTable.from_sequence(items, self._to_array)

    def _read_storage(self, items: Any) -> ItemTable | None:
        """None for an ordinary iterable."""
        if isinstance(items, Ragged):
            offsets = items.offsets[-1]
            return self._read_runs(items.values, 0, offsets[:-1], offsets[1:])
        if is_instance(items, "pyarrow", "Array") or is_instance(items, "pyarrow", "ChunkedArray"):
            segments = importlib.import_module("tensorfill._backends.arrow.columns").read_segments(
                items
            )
            if segments is None:
                return self._read([()] * len(items))
            self.segments = segments
            return ItemTable.from_runs(segments, 0)
        if is_instance(items, "torch", "Tensor") and items.is_nested:
            runs = interop_module("torch").jagged_runs(items)
            return self._read(items.unbind()) if runs is None else self._read_runs(*runs)
        is_iterable = isinstance(items, Iterable) or hasattr(items, "__getitem__")
        if (
            isinstance(items, str | bytes | Mapping)
            or not is_iterable
            or not getattr(items, "ndim", 1)
        ):
            raise UnsupportedError(
                f"items is a {type(items).__name__}; give an iterable of lists, arrays or "
                "tensors (Collator takes dicts)"
            )
        return None

    def _read_alike_tensors(self, items: Sequence[Any]) -> ItemTable | None:
        """For torch's operations, with no call for each item. None if that is not for them."""
        adapter = find_adapter(items[0])
        if adapter is None or adapter.name != "torch" or adapter.pad_source(items[0]) is not None:
            return None
        if (table := ItemTable.from_alike_tensors(items)) is None:
            if (shapes := interop_module("torch").shapes_if_alike(items)) is None:
                return None
            largest = repeated(np.empty((), adapter.dtype(items[0])), tuple(shapes.max(axis=0)))
            table = ItemTable.from_corners(largest, shapes)
        self.model, self.torch_items, self.are_alike = items[0], dict(enumerate(items)), True
        return table

    def _host_array(self, adapter: Adapter, tensor: Any) -> Array | None:
        if self.model is None and adapter.name != "numpy":
            self.model = tensor
        return adapter.pad_source(tensor) if adapter.name == "torch" else adapter.to_host(tensor)

    def _read_runs(self, tensor: Any, axis: int, starts: Array, stops: Array) -> ItemTable:
        adapter = adapter_for(tensor)
        array = self._host_array(adapter, tensor)
        if array is None:
            self.torch_runs = tensor, axis, starts
            array = _placeholder(adapter, tensor)
        self.segments, self.run_axis = [(array, starts, stops)], axis
        if len(starts) and not (
            starts.min() >= 0 and stops.max() <= array.shape[axis] and (starts <= stops).all()
        ):
            raise ShapeError(f"the offsets do not fit the {array.shape[axis]} rows of the values")
        return ItemTable.from_runs([(array, starts, stops)], axis)

    def _to_array(self, item: Any, index: int) -> Array:
        adapter = find_adapter(item)
        array = None if adapter is None else self._host_array(adapter, item)
        if adapter is None:
            found = self.loose.get(index) or self._read_list(item, index)
            if isinstance(found, Elements):
                self.loose[index] = found
                found = repeated(np.zeros((), LOOSE), found.shape)
            array = found
        elif array is None:
            self.torch_items[index] = item
            array = _placeholder(adapter, item)
        if array.ndim == 0:
            raise ShapeError(
                f"item {index} is {quote(item)}, which has no axis to pad; "
                "each item is a list, an array or a tensor"
            )
        return array

    def _read_list(self, item: Any, index: int) -> Array | Elements:
        def read_part(part: Any) -> Array | None:
            if (adapter := find_adapter(part)) is None:
                return None
            if (array := self._host_array(adapter, part)) is None:
                raise UnsupportedError(
                    f"item {index} is a list of tensors in autograd or on a device; "
                    "make it one tensor with torch.stack"
                )
            return array

        try:
            return read_nested(item, read_part, tuples_are_elements=self._has_records)
        except ShapeError as error:
            raise ShapeError(f"item {index} {error}") from None

    def elements(self, index: int) -> Array | Elements:
        if index in self.loose:
            return self.loose[index]
        # From the item itself: a tensor's memory may have moved since the table was made.
        item = self.torch_items.get(index, self._items[index] if self._items else None)
        if item is None:
            item = self.table.item(index)
        array = read_tensor(item)
        return self._read_list(item, index) if array is None else array

    def table_with(self, replacements: dict[int, Array]) -> ItemTable:
        """A new table. An element's own code, such as __index__, may have changed any item."""
        items = list(self._items or map(self.table.item, range(len(self.table))))
        for index, array in replacements.items():
            items[index] = array
        table = self._table_of(items)
        rank, kept = self.table.summary()[1], np.ones(len(items), bool)
        kept[list(replacements)] = False
        if table.summary()[1] != rank or not np.array_equal(
            shapes_of(table, rank)[kept], shapes_of(self.table, rank)[kept]
        ):
            raise ShapeError("an item changed its shape while the batch was being read")
        return table
