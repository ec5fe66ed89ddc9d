"""A batch's dtype, and the conversion of the items that no kernel can convert as it copies."""

import contextlib
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tensorfill._batch.reading import UNREAD, BatchItems
from tensorfill._dispatch.backend import Destination
from tensorfill._dispatch.select import backend_of, find_backend, read_tensor
from tensorfill._errors import FillValueError, ShapeError
from tensorfill._geometry.placement import Placement
from tensorfill._types import Array, Cast, DType, Shape, Tensor, Window
from tensorfill._values import conversion
from tensorfill._values.inference import choose_dtype, common_dtype
from tensorfill._values.losses import holds_all_of
from tensorfill._values.nested import Elements


def choose_batch_dtype(items: BatchItems, pad_value: Any) -> DType | None:
    """The dtype that all items choose together. None if there are only empty lists."""
    dtypes = items.table.dtypes
    if len(dtypes) == 1 and items.table.first_number_dtype is None and dtypes[0].kind in "biufc":
        return dtypes[0]
    return choose_dtype(_deciding_elements(items), holding=pad_value)


def _deciding_elements(items: BatchItems) -> Iterator[Array | Elements]:
    """Enough of the elements to choose a dtype. Writing them then shows that it holds all."""
    dtypes = [dtype for dtype in items.table.dtypes if dtype != UNREAD]
    samples, others = items.table.scan_lists()
    yield Elements((len(samples),), samples)
    yield from map(items.elements, others)
    for item in [runs.values for runs in items.runs] or items.tensors:
        if isinstance(item, Elements | np.ndarray):
            yield item
        elif (backend := find_backend(item)) is not None:
            dtype, is_empty = backend.dtype(item), 0 in backend.shape(item)
            # A tensor's values are read only if promotion could change them.
            needs_values = not is_empty and not holds_all_of(common_dtype(dtypes), dtype)
            yield backend.to_numpy(item) if needs_values else np.zeros(0 if is_empty else 1, dtype)


def _name_element(item: int, window: Window, position: Shape, quoted: str) -> str:
    firsts = [getattr(part, "start", 0) or 0 for part in window] + [0] * len(position)
    indices = [int(at) + first for at, first in zip(position, firsts, strict=False)]
    return f"item {item}, position {indices[0] if len(indices) == 1 else indices}: {quoted}"


class Converter:
    """Makes items that have the batch's dtype and lie where its kernel runs."""

    def __init__(
        self, items: BatchItems, placement: Placement, place: Destination, dtype: DType, cast: Cast
    ) -> None:
        self._items, self._placement, self._dtype, self._cast = items, placement, dtype, cast
        self._backend = place.backend
        self._device = place.device

    def convert(self, chosen: Iterable[int] | None = None) -> tuple[BatchItems, Placement]:
        """Convert the placed items with these numbers, or all, and leave the rest as they are."""
        items, placement = self._items, self._placement
        sources = placement.source_numbers()
        if len(items.runs) > 1 and items.backend is not None:  # Only the CPU's kernel reads chunks.
            return self._convert_windows()
        # On an error, go on: to name the element, or to find that it is cut off anyway.
        with (
            contextlib.suppress(FillValueError)
            if placement.is_on_host
            else contextlib.nullcontext()
        ):
            if runs := items.runs or self._joined():
                converted = BatchItems(runs := [self._convert_runs(each) for each in runs])
                # BatchItems swaps a CPU tensor for a NumPy view, and its back end needs the tensor.
                converted.runs = runs
                return converted, placement
            tensors = list(items.tensors)
            for source in range(len(items)) if chosen is None else {sources[at] for at in chosen}:
                tensors[source] = self._convert_item(source, ())
            return self._checked(BatchItems(tensors)), placement
        return self._convert_windows()

    def _convert_windows(self) -> tuple[BatchItems, Placement]:
        """Convert only the part of each item that is placed, one item at a time."""
        placement = self._placement
        windows = zip(placement.source_numbers(), placement.item_windows(), strict=True)
        return BatchItems([self._convert_item(*pair) for pair in windows]), placement.of_cut_items()

    def _checked(self, converted: BatchItems) -> BatchItems:
        """An element's own code, such as __index__, may have changed any item."""
        for axis in range(len(self._items.largest or ())):
            before, after = self._items.table, converted.table
            if after.largest is None or len(after.largest) <= axis:
                raise ShapeError("an item changed its shape while the batch was being read")
            is_ragged = any(each.axis == axis for each in self._placement.axes)
            if is_ragged and not np.array_equal(before.extents(axis), after.extents(axis)):
                raise ShapeError("an item changed its shape while the batch was being read")
        return converted

    def _joined(self) -> list[Any]:
        """Device tensors as one, so that converting them waits for the device once."""
        items = self._items
        if items.table.varying_axes > 1 or items.traced_shapes or not items.are_alike():
            return []
        return self._backend._join(items) or []

    def _convert_runs(self, runs: Any) -> Any:
        values, starts, stops, axis = runs
        first, last = (int(starts.min()), int(stops.max())) if len(starts) else (0, 0)
        used = backend_of(values).view(values, (*[slice(None)] * axis, slice(first, last)))
        converted = self._convert_tensor(used, partial(self._convert_elements, 0, ()))
        return runs._replace(values=converted, starts=starts - first, stops=stops - first)

    def _convert_item(self, index: int, window: Window) -> Tensor:
        items, convert = self._items, partial(self._convert_elements, index, window)
        shape = items.table.shape(index)
        if not shape:  # It is empty, and takes the other items' sizes on the axes that are fixed.
            ragged = {each.axis for each in self._placement.axes}
            sizes = [
                0 if at in ragged else size for at, size in enumerate(self._placement.shape[1:])
            ]
            return self._backend.allocate(tuple(sizes), self._dtype, self._device)
        if items.backend is self._backend and self._owns(items[index]):
            item = self._backend.view(items[index], window) if window else items[index]
            return self._convert_tensor(item, convert)
        found = items.elements(index)
        if found.shape != shape:
            raise ShapeError(f"item {index} changed from {shape} to {found.shape} as it was read")
        if window:
            if isinstance(found, Elements):
                found = np.fromiter(found.flat, object, len(found.flat)).reshape(shape)
            found = found[window]
        return self._backend.upload(convert(found), self._device)

    def _owns(self, item: Any) -> bool:
        return find_backend(item) is self._backend

    def _convert_tensor(self, tensor: Tensor, convert: Any) -> Tensor:
        if backend_of(tensor) is not self._backend:
            return self._backend.upload(convert(read_tensor(tensor)), self._device)
        if self._backend.dtype(tensor) != self._dtype:
            tensor = self._backend._convert(tensor, self._dtype, convert)
        return self._backend._move(tensor, self._device)

    def _convert_elements(self, index: int, window: Window, found: Array | Elements) -> Array:
        name = partial(_name_element, index, window)
        return conversion.convert(found, self._dtype, self._cast, read_tensor, name)
