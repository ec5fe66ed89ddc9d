"""pad_batch for items that autograd follows or that live on a torch device."""

from typing import Any

import numpy as np

from tensorfill import _native
from tensorfill._backends.torch import tensors
from tensorfill._backends.torch.pad import Joined, join_items, join_runs
from tensorfill._core import values
from tensorfill._core.batch_layout import BatchLayout, PadOptions
from tensorfill._core.types import Array, Cast, Shape
from tensorfill._interop import read_tensor
from tensorfill._interop.base import Destination
from tensorfill._interop.torch import ADAPTER, TorchDestination, deliver
from tensorfill._native import ItemTable
from tensorfill._ops.batch import Batch
from tensorfill._ops.batch_elements import converted_item, name_element
from tensorfill._ops.batch_items import BatchItems, shapes_of
from tensorfill._registry import KERNELS, find_kernel


def _join(
    source: BatchItems, layout: BatchLayout, shapes: Array, value: Array, cast: Cast
) -> list[Joined]:
    """One tensor for each dtype. Host items among the rest are cut here, and `shapes` updated."""
    if source.torch_runs is not None:
        return [join_runs(*source.torch_runs, np.arange(len(shapes)))]
    if source.are_alike:
        return [join_items(list(source.torch_items.values()), np.arange(len(shapes)), shapes)]
    devices = dict.fromkeys(item.device for item in source.torch_items.values())
    device = next((each for each in devices if each.type != "cpu"), next(iter(devices)))
    by_dtype: dict[Any, dict[int, Any]] = {}
    for index in range(len(shapes)):
        if not source.table.shape(index):
            continue
        item = source.torch_items.get(index)
        if item is None:
            item = tensors.from_host(converted_item(source, index, layout, value.dtype, cast))
            shapes[index] = item.shape
        moved = item if item.device == device else item.to(device)
        by_dtype.setdefault(item.dtype, {})[index] = moved
    return [
        join_items(list(group.values()), np.array(list(group)), shapes[list(group)])
        for group in by_dtype.values()
    ]


def _pad_rows(
    items: list[Any], table: ItemTable, plan: tuple[Any, ...], lengths: Array, value: Array
) -> Any:
    """For alike items, and a BatchLayout or its fields. None if the batch needs more."""
    shape, ((axis, limit, side, _), *more_rules) = plan
    _, _, _, largest, (dtype,), _ = table.summary()
    if axis or more_rules or limit < largest[0] or value.ndim or value.dtype != dtype:
        return None
    return KERNELS["pad_rows", "torch"](items, lengths[:, 0], shape, side, value)


def pad_alike_tensors(
    items: list[Any], table: ItemTable, number: Any, options: PadOptions, cast: Cast
) -> Batch | None:
    """A whole call with a plain number, for a table of their shapes. None declines it."""
    value = _native.common_value(number, tensors.numpy_dtype(items[0]), cast)
    plan = _native.common_layout(table, options)
    if value is None or plan is None or _native.common_shape(plan[0], value.itemsize) is None:
        return None
    lengths = table.lengths(plan[1])
    if (result := _pad_rows(items, table, plan, lengths, value)) is None:
        return None
    return Batch(result, lengths, plan, options.has_columns, ADAPTER.destination(result, None))


def _pad(source: BatchItems, layout: BatchLayout, value: Array, cast: Cast) -> Any:
    if source.are_alike:
        items, lengths = list(source.torch_items.values()), source.table.lengths(layout.rules)
        if (result := _pad_rows(items, source.table, layout, lengths, value)) is not None:
            return result
    shapes = shapes_of(source.table, len(layout.shape) - 1)

    def convert(batch: Array, shifts: Array) -> Array:
        def name(position: Shape, quoted: str) -> str:
            return name_element(position[0], position[1:] + shifts[position[0]], quoted)

        return values.convert(batch, value.dtype, cast, read_tensor, name)

    kernel = find_kernel("pad_batch", "torch", value.dtype)
    return kernel(_join(source, layout, shapes, value, cast), shapes, layout, value, convert)


def pad_with_torch(
    source: BatchItems,
    layout: BatchLayout,
    value: Array,
    cast: Cast,
    destination: Destination,
    out: Any,
) -> Any:
    result = _pad(source, layout, value, cast)
    if out is not None:
        return deliver(result, out)
    if isinstance(destination, TorchDestination):
        return destination.move(result)
    return destination.publish(tensors.to_host(result).copy())
