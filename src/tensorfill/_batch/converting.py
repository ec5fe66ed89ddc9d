"""Making the items what the `pad_batch` primitive takes: tensors of one kind, dtype and device.

An element that is cut off need not fit the dtype, so only the placed parts are converted.
"""

from collections.abc import Sequence

import numpy as np

from tensorfill._arguments.values import convert_tensor
from tensorfill._batch.items import Items, where_in
from tensorfill._batch.planning import cuts_elements
from tensorfill._batch.reading import read_elements, read_flat_items
from tensorfill._batch.tensors import take
from tensorfill._dispatch.items import ItemSequence, Runs, check_unchanged
from tensorfill._dispatch.kind import Destination
from tensorfill._dispatch.select import find_owner, owner_of, read_data
from tensorfill._errors import Where
from tensorfill._geometry.placement import Placement, ranges_of, starts_of
from tensorfill._types import Array, Cast, DType, Shape, Tensor, Window
from tensorfill._values import conversion
from tensorfill._values.losses import holds_all_of
from tensorfill._values.nested import Elements


def convert_items(
    items: Items, placement: Placement, target: Destination, dtype: DType, cast: Cast
) -> tuple[Items, Placement]:
    """Return items of `dtype` at `target`, and a placement of them that gives the same batch."""
    check_unchanged(items.watched)
    are_alike = _are_alike(items)
    if are_alike and items.table.dtypes == [dtype]:
        return items, placement
    cannot_fail = are_alike and holds_all_of(dtype, items.table.dtypes[0])
    is_cut = placement.is_on_host and not cannot_fail and cuts_elements(items, placement)
    converter = _Converter(items, placement if is_cut else None, target, dtype, cast)
    runs = _as_one_run(items, are_alike)
    if runs is not None and not (is_cut and [each.axis for each in placement.axes] != [runs.axis]):
        converted: Sequence[Tensor] = [converter.convert_runs(runs)]
    else:
        converted = converter.convert_each(placement)
    check_unchanged(items.watched)
    return read_flat_items(converted), placement.of_cut_items() if is_cut else placement


def _are_alike(items: Items) -> bool:
    """Whether all are tensors of the holder's kind, with elements, of one dtype, on one device."""
    table, kind = items.table, items.holder
    if kind is None or len(table.dtypes) != 1 or table.first_number_dtype is not None:
        return False
    if items.runs:
        return len(items.runs) == 1
    if table.tensor_count != len(table) and {*map(find_owner, items.tensors)} != {kind}:
        return False
    if table.has_empty_items and (
        {*map(kind.dtype, items.tensors)} != {*table.dtypes} or () in items.shapes()
    ):
        return False
    return len(kind.devices_of(items.as_sequence(), items.template)) == 1


def _as_one_run(items: Items, are_alike: bool) -> Runs | None:
    """The items in one tensor, so that one call converts them and a device is waited for once."""
    if len(items.runs) == 1:
        return items.runs[0]
    if items.table.varying_axes > 1 or items.symbolic:
        return None
    if items.runs:  # These are the chunks of a column, which are in host memory.
        return _join_chunks(items.runs)
    if not (are_alike and items.holder is not None and items.holder.tracing.has_operators):
        return None
    starts = starts_of(lengths := items.extents(0))
    return Runs(items.holder.tracing.concat(items.tensors, 0), starts, starts + lengths)


def _join_chunks(chunks: Sequence[Runs]) -> Runs:
    """Only the span that a chunk's rows cover is copied, and once, even if they overlap."""
    parts, starts, stops, size = [], [], [], 0
    for each in chunks:
        last = int(each.stops.max(initial=0))
        first = int(each.starts.min(initial=last))
        parts.append(each.values[first:last])
        starts.append(each.starts + (size - first))
        stops.append(each.stops + (size - first))
        size += last - first
    return Runs(np.concatenate(parts), np.concatenate(starts), np.concatenate(stops))


def _without_gaps(runs: Runs) -> Runs:
    """The same items, in values that hold nothing else."""
    values, starts, stops, axis = runs
    lengths = stops - starts
    if (starts[1:] == stops[:-1]).all():
        used = slice(int(starts[0]), int(stops[-1])) if len(starts) else slice(0, 0)
        values = owner_of(values).view(values, (*[slice(None)] * axis, used))
    else:
        values = take(values, ranges_of(starts, lengths), axis)
    starts = starts_of(lengths)
    return Runs(values, starts, starts + lengths, axis)


class _Converter:
    """`cut` is the placement if only its windows are converted, and None for whole items."""

    def __init__(
        self, items: Items, cut: Placement | None, target: Destination, dtype: DType, cast: Cast
    ) -> None:
        self._items, self._cut, self._target = items, cut, target
        self._dtype, self._cast = dtype, cast

    def convert_runs(self, runs: Runs) -> Runs:
        sources = np.arange(len(runs.starts))
        skips = np.zeros_like(sources)
        if self._cut is not None:
            sources = np.asarray(self._cut.source_numbers(), np.int64)
            ((_, lengths, _, skipped),) = self._cut.axes
            skips = np.zeros_like(sources) + skipped
            starts = runs.starts[sources] + skips
            runs = runs._replace(starts=starts, stops=starts + lengths)
        values, starts, stops, axis = runs = _without_gaps(runs)

        def name(position: Shape) -> Where:
            run = int(np.searchsorted(stops, position[axis], "right"))
            inside = int(position[axis] - starts[run] + skips[run])
            return self._where(sources[run], (*position[:axis], inside, *position[axis + 1 :]))

        return runs._replace(values=self._convert_tensor(values, name))

    def convert_each(self, placement: Placement) -> list[Tensor]:
        items, (kind, device) = self._items, self._target
        sequences, ragged = items.as_sequence(), {each.axis for each in placement.axes}
        windows: Sequence[tuple[int, Window]] = [(index, ()) for index in range(len(sequences))]
        if self._cut is not None:
            windows = list(zip(placement.source_numbers(), placement.item_windows(), strict=True))
        # An item without a rank is empty, and takes the others' sizes on the axes that are fixed.
        empty = tuple(0 if at in ragged else size for at, size in enumerate(placement.shape[1:]))
        return [
            self._convert_window(sequences, index, window)
            if items.table.shape(index)
            else kind.backend.allocate(empty, self._dtype, device)
            for index, window in windows
        ]

    def _convert_window(self, sequences: ItemSequence, index: int, window: Window) -> Tensor:
        def name(position: Shape) -> Where:
            firsts = [getattr(part, "start", 0) or 0 for part in window] + [0] * len(position)
            return self._where(index, tuple(map(int.__add__, position, firsts)))

        kind, sequence = self._target.kind, sequences[index]
        if find_owner(sequence) is kind:
            return self._convert_tensor(kind.view(sequence, window) if window else sequence, name)
        found: Array | Elements | None = read_data(sequence)  # It may be of another framework.
        if found is None:
            found = read_elements(self._items, index, sequences)
        if window:
            found = (found.as_objects() if isinstance(found, Elements) else found)[window]
        return self._target.upload(self._convert_elements(found, name))

    def _convert_tensor(self, tensor: Tensor, name: conversion.Namer) -> Tensor:
        (kind, device), owner = self._target, owner_of(tensor)
        if owner is not kind:
            array = read_data(tensor)
            assert array is not None
            return self._target.upload(self._convert_elements(array, name))
        if kind.dtype(tensor) != self._dtype:
            tensor = convert_tensor(
                kind, tensor, self._dtype, lambda array: self._convert_elements(array, name)
            )
        return kind.move(tensor, device)

    def _convert_elements(self, found: Array | Elements, name: conversion.Namer) -> Array:
        return conversion.convert(found, self._dtype, self._cast, read_data, name)

    def _where(self, index: int, position: Shape) -> Where:
        return where_in(self._items.levels, index)._replace(position=position)
