"""Reading a collection of sequences, in whichever form it comes, into an `Items` record."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import islice
from typing import Any

import numpy as np

from tensorfill._batch.items import UNREAD, Items, SymbolicSizes, where_in
from tensorfill._dispatch.items import RAGGED_INSIDE, ItemSequence, Runs, changed_item
from tensorfill._dispatch.kind import Kind
from tensorfill._dispatch.owner import Source, stand_in
from tensorfill._dispatch.registry import has_primitive
from tensorfill._dispatch.route import route_input
from tensorfill._dispatch.select import (
    asks_for_its_kind,
    find_owner,
    host,
    owner_of,
    read_data,
    read_tensor,
)
from tensorfill._errors import ShapeError, UnsupportedError, Where, a_type, about, advise, quote
from tensorfill._geometry.limits import list_all
from tensorfill._geometry.shapes import is_concrete
from tensorfill._native import ItemTable, TensorReader
from tensorfill._sources.jagged import jagged_runs
from tensorfill._types import Array, DType, Shape, Tensor
from tensorfill._values.nested import Elements, scan_nested, unbox_rows
from tensorfill._values.ranges import join_ranges

Levels = tuple[Array, ...]


class OffsetLevels:
    """Flat values under levels of offsets. It lets this reader know a Ragged, which imports it."""

    __slots__ = ()

    @property
    def values(self) -> Tensor:
        raise NotImplementedError

    @property
    def offsets(self) -> tuple[Array, ...]:
        raise NotImplementedError


def read_flat_items(given: Any, dtype: DType | None = None, levels: Levels = ()) -> Items:
    """Read sequences that are each rectangular. `dtype` is the batch's, if the caller gave one."""
    sequences = given if type(given) is list or type(given) is tuple else open_collection(given)
    first = sequences[0] if sequences else []
    if type(first) is Runs:
        return _read_runs(sequences, levels)
    if type(first) is range and (joined := join_ranges(sequences)) and joined[0].size:
        return _read_runs([Runs(joined[0], joined[1][:-1], joined[1][1:])], levels)
    has_records = dtype is not None and dtype.names is not None
    if type(first) is np.ndarray:
        if first.dtype.kind == "O" and not (dtype is not None and dtype.hasobject):
            sequences = _unboxed(sequences)
    elif type(first) is not list:
        return _read_sequences(sequences, first, has_records, levels)
    return _read_sequences(sequences, None, has_records, levels)


def read_rows_of(array: Array) -> Items:
    """Read each row of an array as a sequence of one, which keeps the array's dtype."""
    bounds = np.arange(len(array) + 1)
    return _read_runs([Runs(array, bounds[:-1], bounds[1:])], ())


def levels_of(given: Any) -> tuple[Tensor, Levels] | None:
    """The values and offsets of a Ragged, or of a tensor that carries its own, as Paddle's may."""
    if isinstance(given, OffsetLevels):
        return given.values, given.offsets
    owner = find_owner(given)
    return (given, offsets) if owner is not None and (offsets := owner.offsets(given)) else None


def open_collection(given: Any) -> Sequence[Any]:
    """Return a list of the sequences, or of Runs if they lie in flat storage."""
    if found := levels_of(given):
        values, (*_, offsets) = found
        return [Runs(values, offsets[:-1], offsets[1:])]
    owner = None if isinstance(given, (str, bytes)) else find_owner(given)
    # Runs come first, because polars is slow to say that it has no `ndim`.
    if isinstance(owner, Source) and (runs := owner.runs(given := owner.opened(given))):
        return runs
    if isinstance(owner, Kind) and (jagged := jagged_runs(given)):
        return [jagged]
    if owner is not None and getattr(given, "ndim", 1) != 0:
        return list(owner.rows(given))
    is_iterable = isinstance(given, Iterable) or hasattr(given, "__getitem__")
    if owner is not None or isinstance(given, str | bytes | Mapping) or not is_iterable:
        raise UnsupportedError(
            f"items is {a_type(given)}",
            "give an iterable of lists, arrays or tensors (Collator takes dicts)",
        )
    # An endless iterator of numbers must fail at its first, and not when memory runs out.
    listed = list(islice(rest := iter(given), 1))
    if listed and isinstance(listed[0], int | float | str | np.generic):
        raise _has_no_axis(listed[0], (), 0)
    return [*listed, *rest] if isinstance(given, Sized) else list_all(rest, "items", listed)


def read_elements(
    items: Items, index: int, sequences: ItemSequence | None = None
) -> Array | Elements:
    """One sequence's values on the host, read anew because a tensor's memory may have moved.

    A caller that reads many passes `items.as_sequence()`, which then indexes its runs only once.
    """
    sequence = (sequences or items.as_sequence())[index] if items.runs else items.tensors[index]
    if isinstance(sequence, Elements):
        return sequence
    array = read_tensor(sequence)
    return _Survey(items.levels).read_list(sequence, index) if array is None else array


class _Survey:
    """Reads in Python what the native table cannot, and notes which kinds of tensor it meets."""

    def __init__(self, levels: Levels, has_records: bool = False) -> None:
        self._levels, self._has_records = levels, has_records
        self.template: Tensor | None = None
        self.holder: Kind | None = None

    def read_tensor(self, tensor: Tensor) -> Array | None:
        """Return the tensor for the CPU's kernel, or None if its own kind must place it."""
        if self.template is None and asks_for_its_kind(tensor):
            self.template = tensor
        kind, memory = route_input(owner_of(tensor), tensor)
        if kind is host().kind:
            return memory  # type: ignore[no-any-return]
        if not has_primitive(kind, "pad_batch") or self.holder not in (None, kind):
            return read_data(tensor)
        if self.holder is None:
            self.holder, self.template = kind, tensor
        return None

    def read_list(self, sequence: Any, index: int) -> Array | Elements:
        try:
            found = scan_nested(sequence, self._read_part, tuples_are_elements=self._has_records)
            if isinstance(found, ShapeError):
                raise advise(found, RAGGED_INSIDE)
        except (ShapeError, UnsupportedError) as error:
            about(error, where_in(self._levels, index))
            raise
        return found

    def _read_part(self, part: Any) -> Array | None:
        if (owner := find_owner(part)) is None:
            return None
        if owner.tracing.is_live(part):
            raise UnsupportedError(
                "is a list of tensors that are traced or need gradients",
                f"make it one tensor with {owner.name}.stack",
            )
        if self.template is None and asks_for_its_kind(part):
            self.template = part
        try:
            return owner.host_view(part) if isinstance(owner, Source) else owner.to_numpy(part)
        except UnsupportedError as error:
            about(error, Where("cannot be read:"))
            raise


def _reader_for(tensor: Any) -> TensorReader | None:
    return owner.item_reader() if isinstance(owner := find_owner(tensor), Kind) else None


def _read_runs(given: Sequence[Runs], levels: Levels) -> Items:
    survey, runs, seen, reader = _Survey(levels), list(given), list(given), None
    for at, each in enumerate(given):
        if type(values := each.values) is not np.ndarray:
            owner, array = owner_of(values), survey.read_tensor(values)
            if array is None:
                array = stand_in(tuple(map(int, owner.shape(values))), owner.dtype(values))
            elif (reader := _reader_for(values)) is None:
                runs[at] = each._replace(values=array)
            seen[at] = each._replace(values=array)
    first, axis = seen[0].values, given[0].axis
    try:
        table = ItemTable.from_runs(seen, axis)
    except ValueError:
        raise ShapeError("the offsets do not fit the rows of the values") from None
    largest = table.largest if len(table) else (*first.shape[:axis], 0, *first.shape[axis + 1 :])
    watched = ItemTable([each.values for each in runs], reader)
    return Items(table, largest, (), watched, levels, survey.template, survey.holder, runs)


def _read_sequences(
    sequences: Sequence[Any], example: Any, has_records: bool, levels: Levels
) -> Items:
    """If `example` is a tensor whose kind has a reader, the table reads such tensors itself."""
    reader = None if example is None else _reader_for(example)
    table = ItemTable(sequences, reader)
    sequences, unread = table.items, table.unread
    if has_records:  # The table would take a record's tuple for an axis.
        listed = (at for at, each in enumerate(sequences) if type(each) in (list, tuple))
        unread = sorted({*listed, *(unread or ())})
    if unread and reader is None:
        readable = (sequences[at] for at in unread if _reader_for(sequences[at]) is not None)
        if (found := next(readable, None)) is not None:
            return _read_sequences(sequences, found, has_records, levels)
    if unread:
        items = _read_the_rest(sequences, unread, reader, has_records, levels)
    else:
        items = Items(table, table.largest, sequences, table, levels)
    if reader is None or not table.tensor_count:
        return items
    is_held = table.has_gradients or table.has_opaque_tensors
    holder = owner_of(example) if is_held else items.holder
    return Items(*items[:5], example, holder, (), items.symbolic)  # type: ignore[arg-type]


def _read_the_rest(
    sequences: Sequence[Any],
    unread: list[int],
    reader: TensorReader | None,
    has_records: bool,
    levels: Levels,
) -> Items:
    """Read in Python what the table could not, and then take all addresses anew."""
    survey, tensors, seen = _Survey(levels, has_records), list(sequences), list(sequences)
    shapes: dict[int, Shape] = {}
    for index in unread:
        given = found = sequences[index]
        if (owner := find_owner(given)) is None:
            found = given if isinstance(given, Elements) else survey.read_list(given, index)
            seen[index] = stand_in(found.shape, UNREAD) if isinstance(found, Elements) else found
        elif (array := survey.read_tensor(given)) is None:
            shapes[index] = owner.shape(given)
            seen[index] = stand_in(shapes[index], owner.dtype(given))
        else:
            seen[index] = found = array
        if not seen[index].ndim:
            raise _has_no_axis(given, levels, index)
        tensors[index] = found
    table = ItemTable(seen, reader)
    if table.unread:
        raise changed_item()
    items = Items(table, table.largest, tensors, table, levels, survey.template, survey.holder)
    return items if all(map(is_concrete, shapes.values())) else _with_symbols(items, shapes)


def _with_symbols(items: Items, traced: dict[int, Shape]) -> Items:
    """Add the true sizes of the tensors that have symbolic ones."""
    assert items.holder is not None
    shapes = [shape and traced.get(at, shape) for at, shape in enumerate(items.shapes())]
    if not items.largest:
        return items._replace(symbolic=SymbolicSizes(shapes, ()))
    device, empty = items.holder.device(items.template), (0,) * len(items.largest)
    extents, largest = [], []
    for sizes in zip(*(shape or empty for shape in shapes), strict=True):
        stacked, longest = items.holder.tracing.stack_sizes(sizes, device)
        extents.append(stacked)
        largest.append(max(sizes) if is_concrete(sizes) else longest)
    return items._replace(largest=tuple(largest), symbolic=SymbolicSizes(shapes, extents))


def _unboxed(sequences: Sequence[Any]) -> Sequence[Any]:
    """Pandas holds a list of lists as an object array of arrays. Uneven ones stay objects."""
    found = [
        each if (rows := unbox_rows(each)) is each else scan_nested(rows, read_tensor)
        for each in sequences
    ]
    return sequences if any(isinstance(each, ShapeError) for each in found) else found


def _has_no_axis(sequence: Any, levels: Levels, index: int) -> ShapeError:
    return ShapeError(
        f"is {quote(sequence)}, which has no axis to pad",
        "each item is a list, an array or a tensor",
        where=where_in(levels, index),
    )
