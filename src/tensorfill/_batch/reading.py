"""Reading the items of a batch, in whichever form they come, into one native table."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tensorfill._batch.ragged import Ragged
from tensorfill._dispatch.items import RAGGED_INSIDE, Items, Runs
from tensorfill._dispatch.select import backend_of, find_backend, host, read_tensor
from tensorfill._errors import ShapeError, UnsupportedError, a_type, quote
from tensorfill._geometry.regions import repeated
from tensorfill._geometry.shapes import is_concrete
from tensorfill._native import ItemTable
from tensorfill._types import Array, DType, Shape
from tensorfill._values.nested import Elements, read_nested, unbox_rows
from tensorfill._values.ranges import join_ranges

# The dtype of the stand-in for a list whose elements the native table cannot read.
UNREAD = np.dtype([("unread", "u1")])


def _stand_in(shape: Shape, dtype: DType) -> Array:
    """Gives the table a shape and a dtype, for elements that it will not read."""
    return repeated(np.zeros((), dtype), shape)


class BatchItems(Items):
    """`tensors` holds lists of numbers, NumPy arrays, Elements, and tensors of other kinds."""

    # The first tensor that is not a NumPy array. It decides the kind of the result.
    template: Any = None
    # The back end that must place the items, or None if the CPU's kernel can read them all.
    backend: Any = None
    # The largest size on each axis: () if no item has a rank, and None if their ranks differ.
    largest: Shape | None
    # Every item's shape, if a tracer has made some size symbolic.
    traced_shapes: Sequence[Shape] = ()
    # Whether the table read every item itself, so that none has code of its own to run later.
    runs_no_user_code = False
    _has_records = False
    # Each holds the values of one Runs as its only item, and so knows where they lay.
    _storages: tuple[ItemTable, ...] = ()

    def __init__(self, items: Any, dtype: DType | None = None) -> None:
        if dtype is not None and dtype.names is not None:
            self._has_records = True
        if type(items) is not list and type(items) is not tuple:
            items = self._open(items)
        first = items[0] if items else []
        if type(first) is Runs:
            self._read_runs(items)
        elif type(first) is list or (type(first) is np.ndarray and first.dtype.kind != "O"):
            self._read_sequence(items, None)
        elif type(first) is np.ndarray:
            keeps_objects = dtype is not None and dtype.hasobject
            self._read_sequence(items if keeps_objects else _unboxed(items), None)
        elif type(first) is range and (joined := join_ranges(items)) and joined[0].size:
            self._read_runs([Runs(joined[0], joined[1][:-1], joined[1][1:])])
        else:
            owner = find_backend(first)
            self._read_sequence(items, first if owner and owner._tensor_reader else None)

    @staticmethod
    def _open(items: Any) -> Sequence[Any]:
        """The items as a list, or as a list of Runs."""
        if isinstance(items, Ragged):
            offsets = items.offsets[-1]
            return [Runs(items.values, offsets[:-1], offsets[1:])]
        backend = None if isinstance(items, (str, bytes)) else find_backend(items)
        # Runs come first, because polars is slow to say that it has no `ndim`.
        if backend is not None and (runs := backend._runs(items)):
            return runs
        if backend is not None and getattr(items, "ndim", 1) != 0:
            return list(backend._rows(items))
        is_iterable = isinstance(items, Iterable) or hasattr(items, "__getitem__")
        if backend is not None or isinstance(items, str | bytes | Mapping) or not is_iterable:
            raise UnsupportedError(
                f"items is {a_type(items)}; give an iterable of lists, arrays or "
                "tensors (Collator takes dicts)"
            )
        # An endless iterator of numbers must fail at its first, and not when memory runs out.
        listed = list(islice(rest := iter(items), 1))
        if listed and isinstance(listed[0], int | float | str | np.generic):
            raise _not_an_item(listed[0], 0)
        listed.extend(rest)
        return listed

    def _read_runs(self, given: Sequence[Runs]) -> None:
        self.runs, segments = given, []
        for at, (values, starts, stops, _) in enumerate(given):
            seen = values if type(values) is np.ndarray else self._read_storage(at)
            segments.append((seen, starts, stops))
            if self.backend is None:
                reader = None if seen is values else backend_of(values)._tensor_reader
                self._storages += (ItemTable([values], reader),)
        first, axis = segments[0][0], given[0].axis
        try:
            self.table = ItemTable.from_runs(segments, axis)
        except ValueError:
            raise ShapeError("the offsets do not fit the rows of the values") from None
        self.largest = self.table.largest
        if not len(self.table):
            self.largest = (*first.shape[:axis], 0, *first.shape[axis + 1 :])

    def _read_storage(self, at: int) -> Array:
        """What the table sees of the values of one Runs that are not a NumPy array."""
        backend = backend_of(values := self.runs[at].values)
        if (array := self._host_array(backend, values)) is None:
            return _stand_in(tuple(map(int, backend.shape(values))), backend.dtype(values))
        self.runs = [*self.runs[:at], self.runs[at]._replace(values=array), *self.runs[at + 1 :]]
        return array

    def _read_sequence(self, items: Sequence[Any], example: Any) -> None:
        """`example` is a tensor whose back end lets the table read such tensors itself, or None."""
        owner: Any = None if example is None else backend_of(example)
        is_intercepted = owner is not None and owner._is_intercepted()
        reader = None if owner is None or is_intercepted else owner._tensor_reader
        table = ItemTable(items, reader)
        self.tensors = items = table.items
        # The table would take a record's tuple for an axis.
        unread = range(len(items)) if self._has_records else table.unread
        if unread:
            if example is None and (example := _first_readable_tensor(items, unread)) is not None:
                return self._read_sequence(items, example)
            table = self._read_others(items, unread, reader)
        self.runs_no_user_code = not unread
        if owner is not None and table.tensor_count:
            self.template = example
            if table.has_gradients or table.has_opaque_tensors:
                self.backend = owner
        self.table, self.largest = table, table.largest
        if self.traced_shapes:
            self._trace_extents()
        return None

    def _read_others(self, items: Sequence[Any], unread: Iterable[int], reader: Any) -> ItemTable:
        """Read in Python what the table could not. Its pointers are taken anew afterwards."""
        tensors, seen, shapes = list(items), list(items), {}
        for index in unread:
            found = tensors[index] = seen[index] = self._read_item(items[index], index)
            if isinstance(found, Elements):
                seen[index] = _stand_in(found.shape, UNREAD)
            elif not isinstance(found, np.ndarray):
                shapes[index] = self.backend.shape(found)
            if not shapes.get(index, getattr(seen[index], "shape", ())):
                raise _not_an_item(items[index], index)
        symbolic = {
            axis
            for shape in shapes.values()
            for axis, size in enumerate(shape)
            if type(size) is not int
        }
        for index, shape in shapes.items():
            known = tuple(size if type(size) is int else 1 for size in shape)
            seen[index] = _stand_in(known, self.backend.dtype(tensors[index]))
        self.tensors, table = tensors, ItemTable(seen, reader)
        if table.unread:
            raise ShapeError(f"item {table.unread[0]} changed while the batch was being read")
        if symbolic:
            known_shapes = [table.shape(index) for index in range(len(tensors))]
            self.traced_shapes = [
                each and shapes.get(at, each) for at, each in enumerate(known_shapes)
            ]
        return table

    def _trace_extents(self) -> None:
        if self.largest:
            shapes = [shape or (0,) * len(self.largest) for shape in self.traced_shapes]
            device = self.backend.device(self.template)
            found = [
                self.backend._operators._stack_sizes(sizes, device)
                for sizes in zip(*shapes, strict=True)
            ]
            self.traced_extents = [extents for extents, _ in found]
            self.largest = tuple(
                max(sizes) if is_concrete(sizes) else largest
                for sizes, (_, largest) in zip(zip(*shapes, strict=True), found, strict=True)
            )

    def _host_array(self, backend: Any, tensor: Any) -> Array | None:
        """The tensor for the CPU's kernel, or None if its own back end will place it."""
        if self.template is None and backend._has_own_result_type and backend is not host().backend:
            self.template = tensor
        array: Array | None = backend._host_view(tensor)
        if array is not None:
            return array
        if "pad_batch" not in backend._primitives or self.backend not in (None, backend):
            return read_tensor(tensor)
        backend._check_readable(tensor)
        if self.backend is None:
            self.backend, self.template = backend, tensor
        return None

    def _read_item(self, item: Any, index: int) -> Any:
        if isinstance(item, Elements):
            return item
        if (backend := find_backend(item)) is None:
            return self._read_list(item, index)
        array = self._host_array(backend, item)
        return item if array is None else array

    def _read_list(self, item: Any, index: int) -> Array | Elements:
        def read_part(part: Any) -> Array | None:
            if (backend := find_backend(part)) is None:
                return None
            if backend._is_live(part):
                raise UnsupportedError(
                    f"item {index} is a list of tensors that are traced or need gradients; "
                    f"make it one tensor with {backend.name}.stack"
                )
            if (
                self.template is None
                and backend._has_own_result_type
                and type(part) is not np.ndarray
            ):
                self.template = part
            return backend.to_numpy(part)

        try:
            return read_nested(item, read_part, tuples_are_elements=self._has_records)
        except ShapeError as error:
            advice = f"; {RAGGED_INSIDE}" if "where a sequence of" in str(error) else ""
            raise ShapeError(f"item {index} {error}{advice}") from None

    def check_runs_unmoved(self) -> None:
        """Raise if the caller's code, such as an `__index__`, has resized the values of runs."""
        for storage in self._storages:
            if not storage.is_current(0):
                raise ShapeError("the values of the items were resized while the batch was read")

    def shapes(self) -> Sequence[Shape]:
        """An empty item that takes its rank from the others has the shape ()."""
        return self.traced_shapes or [self.table.shape(index) for index in range(len(self.table))]

    def device(self) -> Any:
        """Where `backend` places the items."""
        return self.backend._device_of_batch(self, self.template)

    def are_alike(self) -> bool:
        """Whether all items are tensors of `backend` with elements, of one dtype, on one device."""
        table, backend = self.table, self.backend
        if backend is None or len(table.dtypes) != 1 or table.first_number_dtype is not None:
            return False
        if self.runs:
            return len(self.runs) == 1 and find_backend(self.runs[0].values) is backend
        if table.tensor_count != len(table) and {*map(find_backend, self.tensors)} != {backend}:
            return False
        if table.has_empty_items and (
            {*map(backend.dtype, self.tensors)} != {*table.dtypes} or () in self.shapes()
        ):
            return False
        return bool(backend._share_a_device(self))

    def elements(self, index: int) -> Array | Elements:
        """An item's values on the host. They are read anew, as a tensor's memory may have moved."""
        item = self[index]
        if isinstance(item, Elements):
            return item
        array = read_tensor(item)
        return self._read_list(item, index) if array is None else array


def _unboxed(items: Sequence[Any]) -> Sequence[Any]:
    """Pandas holds a list of lists as an object array of arrays. Uneven ones stay objects."""
    try:
        return [
            item if (rows := unbox_rows(item)) is item else read_nested(rows, read_tensor)
            for item in items
        ]
    except ShapeError:
        return items


def _first_readable_tensor(items: Sequence[Any], indices: Iterable[int]) -> Any:
    """The first of these items that the table could read if it had its back end's reader."""
    for index in indices:
        if (backend := find_backend(items[index])) is not None and backend._tensor_reader:
            return items[index]
    return None


def _not_an_item(item: Any, index: int) -> ShapeError:
    return ShapeError(
        f"item {index} is {quote(item)}, which has no axis to pad; "
        "each item is a list, an array or a tensor"
    )
